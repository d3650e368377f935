"""Reading an Entity's log, and following it over a WebSocket. Neither wakes it."""

from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Literal

from aiohttp import WSMsgType, web
from pydantic import Field, ValidationError

from entities.api.access import hidden_from, readable
from entities.api.bodies import storable_json
from entities.api.feeds import Delta, Reset, Status, read_page
from entities.api.readers import unless_stuck, write
from entities.api.routing import SOCKET, Call, Name, Seq, Shape, route
from entities.api.sockets import MAX_SIGN_IN_BYTES, SignIn, send_error, serve, until_one_ends
from entities.base.errors import UserError, explain
from entities.base.events import AnyEvent, to_json
from entities.store import log
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.store.declarations import no_such_entity
from surfaces.bridge.routes.messages import NewMessage, frame_json, submit

RECHECK_TOKEN_SECONDS = 1.0


class Filter(Shape):
    after: Seq = 0
    conversation: Name | None = None
    person: Name | None = Field(None, description="Default: everyone for an Operator, else the caller.")


class Listing(Filter):
    limit: int = Field(200, ge=1, description="At most 10,000 are returned.")
    newest: bool = Field(False, description="The last `limit` events rather than the first.")


@dataclass(frozen=True, slots=True)
class Events:
    events: list[AnyEvent]


@dataclass(frozen=True, slots=True)
class Accepted:
    """The message in the client's last frame is stored."""

    id: str
    type: Literal["accepted"] = "accepted"


def _last_seq(tx: Tx, entity: str) -> int:
    """A deleted Entity keeps its log until it is purged."""
    if tx.value("SELECT 1 FROM entities WHERE id = ?", entity) is None:
        raise no_such_entity(entity)
    return log.last_seq(tx, entity_actor(entity))


@route("GET", "/api/entities/{id}/events", "guest", reply=Events)
async def list_events(call: Call, query: Listing) -> web.StreamResponse:
    """Stored events, in order."""
    entity, owner = call.entity, readable(call.token, query.person)

    def read(tx: Tx) -> list[log.Entry]:
        _last_seq(tx, entity)
        return log.read(
            *(tx, entity_actor(entity)),
            after=query.after,
            limit=min(query.limit, 10_000),
            owner=owner,
            conversation=query.conversation,
            newest=query.newest,
            without=hidden_from(call.token),
            bodies=False,
        )

    left = {entry.seq for entry in await call.site.store.read(read)}
    after, comma = min(left, default=0) - 1, ""
    response = web.StreamResponse(headers={"Content-Type": "application/json; charset=utf-8"})
    await response.prepare(call.request)
    with suppress(ConnectionError):
        await write(call.request, response, '{"events":[')
        while left and (
            page := await read_page(call.site, entity_actor(entity), after, owner, query.conversation)
        ):
            if bodies := ",".join(entry.body for entry in page if entry.seq in left):
                await write(call.request, response, comma + bodies)
                comma = ","
            left -= {entry.seq for entry in page}
            after = page[-1].seq
        await write(call.request, response, "]}")
    return response


@route(
    "GET",
    "/api/entities/{id}/stream",
    "anyone",
    reply=AnyEvent | Delta | Reset | Status | Accepted,
    media=SOCKET,
)
async def stream_events(call: Call, query: Filter) -> web.StreamResponse:
    """A WebSocket with the events after `after`, then new ones and live text.

    Without an Authorization header, the first frame must be `{"token": …}`. Other frames are messages.
    """

    async def admit(call: Call) -> None:
        readable(call.token, query.person)
        await call.site.store.read(_last_seq, call.entity)

    return await serve(call, admit, lambda socket, secret: _Session(call, socket, query, secret).run())


class _Session:
    def __init__(self, call: Call, socket: web.WebSocketResponse, query: Filter, secret: str) -> None:
        self._call, self._socket, self._query, self._secret = call, socket, query, secret
        self._checked_at = 0.0

    async def run(self) -> None:
        await self._check_token()
        seq = await self._call.site.store.read(_last_seq, self._call.entity)
        await until_one_ends(self._send(seq), self._receive())

    async def _check_token(self) -> None:
        self._call = replace(self._call, token=await self._call.access.identify(self._secret))
        self._checked_at = self._call.site.clock()

    async def _send(self, seq: int) -> None:
        call, query = self._call, self._query
        owner = readable(call.token, query.person)
        feed = call.feeds.follow(entity_actor(call.entity), query.after, seq, owner, query.conversation)
        async with aclosing(feed):
            async for frame in feed:
                if call.site.clock() - self._checked_at > RECHECK_TOKEN_SECONDS:
                    await self._check_token()
                if frame and frame.type != hidden_from(call.token):
                    await unless_stuck(call.request, self._socket.send_str(frame_json(frame)))

    async def _receive(self) -> None:
        defaults = self._query.model_dump(include={"conversation", "person"}, exclude_none=True)
        async for frame in self._socket:
            if frame.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                return
            await self._check_token()
            with suppress(ValidationError):
                SignIn.model_validate_json(frame.data[:MAX_SIGN_IN_BYTES])
                continue  # a client may send both the header and the frame
            try:
                message = NewMessage.model_validate_json(storable_json(frame.data))
                message = NewMessage.model_validate(defaults | message.model_dump(exclude_unset=True))
                ticket = await submit(self._call, self._call.entity, message)
                await self._socket.send_str(to_json({"type": "accepted", "id": ticket.outcome.id}))
            except ValidationError as error:
                await send_error(self._socket, UserError(explain(error)))
            except UserError as error:
                await send_error(self._socket, error)
