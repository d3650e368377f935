"""OpenAI's chat API, with an Entity in place of a model."""

import json
import math
import secrets
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Annotated, Any

from aiohttp import web
from pydantic import BaseModel, Field

from entities.api import messages
from entities.api.access import user_of
from entities.api.feeds import Delta, Frame, Reset
from entities.api.messages import Ticket
from entities.api.readers import write
from entities.api.routing import MAX_BODY_BYTES, Call, route
from entities.base.errors import UserError
from entities.base.events import (
    ApprovalAsked,
    CallerCall,
    Compacted,
    Delayed,
    Replied,
    Said,
    ToolsRequested,
    TurnEnded,
    decode,
    to_json,
)
from entities.base.messages import Usage
from entities.base.origin import CALLS
from entities.store import caller_calls, inbox, log
from entities.store.actors import entity_actor
from entities.store.caller_calls import CallerResult
from entities.store.database import Tx
from entities.store.log import Entry
from entities.turn.faults import CUT
from surfaces.bridge import threads
from surfaces.bridge.routes.messages import NewMessage, hand_in, submit
from surfaces.bridge.wishes import Wished

PLAIN = ":plain"
MAX_HISTORY_CHARS = 100_000


class ImageUrl(BaseModel):
    url: str


class Part(BaseModel):
    type: str
    text: str = ""
    image_url: ImageUrl | None = None


