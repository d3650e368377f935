"""One stream of all the events that a token may see."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import translate
from functools import partial
from typing import Literal

from aiohttp import web
from pydantic import Field, field_validator

from entities.api.access import bearer, hidden_from, readable
from entities.api.feeds import QUIET_SECONDS
from entities.api.readers import unless_stuck, write
from entities.api.routing import EVENTS, Call, Name, Shape, as_pattern, route
from entities.api.sockets import serve, until_one_ends
from entities.base.errors import StoreUnavailable, UserError
from entities.base.events import TYPES, AnyEvent, to_json
from entities.store import stream
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.store.stream import Cursor

RECHECK_TOKEN_SECONDS = 1.0
MAX_PATTERNS = 100

Send = Callable[[Cursor, str], Awaitable[None]]


class Listening(Shape):
    after: str | None = Field(None, description="A frame's `cursor`, or 0 for the beginning. Default: now.")
    entities: str = Field("*", description="Ids, or patterns such as npc-*, with commas.")
    types: str | None = Field(None, description="Types of event, with commas. Default: all.")
    conversation: Name | None = None
    person: Name | None = None

    @field_validator("entities")
    @classmethod
    def _are_patterns(cls, given: str) -> str:
        if len(patterns := [as_pattern(each.strip()) for each in given.split(",")]) > MAX_PATTERNS:
            raise ValueError(f"give {MAX_PATTERNS} at most")
        return ",".join(patterns)

    @field_validator("types")
    @classmethod
    def _are_types(cls, given: str) -> str:
        if unknown := {each.strip() for each in given.split(",")} - {*TYPES}:
            raise ValueError(f"{min(unknown)[:40]!r} is none of {', '.join(TYPES)}")
        return given.replace(" ", "")


@dataclass(frozen=True, slots=True)
class Heard:
    cursor: str
    entity: str
    event: AnyEvent
    type: Literal["event"] = "event"


@dataclass(frozen=True, slots=True)
class Reached:
    """The first frame, and one every few seconds: there is nothing more for you up to here."""

    cursor: str
    type: Literal["cursor"] = "cursor"


@route("GET", "/api/stream", "anyone", reply=Heard | Reached, media=EVENTS)
async def stream_fleet(call: Call, query: Listening) -> web.StreamResponse:
    """All the events that the token may see, as server-sent events or over a WebSocket. It wakes nobody.

    Reconnect with the last `cursor` as `after`, or as Last-Event-ID, and you miss nothing.
    """
    after = call.request.headers.get("Last-Event-ID") or query.after

    async def admit(call: Call) -> Cursor:
        readable(call.token, query.person)
        return await call.site.store.read(_start, after)

    async def over_a_socket(socket: web.WebSocketResponse, secret: str) -> None:
        async def until_closed() -> None:
            async for _ in socket:
                pass

        signed_in = replace(call, token=await call.access.identify(secret))
        with call.tail.reader(signed_in.token.id):
            relay = partial(_relay, signed_in, query, secret, await admit(signed_in))
            await until_one_ends(
                until_closed(), relay(lambda _, text: unless_stuck(call.request, socket.send_str(text)))
            )

    if web.WebSocketResponse().can_prepare(call.request).ok:
        return await serve(call, admit, over_a_socket)
    secret = bearer(call.request.headers.get("Authorization", ""))
    call = replace(call, token=await call.access.identify(secret))
    cursor = await admit(call)
    response = web.StreamResponse(headers={"Content-Type": EVENTS, "Cache-Control": "no-store"})
    with call.tail.reader(call.token.id):
        await response.prepare(call.request)
        with suppress(ConnectionError, UserError, StoreUnavailable):  # reconnecting gives the reason
            send = partial(write, call.request, response)
            await _relay(call, query, secret, cursor, lambda at, text: send(f"id: {at}\ndata: {text}\n\n"))
    return response


def _start(tx: Tx, after: str | None) -> Cursor:
    if after in (None, "0"):
        return Cursor(0, 0) if after else stream.end(tx)
    found = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", after or "")
    if found and stream.is_possible(tx, cursor := Cursor(int(found[1]), int(found[2]))):
        return cursor
    raise UserError(
        "That is no cursor of this fleet's. Give a frame's `cursor`, 0 for the beginning, or none for now."
    )


async def _relay(call: Call, query: Listening, secret: str, cursor: Cursor, send: Send) -> None:
    token, clock = call.token, call.site.clock
    owner, types = readable(token, query.person), {*(query.types.split(",") if query.types else TYPES)}
    types -= {hidden_from(token)}
    is_wanted = re.compile("|".join(map(translate, query.entities.split(",")))).match
    checked_at, sent_at = clock(), 0.0
    while True:
        if clock() - sent_at >= QUIET_SECONDS:
            await send(cursor, to_json({"type": "cursor", "cursor": str(cursor)}))
            sent_at = clock()
        page = await call.tail.page(cursor)
        if clock() - checked_at > RECHECK_TOKEN_SECONDS:
            token, checked_at = await call.access.identify(secret), clock()
        for row in page:
            cursor, entity = Cursor(row["position"], row["seq"]), row["entity"]
            is_theirs = owner in (None, row["owner"]) and query.conversation in (None, row["conversation"])
            is_asked = row["type"] in types and row["actor"] == entity_actor(entity) and is_wanted(entity)
            if is_theirs and is_asked and token.reaches(entity):
                head = to_json({"type": "event", "cursor": str(cursor), "entity": entity})
                await send(cursor, f'{head[:-1]},"event":{row["body"]}}}')
