"""An OpenAI-compatible model server that says what a script tells it to: for tests, benchmarks and drills."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, Self

from aiohttp import web

from entities.services.history import NOTES

MODEL = "scripted"
MAX_BODY_BYTES = 64 * 1024 * 1024

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_STAMP = re.compile(r"\n\n\([^()]*It is now [^()]*\)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Step:
    """The answer to one request."""

    text: str = ""
    calls: Sequence[tuple[str, Mapping[str, Any] | str]] = ()
    """Names with their arguments. A string is sent as it is."""
    chunks: int = 1
    """How many pieces the text comes in."""
    pace: float = 0.0
    """Seconds before each piece."""
    reasoning: str | None = None
    status: int = 200
    error: str = ""
    """The message of a status other than 200. With 200, it comes inside the stream, after the text."""
    headers: Mapping[str, str] = field(default_factory=dict)
    hold: asyncio.Event | None = None
    """Awaited after the first piece of text."""
    cut: bool = False
    """Drop the connection half way."""
    finish_reason: str | None = None


def words(message: Mapping[str, Any]) -> str:
    """The text of a request's message, without the notes before it and the time after it."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    return _STAMP.sub("", NOTES.sub("", text))


Script = Callable[[dict[str, Any]], Step | Awaitable[Step]]


