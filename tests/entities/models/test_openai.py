import json

import pytest

from entities.base.messages import (
    AssistantMessage,
    Image,
    ModelError,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from entities.models.openai import OpenAIDialect
from tests.support.canned_server import refusal, stream
from tests.support.model_calls import answered, ask, compatible

CALL = {"index": 0, "id": "call_1", "function": {"name": "f", "arguments": "{}"}}
OK = stream({"content": "ok"})


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_returns_after_a_restart_to_its_own_model_only(models, model, server, field):
    server.answers = [stream({field: "let me "}, {field: "see"}, {"tool_calls": [CALL]}), OK, OK]
    history = answered((await ask(model)).message)
    await ask(model, *history)
    await ask(compatible(models, server.url, "other", None, 60), *history)
    assert [body["messages"][2].get(field) for body in server.requests[1:]] == ["let me see", None]


async def test_signatures_return_whole_and_are_withheld_once_refused(model, server):
    text, sealed = (
        {"type": "reasoning.text", "index": 0},
        {"type": "reasoning.encrypted", "data": "x", "index": 0},
    )
    pieces = [
        {**text, "text": "a", "signature": ""},
        {**text, "text": "b"},
        {**text, "signature": "s"},
        sealed,
    ]
    signed = {**CALL, "extra_content": {"google": {"thought_signature": "t"}}}
    server.answers = [
        stream(*({"reasoning_details": [piece]} for piece in pieces), {"tool_calls": [signed]}),
        refusal(400, "Corrupted thought signature."),
        OK,
    ]
    await ask(model, *answered((await ask(model)).message))
    sent, again = (body["messages"][2] for body in server.requests[1:])
    assert sent["reasoning_details"] == [{**text, "text": "ab", "signature": "s"}, sealed]
    assert sent["tool_calls"][0]["extra_content"] == signed["extra_content"]
    assert "signature" not in json.dumps(again)


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


@pytest.mark.parametrize(
    ("complaint", "accepts"),
    [
        (
            "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
            lambda body: body.get("max_completion_tokens") == 9 and "max_tokens" not in body,
        ),
        (
            "Unsupported value: 'temperature' does not support 0.4 with this model.",
            lambda body: "temperature" not in body,
        ),
        ("Unrecognized request argument supplied: stream_options", lambda body: "stream_options" not in body),
        (
            "Function tools with reasoning_effort are not supported. Set reasoning_effort to 'none'.",
            lambda body: body.get("reasoning_effort") == "none",
        ),
        (
            "'messages.2': property 'reasoning' is unsupported",
            lambda body: "reasoning" not in body["messages"][2],
        ),
        (
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
            lambda body: "reasoning_content" in body["messages"][2],
        ),
        (
            "Function call is missing a thought_signature in functionCall parts.",
            lambda body: "skip_thought_signature_validator" in json.dumps(body),
        ),
        (
            "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.",
            lambda body: len(body["messages"][3]["tool_call_id"]) == 9,
        ),
        ("Conversation roles must alternate user/assistant/", lambda body: "tool user" not in roles(body)),
    ],
    ids=range(9),
)
async def test_what_a_server_refuses_is_put_another_way_from_then_on(
    model, server, waits, complaint, accepts
):
    server.answer = lambda body: OK if accepts(body) else refusal(400, complaint)
    said = AssistantMessage("", (ToolCall("call_1", "f", "{}"),), {"source": "openai/m", "reasoning": "hm"})
    for _ in range(2):
        history = [*answered(said), UserMessage("and?")]
        await ask(model, *history, temperature=0.4, max_tokens=9, tools=[ToolSpec("f", "", {})])
    assert (len(server.requests), waits) == (3, [])


async def test_a_complaint_that_outlasts_its_remedy_is_reported(model, server):
    server.answer = lambda body: refusal(400, "bad temperature")
    with pytest.raises(ModelError, match="bad temperature"):
        await ask(model, temperature=1)
    assert len(server.requests) == 2


def test_openai_itself_gets_the_newer_name_of_the_limit():
    body = json.loads(
        OpenAIDialect("m", "api.openai.com", {}).body(Request((), [UserMessage("u")], max_tokens=5))
    )
    assert body["max_completion_tokens"] == 5
    assert body.keys() == {"model", "stream", "stream_options", "messages", "max_completion_tokens"}


async def test_a_tools_image_follows_the_last_result(model, server):
    server.answers = [OK]
    said = AssistantMessage("", (ToolCall("a", "look", "{}"), ToolCall("b", "f", "{}")))
    picture = ToolMessage("a", "look", "", (Image("image/png", "AA=="),))
    await ask(model, UserMessage("u"), said, picture, ToolMessage("b", "f", "done"))
    assert roles(server.requests[0]) == "system user assistant tool tool user"
    assert server.requests[0]["messages"][-1]["content"][1]["image_url"] == {
        "url": "data:image/png;base64,AA=="
    }
