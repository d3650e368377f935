"""The benchmark's model server, as a process: it prints its URL, and ends when its input closes.

It shares the cores with the subject, so unlike `cluster.scripted` it parses no request. It searches the bytes.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from secrets import token_hex
from typing import Any

from aiohttp import web

from cluster.bench.work import CHUNKS, EVIDENCE, FILLER, OPENING, Question
from cluster.scripted import MAX_BODY_BYTES, MODEL

_HEADERS = {"Content-Type": "text/event-stream"}
_RESULT = b'"tool_call_id"'


def _event(**fields: Any) -> bytes:
    """A template, in which `@id` is to be replaced: LangGraph merges messages that share an id."""
    chunk = {"id": "chatcmpl-@id", "object": "chat.completion.chunk", "created": 0, "model": MODEL, **fields}
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


def _delta(finish: str | None = None, **delta: Any) -> bytes:
    return _event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


_FIRST, _WORD, _STOP = _delta(role="assistant", content="@text"), _delta(content=" word"), _delta("stop")
_CALL = _delta(
    role="assistant",
    tool_calls=[
        {"index": 0, "id": "call_@id", "type": "function", "function": {"name": "@text", "arguments": "{}"}}
    ],
) + _delta("tool_calls")
_END = (
    b'data: {"id":"chatcmpl-@id","object":"chat.completion.chunk","created":0,"model":"scripted","choices":[],'
    b'"usage":{"prompt_tokens":%d,"completion_tokens":40,"total_tokens":%d}}\n\ndata: [DONE]\n\n'
)


def answer(body: bytes) -> tuple[list[bytes], float]:
    """The pieces of the answer, and the seconds before each. `ValueError` if the subject skipped some work."""
    id, tokens = token_hex(8).encode(), len(body) // 4
    end = _END % (tokens, tokens + 40)

    def fill(template: bytes, text: str = "") -> bytes:
        return template.replace(b"@id", id).replace(b"@text", text.encode())

    if b'"tools"' not in body:  # compaction
        return [fill(_FIRST + _STOP + end, "They keep asking for the time.")], 0
    question, rest = Question.last_in(body)
    called = _RESULT in rest
    if called and EVIDENCE[question.tool] not in rest:
        raise ValueError(f"{question.tool} did not give its result: {rest[:500]!r}")
    if question.whole:
        earlier = question.number - 1
        found = [body.count(part) for part in (OPENING.encode(), _RESULT, FILLER.encode())]
        if found != [earlier + 1, earlier + called, earlier]:
            raise ValueError(
                f"turn {question.number} lacks its whole history: {found} questions, results and replies"
            )
    if not called:
        return [fill(_CALL + end, question.tool)], 0
    word = fill(_WORD)
    pieces = [fill(_FIRST, f"{question.number}:"), *[word] * (CHUNKS - 2), word + fill(_STOP + end)]
    return pieces, question.pace_ms / 1000


async def _complete(request: web.Request) -> web.StreamResponse:
    try:
        pieces, pace = answer(await request.read())
    except ValueError as error:
        return web.json_response({"error": {"message": str(error)}}, status=400)
    if not pace:
        return web.Response(body=b"".join(pieces), headers=_HEADERS)
    response, clock = web.StreamResponse(headers=_HEADERS), asyncio.get_running_loop().time
    began = clock()
    with suppress(ConnectionError):
        await response.prepare(request)
        for count, piece in enumerate(pieces, 1):
            await asyncio.sleep(began + count * pace - clock())  # one late piece does not delay the rest
            await response.write(piece)
    return response


@asynccontextmanager
async def process() -> AsyncIterator[tuple[str, int]]:
    """The URL and the process id of a new server."""
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __name__, stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE
    )
    assert child.stdin and child.stdout
    try:
        yield (await child.stdout.readuntil()).decode().strip(), child.pid
    finally:
        child.stdin.close()
        await child.wait()


async def _serve() -> None:
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.router.add_post("/v1/chat/completions", _complete)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve())
