"""Whatever is stored, the history that is sent is valid for both APIs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster import scripted
from entities.base.messages import (
    AssistantMessage,
    Image,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from entities.models import wire
from entities.models.anthropic import AnthropicDialect
from entities.models.openai import OpenAIDialect
from tests.support import anthropic_server

texts = st.sampled_from(["", " \n", "hi", "\0", "a\ud800b", '"}]', "日本"])
images = st.lists(
    st.builds(Image, st.sampled_from(["image/png", "image/svg+xml"]), st.just("AA==")), max_size=2
)
calls = st.builds(
    ToolCall,
    st.sampled_from(["", "call_0", "call_1", "functions.f:0", "x" * 100, "\udc00"]),
    st.sampled_from(["", "f", "a b.c", "n" * 70, "é"]),
    st.sampled_from(
        ["", "{}", "[1]", '{"p":', '{"p":NaN}', '{"p":1e999}', '{"p":"\\ud800"}', "[" * 5000, "null"]
    ),
)
opaques = st.sampled_from(
    [
        {},
        {"source": "openai/m", "reasoning_content": "hm", "call_extras": {"0": {"google": {}}}},
        {
            "source": "anthropic/m",
            "thinking": [[0, {"type": "thinking"}], [2, {"type": "redacted_thinking"}]],
        },
    ]
)
users = st.builds(UserMessage, texts, images.map(tuple))


@st.composite
def exchanges(draw):
    said = AssistantMessage(draw(texts), tuple(draw(st.lists(calls, max_size=3))), draw(opaques))
    answers = draw(st.permutations(said.calls))
    return [
        said,
        *(ToolMessage(c.id, c.name, draw(texts), tuple(draw(images)), draw(st.booleans())) for c in answers),
    ]


@given(users, st.lists(exchanges() | users.map(lambda user: [user]), max_size=5), st.lists(texts, max_size=4))
def test_any_history_is_valid_on_both_apis_and_keeps_its_prefix(first, rest, system):
    history = [first, *(message for group in rest for message in group)]
    request = Request(system, history, [ToolSpec("f", "", {})], temperature=1.5)

    def sent(dialect, request):
        body = json.loads(dialect.body(request), parse_constant=pytest.fail)
        json.dumps(body, ensure_ascii=False).encode()  # fails on a lone surrogate
        return body

    openai = sent(OpenAIDialect("m", "host", {}), request)
    scripted.check_request(openai)
    ids = [call["id"] for message in openai["messages"] for call in message.get("tool_calls", ())]
    assert len(set(ids)) == sum(isinstance(message, ToolMessage) for message in history)
    anthropic_server.check_request(sent(AnthropicDialect("m", "/v1", {}), request))
    earlier = sent(
        OpenAIDialect("m", "host", {}), Request(system, [first, *(m for g in rest[:-1] for m in g)])
    )
    assert openai["messages"][: len(earlier["messages"])] == earlier["messages"]


@given(st.lists(st.tuples(exchanges() | users.map(lambda user: [user]), st.booleans()), max_size=6))
def test_a_memo_changes_no_request_however_the_history_changes(changes):
    dialect, memo, messages = OpenAIDialect("m", "host", {}), {}, [UserMessage("first")]
    for added, compacted in changes:
        messages = ([UserMessage("summary")] if compacted else messages) + added
        assert dialect.body(Request([], messages, memo=memo)) == dialect.body(Request([], messages))


def test_results_stay_with_their_calls_when_ids_are_replaced():
    said = AssistantMessage("", (ToolCall("a" * 50, "first", "{}"), ToolCall("b" * 50, "second", "{}")))
    results = [ToolMessage(call.id, call.name, call.name) for call in reversed(said.calls)]
    _, sent, *answers = json.loads(
        OpenAIDialect("m", "", {}).body(Request((), [UserMessage("u"), said, *results]))
    )["messages"]
    assert {a["tool_call_id"]: a["content"] for a in answers} == {
        c["id"]: c["function"]["name"] for c in sent["tool_calls"]
    }


@pytest.mark.parametrize("dialect", [OpenAIDialect, AnthropicDialect])
def test_a_message_is_encoded_once(dialect, monkeypatch):
    request = Request((), [UserMessage("needle")], [ToolSpec("needle", "", {})])
    first = dialect("m", "", {}).body(request)
    encoded, encode = [], wire.encode
    monkeypatch.setattr(wire, "encode", lambda value: encoded.append(value) or encode(value))
    assert dialect("m", "", {}).body(request) == first
    assert encoded
    assert "needle" not in str(encoded)