class ChatMessage(BaseModel):
    role: str
    tool_calls: list[Any] | None = None
    tool_call_id: str | None = None
    content: str | Annotated[list[Part], Field(fail_fast=True)] | None = None

    @property
    def parts(self) -> list[Part]:
        return [Part(type="text", text=self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.type == "text")


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(Wished):
    """Sampling settings are the Entity's own, so other keys are ignored."""

    model: str = Field(description=f"The Entity's id. With `{PLAIN}` after it, it has no tools or memory.")
    messages: list[ChatMessage] = Field(fail_fast=True)
    user: str | None = Field(None, description="The person who speaks, among this token's own.")
    safety_identifier: str | None = Field(None, description="The same as `user`.")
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
        elif isinstance(event, ApprovalAsked):
            return self._aside(f"Waiting for an Operator to approve {event.tool}.")
        elif isinstance(event, Delayed):
            return self._aside(event.reason)
        elif isinstance(event, Replied | Said) and event.text != CUT:
            more = self._catch_up(event.text)
            self._before = "\n\n" if self._sent else self._before
            self._draft = self._sent = ""
            return more
        return ""

    def _aside(self, text: str) -> str:
        before, self._before = self._before, "\n\n"
        return f"{before}[{text}]"

    def _catch_up(self, text: str) -> str:
        if not text.strip() or self._sent.startswith(text):
            return ""
        if text.startswith(self._sent):
            more = (self._before if not self._sent else "") + text[len(self._sent) :]
        else:
            more = f"\n\n{text}"  # the retry took another course
        self._sent = text
        return more


@dataclass(frozen=True, slots=True)
class _Turn:
    ticket: Ticket
    said: threads.Transcript | None
    """Up to the message that it answers, if the conversation is to be found again by its replies."""
    after: int = 0
    """The client has had the turn up to this event."""

    async def note(self, call: Call, reply: str) -> None:
        if self.said:
            ticket, said = self.ticket, [*self.said, ("assistant", reply)]
            entity = ticket.actor.partition("/")[2]
            await call.site.store.write(threads.note, entity, ticket.owner, ticket.conversation, said)


async def _begin(call: Call, body: ChatRequest) -> _Turn:
    entity, is_plain = call.reach(body.model.removesuffix(PLAIN)), body.model.endswith(PLAIN)
    spoken = (each for each in body.messages if each.role in ("user", "assistant") and not each.tool_calls)
    said = [(message.role, message.text) for message in spoken]
    while said and said[-1][0] != "user":
        said.pop()
    message, past = _message(call, body), said[:-1]
    while past and past[-1][0] != "assistant":
        past.pop()
    is_named = not is_plain and bool(message.person or "conversation" in message.model_fields_set)
    origin = user_of(call.token, message.person, message.conversation)
    kept = None if is_named or is_plain else said
    if answers := list(takewhile(lambda each: each.role == "tool", reversed(body.messages))):
        return await _go_on(call, entity, origin.owner, answers, kept)
    if not is_named:
        found = None
        if past and not is_plain:
            found = await call.site.store.write(threads.claim, entity, origin.owner, past)
        origin = replace(
            origin, conversation=found or f"{CALLS if is_plain else 'chat:'}{secrets.token_hex(8)}"
        )
        if said[:-1] and not found:
            history = "\n".join(f"{role}: {text}" for role, text in said[:-1])[-MAX_HISTORY_CHARS:]
            context = f"{message.context or ''}\n\nThe conversation so far:\n{history}".strip()
            message = message.model_copy(update={"context": context})
    return _Turn(await submit(call, entity, message, origin, plain=is_plain, supersedes=True), kept)


async def _go_on(
    call: Call, entity: str, owner: str, answers: list[ChatMessage], said: threads.Transcript | None
) -> _Turn:
    """The turn that waits for these results goes on, with the tools and the format that it began with."""
    results = {each.tool_call_id or "": CallerResult(each.text) for each in answers}

    def find(tx: Tx) -> tuple[Ticket, int]:
        made = caller_calls.find(tx, entity, owner, next(iter(results)))
        return messages.find_ticket(tx, entity_actor(entity), owner, made["message"]), made["seq"]

    ticket, after = await call.site.store.read(find)
    return _Turn(await hand_in(call, ticket, results, whole=True), said, after)


def _leg(tx: Tx, turn: _Turn) -> tuple[str, Usage]:
    """What the turn has said and used since the client last heard of it."""
    ticket, texts, usage = turn.ticket, [], Usage()
    read = partial(
        log.read, tx, ticket.actor, limit=200, owner=ticket.owner, conversation=ticket.conversation
    )
    after = max(turn.after, ticket.after_seq)
    while page := read(after=after):
        for event in (decode(entry.body) for entry in page):
            if event.turn != ticket.outcome.id:
                continue
            texts += [event.text] if isinstance(event, Replied | Said) and event.text.strip() else []
            usage += event.usage if isinstance(event, Replied | Compacted) else Usage()
            if isinstance(event, TurnEnded | ToolsRequested):
                return "\n\n".join(texts), usage
        after = page[-1].seq
    return "\n\n".join(texts), usage


def _as_openais(calls: Sequence[CallerCall]) -> list[dict[str, Any]]:
    return [
        {
            "id": each.id,
            "type": "function",
            "function": {"name": each.name, "arguments": to_json(each.arguments)},
        }
        for each in calls
    ]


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
    headers = call.request.headers
    fields: dict[str, Any] = {
        "text": last.text,
        "images": images,
        "context": "\n\n".join(system) or None,
        "person": headers.get("X-Populace-Person") or body.user or body.safety_identifier or None,
        "id": headers.get("Idempotency-Key"),
    }
    if named := headers.get("X-Populace-Conversation"):
        fields["conversation"] = named
    return NewMessage.model_validate(fields | {key: getattr(body, key) for key in Wished.model_fields})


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


@route(
    "POST",
    "/v1/chat/completions",
    "guest",
    reply=dict[str, Any],
    max_body_bytes=4 * MAX_BODY_BYTES,
    max_values=100_000,
)
async def chat_completions(call: Call, body: ChatRequest) -> web.StreamResponse:
    """The Entity keeps the history, so only the last user message is taken, with `system` as its context."""
    turn = await _begin(call, body)
    if body.stream:
        return await _stream(call, body, turn)
    ticket = turn.ticket
    outcome = await messages.outcome(call.site, call.feeds, ticket, math.inf, call.has_hung_up)
    if outcome.status != "done" and not outcome.tool_calls:
        # OpenAI's clients would otherwise send the message again, and begin another turn.
        headers = {"x-should-retry": "false"}
        return web.json_response(_failure(outcome.status, outcome.error), status=502, headers=headers)
    text, usage = outcome.reply, outcome.usage or Usage()
    if outcome.tool_calls or turn.after:
        text, usage = await call.site.store.read(_leg, turn)
    if _wants_data(body):
        text = outcome.reply  # with no words from before a call
    message: dict[str, Any] = {"role": "assistant", "content": text.removesuffix(f"\n\n{CUT}")}
    if outcome.tool_calls:
        message |= {"content": text or None, "tool_calls": _as_openais(outcome.tool_calls)}
    else:
        await turn.note(call, message["content"])
    reason = "tool_calls" if outcome.tool_calls else "length" if outcome.truncated else "stop"
    rest = {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": _usage(usage)}
    return web.json_response(_head(call, body, ticket, "chat.completion") | rest)


def _wants_data(body: ChatRequest) -> bool:
    return body.response_format is not None and body.response_format.type != "text"


async def _stream(call: Call, body: ChatRequest, turn: _Turn) -> web.StreamResponse:
    ticket, sent = turn.ticket, list[str]()
    head, spoken = _head(call, body, ticket, "chat.completion.chunk"), _Spoken()

    def event(data: dict[str, Any]) -> str:
        return f"data: {json.dumps(data)}\n\n"

    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> str:
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    async def ending(end: TurnEnded | ToolsRequested) -> str:
        if isinstance(end, ToolsRequested):
            calls = [{"index": index, **each} for index, each in enumerate(_as_openais(end.calls))]
            last = chunk({"tool_calls": calls}) + chunk({}, "tool_calls")
        elif end.status != "done":
            return event(_failure(end.status, end.error))
        else:
            await turn.note(call, end.reply if end.is_data else "".join(sent))
            last = chunk({"content": end.reply}) * end.is_data + chunk(
                {}, "length" if end.truncated else "stop"
            )
        if body.stream_options and body.stream_options.include_usage:
            whole = end.usage if isinstance(end, TurnEnded) and not turn.after else None
            usage = whole or (await call.site.store.read(_leg, turn))[1]
            last += event(head | {"choices": [], "usage": _usage(usage)})
        return f"{last}data: [DONE]\n\n"

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
    await response.prepare(call.request)
    send = partial(write, call.request, response)
    try:
        await send(chunk({"role": "assistant", "content": ""}))
        async with aclosing(messages.frames(call.site, call.feeds, ticket, turn.after)) as frames:
            async for frame in frames:
                if frame is None:
                    await send(": waiting\n\n")
                elif isinstance(frame, Entry) and frame.type in ("turn_ended", "tools_requested"):
                    end = decode(frame.body)
                    assert isinstance(end, TurnEnded | ToolsRequested)
                    await send(await ending(end))
                    break
                elif not _wants_data(body) and (
                    more := spoken.take(frame)
                ):  # data is sent once it is known to fit
                    sent.append(more)
                    await send(chunk({"content": more}))
    except UserError:
        pass  # the Entity was purged
    except ConnectionError:
        if "Idempotency-Key" not in call.request.headers:  # hanging up is how this protocol says stop
            await call.site.store.write(inbox.cancel, ticket.actor, ticket.owner, ticket.outcome.id)
            call.site.fleet.nudge(ticket.actor)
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
