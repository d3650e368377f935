"""OpenAI's chat API, with an Entity in place of a model."""

import json
import math
from contextlib import aclosing, suppress
from typing import Any

from aiohttp import web
from pydantic import BaseModel, Field

from entities.errors import UserError
from entities.events import Replied, Said, TurnEnded, decode
from entities.models.messages import Usage
from entities.store.log import Entry
from entities.turn.faults import CUT
from surfaces import messages
from surfaces.bridge.routes.messages import NewMessage, submit
from surfaces.bridge.routing import Call, route
from surfaces.feeds import Delta, Frame, Reset
from surfaces.messages import Ticket


class ImageUrl(BaseModel):
    url: str


class Part(BaseModel):
    type: str
    text: str = ""
    image_url: ImageUrl | None = None


class ChatMessage(BaseModel):
    role: str
    content: str | list[Part] | None = None

    @property
    def parts(self) -> list[Part]:
        return [Part(type="text", text=self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.type == "text")


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Sampling settings and tools are the Entity's own, so other keys are ignored."""

    model: str = Field(description="The Entity's id.")
    messages: list[ChatMessage]
    user: str | None = Field(None, description="With an Operator's token, the person who speaks.")
    stream: bool | None = False
    stream_options: StreamOptions | None = None


class _Spoken:
    """What of a reply to send next. This protocol can't take text back, so a retry is silent while it repeats."""

    def __init__(self) -> None:
        self._before = ""
        self._draft = self._sent = ""

    def take(self, frame: Frame) -> str:
        event = decode(frame.body) if isinstance(frame, Entry) else frame
        if isinstance(event, Delta):
            self._draft += event.text
            return self._catch_up(self._draft)
        if isinstance(event, Reset):
            self._draft = ""
        elif isinstance(event, Replied | Said) and event.text != CUT:
            more = self._catch_up(event.text)
            self._before = "\n\n" if self._sent else self._before
            self._draft = self._sent = ""
            return more
        return ""

    def _catch_up(self, text: str) -> str:
        if not text.strip() or self._sent.startswith(text):
            return ""
        if text.startswith(self._sent):
            more = (self._before if not self._sent else "") + text[len(self._sent) :]
        else:
            more = f"\n\n{text}"  # the retry took another course
        self._sent = text
        return more


def _message(call: Call, body: ChatRequest) -> NewMessage:
    last = next((message for message in reversed(body.messages) if message.role == "user"), None)
    if last is None:
        raise UserError("`messages` holds no user message.")
    images = []
    for part in last.parts:
        if part.image_url and part.image_url.url.startswith("data:"):
            media_type, _, data = part.image_url.url.removeprefix("data:").partition(";base64,")
            images.append({"media_type": media_type, "data": data})
        elif part.type != "text":
            raise UserError("A message's parts must be text, or images given as data: URLs.")
    system = [message.text for message in body.messages if message.role in ("system", "developer")]
    fields = {
        "text": last.text,
        "images": images,
        "context": "\n\n".join(system) or None,
        "person": (body.user or None) if call.token.role == "operator" else None,
        "id": call.request.headers.get("Idempotency-Key"),
    }
    return NewMessage.model_validate(fields)


def _head(call: Call, body: ChatRequest, ticket: Ticket, kind: str) -> dict[str, Any]:
    created = int(call.site.clock())
    return {"id": f"chatcmpl-{ticket.outcome.id}", "object": kind, "created": created, "model": body.model}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


def _failure(status: str, error: str | None) -> dict[str, Any]:
    return {"error": {"code": f"TURN_{status.upper()}", "message": error or f"The turn was {status}."}}


@route("POST", "/v1/chat/completions", "guest", reply=dict[str, Any])
async def chat_completions(call: Call, body: ChatRequest) -> web.StreamResponse:
    """The Entity keeps the history, so only the last user message is taken, with `system` as its context."""
    ticket = await submit(call, call.reach(body.model), _message(call, body))
    if body.stream:
        return await _stream(call, body, ticket)
    outcome = await messages.outcome(call.site, call.feeds, ticket, math.inf)
    if outcome.status != "done":
        # OpenAI's clients would otherwise send the message again, and begin another turn.
        headers = {"x-should-retry": "false"}
        return web.json_response(_failure(outcome.status, outcome.error), status=502, headers=headers)
    message = {"role": "assistant", "content": outcome.reply.removesuffix(f"\n\n{CUT}")}
    choice = {"index": 0, "message": message, "finish_reason": "length" if outcome.truncated else "stop"}
    rest = {"choices": [choice], "usage": _usage(outcome.usage or Usage())}
    return web.json_response(_head(call, body, ticket, "chat.completion") | rest)


async def _stream(call: Call, body: ChatRequest, ticket: Ticket) -> web.StreamResponse:
    head, spoken = _head(call, body, ticket, "chat.completion.chunk"), _Spoken()

    def event(data: dict[str, Any]) -> str:
        return f"data: {json.dumps(data)}\n\n"

    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> str:
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    def ending(end: TurnEnded) -> str:
        if end.status != "done":
            return event(_failure(end.status, end.error))
        counted = body.stream_options and body.stream_options.include_usage
        usage = event(head | {"choices": [], "usage": _usage(end.usage)}) if counted else ""
        return f"{chunk({}, 'length' if end.truncated else 'stop')}{usage}data: [DONE]\n\n"

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
    await response.prepare(call.request)
    with suppress(ConnectionError, UserError):
        await response.write(chunk({"role": "assistant", "content": ""}).encode())
        async with aclosing(messages.frames(call.site, call.feeds, ticket)) as frames:
            async for frame in frames:
                if frame is None:
                    await response.write(b": waiting\n\n")
                elif isinstance(frame, Entry) and frame.type == "turn_ended":
                    end = decode(frame.body)
                    assert isinstance(end, TurnEnded)
                    await response.write(ending(end).encode())
                elif more := spoken.take(frame):
                    await response.write(chunk({"content": more}).encode())
    return response


@route("GET", "/v1/models", "guest")
async def list_models(call: Call) -> dict[str, Any]:
    """The Entities that this token reaches."""
    sql = "SELECT id FROM entities WHERE declaration IS NOT NULL ORDER BY id"
    ids = filter(call.token.reaches, await call.site.store.read(lambda tx: tx.column(sql)))
    return {
        "object": "list",
        "data": [{"id": id, "object": "model", "created": 0, "owned_by": "populace"} for id in ids],
    }


ROUTES = [chat_completions, list_models]
