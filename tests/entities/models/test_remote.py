import asyncio

import pytest
from aiohttp import web

from cluster.scripted import ScriptedServer, Step
from entities.base.messages import ContextOverflow, ModelError
from entities.models.providers import Models
from entities.models.remote import Limits
from tests.support.canned_server import chunk, refusal, sse, stream
from tests.support.model_calls import Reader, ask, compatible

OK = stream({"content": "whole"})
HALF = sse(chunk(content="half"))


def endless(start, filler=b""):
    async def answer(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(start)
        while True:
            await asyncio.sleep(0.01)
            await response.write(filler)

    return answer


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "3"}, 3, 4),
        ({"Retry-After": "Fri, 01 Jan 2021 00:00:15 GMT", "Date": "Fri, 01 Jan 2021 00:00:00 GMT"}, 15, 16),
        ({"Retry-After": "junk"}, 0.5, 1),
        ({"Retry-After": "0"}, 0.5, 1),
    ],
)
async def test_no_retry_comes_early(model, server, waits, headers, least, most):
    server.answers = [refusal(429, "slow down", **headers), OK]
    assert (await ask(model)).message.text == "whole"
    assert len(waits) == 1
    assert least <= waits[0] <= most


async def test_a_huge_wait_is_reported(model, server, waits):
    server.answers = [refusal(429, "slow down", **{"Retry-After": "86400"})]
    with pytest.raises(ModelError, match=r"429: slow down.*86400 s"):
        await ask(model)
    assert waits == []


async def test_retries_back_off_and_end(model, server, waits):
    server.answer = lambda body: refusal(503, "busy")
    with pytest.raises(ModelError, match="Tried 5 times"):
        await ask(model)
    assert len(server.requests) == 5
    assert all(least <= wait <= 1.5 * least for wait, least in zip(waits, (0.5, 1, 2, 4), strict=True))


@pytest.mark.parametrize(
    "broken",
    [
        HALF,
        HALF + b'data: {"choices":[{"del',
        HALF + sse({"error": {"code": 502, "message": "upstream"}}, "[DONE]"),
        HALF + sse(chunk("error"), "[DONE]"),
        HALF + sse({"choices": [7]}),
        sse(chunk(tool_calls=[{"id": "a", "function": {"name": "f", "arguments": '{"p'}}])),
        b"",
        b"<html>Sign in to the network</html>",
        b'{"choices": []}',
        b"[" * 100_000,
    ],
    ids=range(10),
)
async def test_a_broken_reply_is_tried_again_and_leaves_no_trace(model, server, broken):
    server.answers = [broken, OK]
    message = (await ask(model, reader=(reader := Reader()))).message
    assert (reader.text, message.text, message.calls) == ("whole", "whole", ())


@pytest.mark.parametrize("trouble", ["cut", "stall"])
async def test_a_stream_that_stops_half_way_shows_no_doubled_text(models, trouble):
    first = [
        Step("whole", chunks=4, cut=trouble == "cut", hold=asyncio.Event() if trouble == "stall" else None)
    ]
    async with ScriptedServer(lambda body: first.pop() if first else Step("whole")) as server:
        await ask(compatible(models, server.url, "m", None, 2), reader=(reader := Reader()))
    assert (reader.text, reader.resets) == ("whole", 1)


async def test_a_finished_reply_is_not_lost_to_a_connection_left_open(model, server):
    server.answers = [endless(OK, b": ping\n\n")]
    assert (await ask(model)).message.text == "whole"


@pytest.mark.parametrize(
    "body",
    [
        sse({"error": {"code": 400, "message": "exceeds the available context size"}}),
        b'error: {"code": 400, "message": "exceeds the available context size"}\n\n',
        b'{"error": "exceeds the available context size"}',
    ],
)
async def test_an_overflow_inside_a_200(model, server, body):
    server.answers = [body]
    with pytest.raises(ContextOverflow):
        await ask(model)


@pytest.mark.parametrize(
    ("limits", "answer", "message"),
    [
        (Limits(stream_bytes=10_000), endless(b"data: ", b"x" * 4000), "more than 10000 bytes"),
        (Limits(call_seconds=0.1, attempts=99), endless(HALF, b": ping\n\n"), "did not finish within 1 s"),
        (Limits(), stream({"tool_calls": [{"index": n, "id": "a"} for n in range(600)]}), "512 tool calls"),
    ],
    ids=["size", "time", "calls"],
)
async def test_a_reply_has_bounds(site, server, limits, answer, message):
    server.answer = lambda body: answer
    models = Models(site, limits)
    with pytest.raises(ModelError, match=message):
        await ask(compatible(models, server.url, "m", None, 0.5 if "finish" in message else 60))
    await models.close()


async def test_cancelling_hangs_up(models):
    async with ScriptedServer(lambda body: Step("ab", chunks=2, hold=asyncio.Event())) as server:
        call = asyncio.create_task(
            ask(compatible(models, server.url, "m", None, 60), reader=(reader := Reader()))
        )
        await reader.started.wait()
        call.cancel()
        async with asyncio.timeout(30):
            while not server.hangups:
                await asyncio.sleep(0.01)
    assert (reader.text, call.cancelled(), len(server.requests)) == ("a", True, 1)


async def test_calls_share_a_connection(model, server):
    server.answer = lambda body: OK
    for _ in range(3):
        await ask(model)
    assert len({id(request.protocol) for request in server.seen}) == 1


@pytest.mark.parametrize("key", ["sk-a-long-secret-key", "short"])
async def test_no_key_is_in_an_error(models, server, key):
    server.answers = [refusal(401, f"Incorrect API key: {key}, or sk-a-lo*****-key")]
    with pytest.raises(ModelError, match=r"401: Incorrect API key: \[redacted\], or \[redacted\]\. Check"):
        await ask(compatible(models, server.url, "m", key, 60))


async def test_a_redirect_is_not_followed(model, server):
    server.answers = [web.Response(status=307, headers={"Location": f"{server.origin}/elsewhere"})]
    with pytest.raises(ModelError, match="Redirects are not followed"):
        await ask(model)
    assert len(server.requests) == 1