class ScriptedServer:
    """Refuses, as OpenAI does, a history that breaks the API's rules. The script never sees one."""

    def __init__(
        self, script: Script, host: str = "127.0.0.1", port: int = 0, *, record: bool = True
    ) -> None:
        self.script = script
        self.url = ""
        self.record = record
        """Whether to keep `requests`. Turn it off for a long run."""
        self.requests: list[dict[str, Any]] = []
        self.hangups = 0
        """Requests that the client gave up before their answer was complete."""
        self._address = host, port
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.add_routes([web.post("/v1/chat/completions", self._complete), web.get("/v1/models", self._list)])
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)

    async def __aenter__(self) -> Self:
        host, port = self._address
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port, backlog=1024).start()
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _list(self, _: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [{"id": MODEL, "object": "model"}]})

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        raw = await request.read()
        try:
            body = json.loads(raw)
            if self.record:
                self.requests.append(body)
            check_request(body)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            return _refuse(Step(status=400, error=str(error) if type(error) is ValueError else repr(error)))
        try:
            step = self.script(body)
            if inspect.isawaitable(step):
                step = await step
            if step.status != 200:
                return _refuse(step)
            return await _answer(request, body, step, prompt_tokens=len(raw) // 4)
        except ConnectionError:
            self.hangups += 1
            return web.Response()
        except asyncio.CancelledError:
            self.hangups += 1
            raise


def check_request(body: Mapping[str, Any]) -> None:
    """Raise `ValueError` for the first of the API's rules that this request breaks."""
    if not body["model"] or not body["messages"]:
        raise ValueError("'model' and 'messages' must not be empty.")
    if body.get("tools") == []:
        raise ValueError("Invalid 'tools': empty array.")
    for position, tool in enumerate(body.get("tools", ())):
        if not _NAME.fullmatch(tool["function"]["name"]):
            raise ValueError(f"Invalid 'tools[{position}].function.name': it must match {_NAME.pattern}.")
    unanswered: set[str] = set()
    for position, message in enumerate(body["messages"]):
        if problem := _problem(message, unanswered):
            raise ValueError(f"Invalid 'messages[{position}]': {problem}.")
    if unanswered:
        raise ValueError(f"Invalid 'messages': no tool message answers {sorted(unanswered)}.")


def _problem(message: Mapping[str, Any], unanswered: set[str]) -> str | None:
    role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
    if content is None and not calls:
        return "content is required"
    if role != "user" and isinstance(content, list) and any(part["type"] != "text" for part in content):
        return "only the role 'user' may hold images"
    if role == "tool":
        if message["tool_call_id"] not in unanswered:
            return "a tool message must answer a call of the assistant's message before it"
        unanswered.remove(message["tool_call_id"])
    elif unanswered:
        return f"no tool message answers {sorted(unanswered)}"
    elif role not in ("user", "assistant", "system", "developer") or calls == []:
        return "the role is unknown, or tool_calls is empty"
    for call in calls or ():
        if call["id"] in unanswered or not 0 < len(call["id"]) <= 40:
            return "a call's id must be unique, and have 1 to 40 characters"
        if not _NAME.fullmatch(call["function"]["name"]):
            return f"a call's name must match {_NAME.pattern}"
        if not _is_object(call["function"]["arguments"]):
            return "a call's arguments must be a JSON object"
        unanswered.add(call["id"])
    return None


def _is_object(text: str) -> bool:
    try:
        return text == "{}" or isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _refuse(step: Step) -> web.Response:
    kind = "server_error" if step.status >= 500 else "invalid_request_error"
    error = {"message": step.error, "type": kind, "param": None, "code": None}
    return web.json_response({"error": error}, status=step.status, headers=step.headers)


async def _answer(
    request: web.Request, body: Mapping[str, Any], step: Step, prompt_tokens: int
) -> web.StreamResponse:
    functions = [
        {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
        for name, arguments in step.calls
    ]
    calls = [{"id": f"call_{token_hex(8)}", "type": "function", "function": f} for f in functions]
    written = 1 + (len(step.text) + sum(len(function["arguments"]) for function in functions)) // 4
    usage = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": written,
        "total_tokens": prompt_tokens + written,
    }
    envelope = {"id": f"chatcmpl-{token_hex(8)}", "created": 0, "model": body["model"]}
    opening = {"role": "assistant", **({"reasoning_content": step.reasoning} if step.reasoning else {})}
    reason = step.finish_reason or ("tool_calls" if calls else "stop")
    if not body.get("stream"):
        message = {**opening, "content": step.text or None, **({"tool_calls": calls} if calls else {})}
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        whole = {**envelope, "object": "chat.completion", "choices": choices, "usage": usage}
        return web.json_response(whole, headers=step.headers)

    start = "data: " + json.dumps({**envelope, "object": "chat.completion.chunk"})[:-1]

    def event(delta: str, finish: str = "null") -> str:
        return f'{start},"choices":[{{"index":0,"delta":{delta},"finish_reason":{finish}}}]}}\n\n'

    pieces = [event(f'{{"content":{json.dumps(piece)}}}') for piece in _split(step.text, step.chunks)]
    pieces[0] = event(json.dumps(opening)) + pieces[0]
    pieces += [event(json.dumps({"tool_calls": [{"index": at, **call}]})) for at, call in enumerate(calls)]
    ending = event("{}", f'"{reason}"')
    if (body.get("stream_options") or {}).get("include_usage"):
        ending += f'{start},"choices":[],"usage":{json.dumps(usage)}}}\n\n'
    if step.error:
        ending = f"data: {json.dumps({'error': {'message': step.error}})}\n\n"
    return await _stream(request, step, pieces, ending + "data: [DONE]\n\n")


async def _stream(request: web.Request, step: Step, pieces: list[str], ending: str) -> web.StreamResponse:
    headers = {"Content-Type": "text/event-stream", **step.headers}
    if not (step.pace or step.hold or step.cut):
        return web.Response(body=("".join(pieces) + ending).encode(), headers=headers)
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    for piece in pieces[: (len(pieces) + 1) // 2] if step.cut else pieces:
        await asyncio.sleep(step.pace)
        await response.write(piece.encode())
        if step.hold and piece is pieces[0]:
            await step.hold.wait()
    if step.cut and request.transport:
        request.transport.close()
    else:
        await response.write_eof(ending.encode())
    return response


def _split(text: str, count: int) -> list[str]:
    count = max(1, min(count, len(text)))
    return [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]
