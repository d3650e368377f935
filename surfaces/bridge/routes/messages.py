"""Sending a message, and following or cancelling its turn."""

import asyncio
import uuid
from base64 import b64decode
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import asdict, replace
from typing import Any, Literal

from aiohttp import web
from pydantic import Base64Bytes, Field, field_validator, model_validator

from entities.api import messages
from entities.api.access import hidden_from, readable, speaker
from entities.api.feeds import Delta, Frame, Reset, Status
from entities.api.messages import Ticket
from entities.api.readers import write
from entities.api.routing import LINES, MAX_BODY_BYTES, Answer, Call, Name, Seq, Shape, Wait, route
from entities.base import pictures
from entities.base.attachments import MAX_PER_MESSAGE
from entities.base.errors import NotFound, TooLarge, UserError
from entities.base.events import AnyEvent, to_json
from entities.base.messages import Image
from entities.base.origin import Origin
from entities.config.timezone import ZoneName
from entities.store import caller_calls, inbox
from entities.store.actors import entity_actor
from entities.store.caller_calls import CallerResult
from entities.store.database import Tx
from entities.store.declarations import require_entity
from entities.store.inbox import MESSAGE, Outcome
from entities.store.log import Entry
from surfaces import uploads
from surfaces.bridge.wishes import Wished

CANCEL_WAIT_SECONDS = 10.0


class Picture(Shape):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str = Field(min_length=1, description="Base64.")

    @field_validator("data")
    @classmethod
    def _is_base64(cls, data: str) -> str:
        b64decode(data, validate=True)
        return data


class AttachedFile(Shape):
    name: str = Field(min_length=1, max_length=1000)
    data: Base64Bytes
    media_type: str | None = Field(
        None, description="Default: from the name. The model sees pictures and text."
    )
    voice_seconds: float | None = Field(None, ge=0, description="Marks it as a voice note.")


class NewMessage(Shape, Wished):
    text: str
    conversation: Name = "main"
    person: Name | None = Field(None, description="For an Operator's token that speaks for someone else.")
    name: Name | None = Field(None, description="What the model calls the person, from now on.")
    timezone: ZoneName | None = Field(
        None, description="The person's zone, from now on, such as Europe/Berlin."
    )
    context: str | None = Field(None, description="Text that the model is given for this message.")
    images: list[Picture] = Field([], max_length=8)
    files: list[AttachedFile] = Field([], max_length=MAX_PER_MESSAGE)
    id: Name | None = Field(None, description="The same id again gives the same turn.")
    wait: Wait = 0
    reply: bool = Field(True, description="With false, the Entity only takes note, and no model is called.")

    @model_validator(mode="after")
    def _says_something(self) -> "NewMessage":
        if not self.text.strip() and not self.images and not self.files:
            raise ValueError("text is empty")
        if self.is_wished and not self.reply:
            raise ValueError("a message with `reply: false` takes no `response_format` or `tools`")
        return self


class CallerToolResult(Shape):
    id: Name
    content: Any = Field(description="Text, or any JSON value.")
    is_error: bool = False


class Results(Shape):
    results: list[CallerToolResult] = Field(min_length=1, max_length=1000)
    person: Name | None = None
    wait: Wait = 0


class Lookup(Shape):
    person: Name | None = None
    wait: Wait = 0


class Resume(Shape):
    person: Name | None = None
    after: Seq = 0


async def submit(
    call: Call,
    entity: str,
    message: NewMessage,
    origin: Origin | None = None,
    *,
    plain: bool = False,
    supersedes: bool = False,
) -> Ticket:
    origin = origin or speaker(call.token, message.person, message.conversation)
    origin = replace(origin, name=message.name, timezone=message.timezone)
    call.access.count_message(call.token)
    if len(message.text) + len(message.context or "") > MAX_BODY_BYTES:
        raise TooLarge(f"A message may have {MAX_BODY_BYTES // 2**20} MiB of text at most.")
    body = message.model_dump(include={"text", "context"}, exclude_defaults=True)
    body |= {"plain": True} if plain else {}
    body |= {} if message.reply else {"silent": True}
    if message.is_wished:
        try:
            body |= await call.access.compute(call.token, message.as_body)
        except ValueError as error:
            raise UserError(str(error)) from None
    if images := tuple(Image(**dict(picture)) for picture in message.images):
        body["images"] = list(map(asdict, await asyncio.to_thread(pictures.fitted, images)))
    if message.files:
        await call.site.store.read(require_entity, entity)
        sent = [uploads.Upload(**dict(file)) for file in message.files]
        for key, added in (await uploads.take(call.site, entity, origin.person, sent)).items():
            body[key] = body.get(key, []) + added
    id, traceparent = message.id or uuid.uuid4().hex, call.request.headers.get("traceparent")
    return await messages.accept(
        call.site, entity, id, MESSAGE, body, origin, traceparent, supersedes=supersedes
    )


