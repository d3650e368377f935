import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from cluster.scripted import check_request
from entities.base.messages import Request, ToolSpec, Usage
from entities.models.openai_reply import OpenAIDraft
from tests.support.canned_server import chunk, sse, stream
from tests.support.model_calls import Reader, answered, ask


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@given(
    st.lists(
        st.tuples(st.sampled_from(["f", "g"]), st.dictionaries(st.text("a{}", max_size=2), st.just({}))),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(["counted", "zero", "absent", "first piece only"]),
    st.sampled_from(["unique", "same", "absent", "repeated"]),
    st.integers(1, 30),
)
def test_calls_are_told_apart_whatever_their_indexes_and_ids(calls, indexes, ids, size):
    draft = OpenAIDraft(Request((), ()), Reader(), "m", "m")
    for number, (name, arguments) in enumerate(calls):
        index = {"absent": {}, "zero": {"index": 0}}.get(indexes, {"index": number})
        call_id = {"absent": {}, "same": {"id": "c"}}.get(ids, {"id": f"c{number}"})
        later = ({} if indexes == "first piece only" else index) | (call_id if ids == "repeated" else {})
        text = json.dumps(arguments)
        draft.take_event(chunk(**piece(name, text[:size], **index, **call_id)))
        for at in range(size, len(text), size):
            draft.take_event(chunk(**piece(None, text[at : at + size], **later)))
    made = draft.reply().message.calls
    assert [(call.name, json.loads(call.arguments)) for call in made] == calls
    assert len({call.id for call in made} - {""}) == len(calls)


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        pytest.param(
            [
                piece("f", "[", index=0),
                piece("g", "{", index=1),
                piece("", "]", index=0),
                piece("", "}", index=1),
            ],
            [("f", "[]"), ("g", "{}")],
            id="interleaved",
        ),
        pytest.param(
            [
                piece("f", "[", id="a"),
                piece("g", "{", id="b"),
                piece("", "]", id="a"),
                piece("", "}", id="b"),
            ],
            [("f", "[]"), ("g", "{}")],
            id="interleaved by id",
        ),
        pytest.param(
            [piece("f", ""), piece("g", "")], [("f", ""), ("g", "")], id="no arguments, ids or index"
        ),
        pytest.param([piece("get_"), piece("time"), piece("", "{}")], [("get_time", "{}")], id="split name"),
        pytest.param(
            [piece("f", '{"a":', id="a"), piece("f", "{}}", id="a")], [("f", '{"a":{}}')], id="repeated name"
        ),
        pytest.param(
            [piece("f", "{", id="a"), piece("", "}", id="b")], [("f", "{}")], id="a new id each piece"
        ),
        pytest.param([piece("f", "{}"), piece("", '{"a":1}')], [("f", '{"a":1}')], id="placeholder"),
        pytest.param([piece("f", {"a": 1})], [("f", '{"a": 1}')], id="parsed arguments"),
        pytest.param([piece("f", "{}", index=0), piece("", "", index=1)], [("f", "{}")], id="empty piece"),
        pytest.param(
            [
                piece(name, text, id=str(n), index=n)
                for n, (name, text) in enumerate([("f", "[1]"), ("", '{"p":')])
            ],
            [("f", "[1]"), ("", '{"p":')],
            id="junk stays raw",
        ),
    ],
)
async def test_odd_streams_of_calls(model, server, pieces, expected):
    server.answers = [stream(*pieces), stream({"content": "next"})]
    message = (await ask(model, tools=[ToolSpec("get_time", "", {})])).message
    assert [(call.name, call.arguments) for call in message.calls] == expected
    await ask(model, *answered(message))
    check_request(server.requests[-1])


async def test_an_id_from_an_earlier_reply_is_replaced(model, server):
    server.answer = lambda body: stream(piece("f", "{}", id="call_0"))
    first = (await ask(model)).message
    second = (await ask(model, *answered(first))).message
    assert first.calls[0].id == "call_0" != second.calls[0].id


async def test_surrogates_and_nuls_are_cleaned_and_a_split_pair_is_joined(model, server):
    details = [{"type": "x", "data": "\ud800", "n": float("nan")}]
    server.answers = [
        stream({"content": "a\0\udc00", "reasoning_details": details}, piece("f\0", "\ud800", id="\0"))
    ]
    reader = Reader()
    message = (await ask(model, reader=reader)).message
    assert reader.text == message.text == "a\ufffd"
    assert (message.calls[0].name, message.calls[0].arguments) == ("f", "\ufffd")
    assert message.opaque["reasoning_details"] == [{"type": "x", "data": "\ufffd", "n": None}]

    draft = OpenAIDraft(Request((), ()), reader := Reader(), "m", "m")
    for half in ("\ud83d", "\ude00"):
        draft.take_event(chunk(content=half))
        draft.show()
    assert reader.text == draft.reply().message.text == "😀"


async def test_plain_json_in_answer_to_a_request_for_a_stream(model, server):
    message = {"content": "hello", "tool_calls": piece("f", "{}")["tool_calls"] * 2}
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 2,
        "total_tokens": 14,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    server.answers = [web.json_response({"choices": [{"message": message}], "usage": usage})]
    reply = await ask(model, reader=(reader := Reader()))
    assert (reader.text, len(reply.message.calls), reply.usage) == ("hello", 2, Usage(9, 5, 4))


@pytest.mark.parametrize(
    ("reason", "stop"), [("stop", "end"), ("length", "length"), ("content_filter", "refusal")]
)
async def test_why_it_stopped_with_no_done_and_no_usage(model, server, reason, stop):
    server.answers = [b": comment\n\n" + sse({"choices": []}, chunk(reason, content="12345678"))]
    reply = await ask(model)
    assert (reply.stop, reply.usage) == (stop, Usage(3, 2))