async def hand_in(
    call: Call, ticket: Ticket, results: Mapping[str, CallerResult], *, whole: bool = False
) -> Ticket:
    """Store the results of the caller's tools. With `whole`, there must be one for each call of their reply."""
    entity, id = ticket.actor.partition("/")[2], ticket.outcome.id

    def store(tx: Tx) -> Ticket:
        caller_calls.answer(tx, entity, ticket.owner, id, results, call.site.clock())
        after = messages.find_ticket(tx, ticket.actor, ticket.owner, id)
        batch = {caller_calls.find(tx, entity, ticket.owner, each)["seq"] for each in results if whole}
        for open in after.outcome.tool_calls if whole else ():
            if caller_calls.find(tx, entity, ticket.owner, open.id)["seq"] in batch:
                raise UserError(f"Each tool call needs a `tool` message, and {open.id} has none.")
        return after

    after = await call.site.store.write(store)
    call.site.fleet.nudge(ticket.actor)
    return after


def frame_json(frame: Frame) -> str:
    return frame.body if isinstance(frame, Entry) else to_json(asdict(frame))


def _answer(outcome: Outcome) -> Answer[Any]:
    shown = {key: value for key, value in asdict(outcome).items() if value not in (None, False, ())}
    shown |= {} if outcome.data is None else {"data": outcome.data}
    return Answer(shown, 200 if outcome.ended else 202)


async def _ticket(call: Call, person: str | None) -> Ticket:
    actor, id = entity_actor(call.entity), call.request.match_info["mid"]
    owner = readable(call.token, person)

    def find(tx: Tx) -> Ticket:
        with suppress(NotFound):
            return messages.find_ticket(tx, actor, owner or call.token.person, id)
        others = [] if owner else inbox.owners(tx, actor, id)
        if len(others) > 1:
            raise UserError(f"Several people used the id {id!r}. Say whose you mean with ?person=.")
        return messages.find_ticket(tx, actor, others[0] if others else owner or call.token.person, id)

    return await call.site.store.read(find)


@route(
    "POST",
    "/api/entities/{id}/messages",
    "guest",
    other_statuses=(202,),
    reply=Outcome,
    max_body_bytes=4 * MAX_BODY_BYTES,
)
async def send_message(call: Call, body: NewMessage) -> Answer[Any]:
    """Store a message. The status is 200 if its turn ended within `wait` seconds, else 202."""
    ticket = await submit(call, call.entity, body)
    return _answer(await messages.outcome(call.site, call.feeds, ticket, body.wait, call.has_hung_up))


@route("GET", "/api/entities/{id}/messages/{mid}", "guest", other_statuses=(202,), reply=Outcome)
async def get_message(call: Call, query: Lookup) -> Answer[Any]:
    """How a message's turn stands. The status is 200 if it has ended, else 202."""
    ticket = await _ticket(call, query.person)
    if not query.wait:
        return _answer(await call.site.store.read(messages.standing, ticket))
    return _answer(await messages.outcome(call.site, call.feeds, ticket, query.wait, call.has_hung_up))


@route("POST", "/api/entities/{id}/messages/{mid}/results", "guest", other_statuses=(202,), reply=Outcome)
async def send_results(call: Call, body: Results) -> Answer[Any]:
    """Answer some or all of a turn's `tool_calls`. The same result again changes nothing; a late one gets 409."""
    results = {
        each.id: CallerResult(
            each.content if isinstance(each.content, str) else to_json(each.content), each.is_error
        )
        for each in body.results
    }
    ticket = await hand_in(call, await _ticket(call, body.person), results)
    return _answer(await messages.outcome(call.site, call.feeds, ticket, body.wait, call.has_hung_up))


@route("POST", "/api/entities/{id}/messages/{mid}/cancel", "guest", other_statuses=(202,), reply=Outcome)
async def cancel_message(call: Call, query: Lookup) -> Answer[Any]:
    """Stop a turn, with its model call and its tools. A turn that has ended stays as it is."""
    ticket = await _ticket(call, query.person)
    if not ticket.outcome.ended:
        await call.site.store.write(inbox.cancel, ticket.actor, ticket.owner, ticket.outcome.id)
        call.site.fleet.nudge(ticket.actor)
        ticket = replace(ticket, outcome=replace(ticket.outcome, tool_calls=()))
    return _answer(await messages.outcome(call.site, call.feeds, ticket, query.wait or CANCEL_WAIT_SECONDS))


@route(
    "GET",
    "/api/entities/{id}/messages/{mid}/stream",
    "guest",
    reply=AnyEvent | Delta | Reset | Status,
    media=LINES,
)
async def stream_message(call: Call, query: Resume) -> web.StreamResponse:
    """One turn's events and live text, a JSON object a line, up to `turn_ended`. Blank lines keep it alive."""
    ticket = await _ticket(call, query.person)
    response = web.StreamResponse(headers={"Content-Type": LINES, "Cache-Control": "no-store"})
    await response.prepare(call.request)
    with suppress(ConnectionError, UserError):
        async with aclosing(messages.frames(call.site, call.feeds, ticket, query.after)) as frames:
            async for frame in frames:
                if not frame or frame.type != hidden_from(call.token):
                    await write(call.request, response, f"{frame_json(frame) if frame else ''}\n")
    return response
