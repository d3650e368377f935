"""One viewer's socket. All that it knows comes from the store, so any bridge can serve any world."""

import asyncio
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal

from aiohttp import WSMsgType, web
from pydantic import Field, TypeAdapter, ValidationError

from entities.api import messages
from entities.api.bodies import storable_json
from entities.api.readers import unless_stuck
from entities.api.routing import Seq
from entities.api.sockets import send_error, until_one_ends
from entities.base.errors import TooMany
from entities.capabilities.spatial.world import captures, reports, rows, viewers
from entities.capabilities.spatial.world.settings import SpatialSettings
from entities.capabilities.spatial.world.values import Data, Id, Json, Vector, WorldModel
from entities.capabilities.spatial.world.viewers import Viewer
from entities.capabilities.spatial.world.views import View
from entities.interface import (
    Conflict,
    StoreUnavailable,
    Tx,
    UserError,
    entity_actor,
    explain,
    granted,
    inbox,
    require_declaration,
)
from entities.interface.routes import Call, speaker

LOOK_EVERY_SECONDS = 0.15
RECHECK_SECONDS = 3.0
FRAMES_PER_SECOND = 20
MAX_FRAME_VALUES = 50_000
MAX_UNANSWERED = 3
"""With this many of a person's messages unanswered, what they do is gathered, to be told in one message."""
MAX_UNTOLD = 100

Remark = Annotated[str, Field(max_length=500)]


class Status(WorldModel):
    type: Literal["status"]
    shown: int = Field(ge=-1, lt=2**62)
    camera: Vector | None = None
    problems: list[Remark] = Field([], max_length=10)


class Moved(reports.Motion):
    type: Literal["motion"]


class Emitted(WorldModel):
    type: Literal["emitted"]
    id: Id
    name: Id
    data: Data = {}


class Failed(WorldModel):
    type: Literal["failed"]
    id: Id
    error: Remark
    pulse: Seq


class Used(WorldModel):
    type: Literal["control"]
    id: Id
    value: float = 0


class Placed(WorldModel):
    type: Literal["moved"]
    id: Id
    position: Vector


class Captured(captures.Reply):
    type: Literal["capture"]
    id: Id


Frame = Status | Moved | Emitted | Failed | Used | Placed | Captured


@cache
def _frames() -> TypeAdapter[Frame]:
    return TypeAdapter(Annotated[Frame, Field(discriminator="type")])


def require_world(tx: Tx, entity: str) -> SpatialSettings:
    declaration = require_declaration(tx, entity)
    settings = declaration.section(SpatialSettings)
    if not settings.enabled:
        raise Conflict(f"{declaration.name} has no world, because `tools.spatial.enabled` is false.")
    if "spatial" not in granted(tx, entity):
        raise Conflict(f"{declaration.name} has no world. An Operator gives it one with the `spatial` grant.")
    return settings


def view_of(tx: Tx, call: Call) -> View:
    return View.of(require_declaration(tx, call.entity), speaker(call.token, None, "main"))


class Viewing:
    def __init__(self, call: Call, socket: web.WebSocketResponse, secret: str) -> None:
        self._call, self._socket, self._secret = call, socket, secret
        self._site, self._id = call.site, uuid.uuid4().hex
        self._settings = SpatialSettings()
        self._untold: deque[str] = deque(maxlen=MAX_UNTOLD)
        self._telling, self._next_id = asyncio.Lock(), uuid.uuid4().hex

    async def run(self) -> None:
        await self._check()
        store, entity, token = self._site.store, self._call.entity, self._call.token
        await store.write(
            viewers.join, entity, self._id, token.person, token.role == "operator", self._site.clock()
        )
        try:
            await until_one_ends(self._send(), self._receive())
        finally:
            with suppress(StoreUnavailable):
                await store.write(viewers.leave, entity, self._id)
            with suppress(StoreUnavailable, UserError):
                await self._check()
                await self._tell(is_leaving=True)

    async def _check(self) -> None:
        """A token or a grant that is revoked closes the socket."""
        self._call = replace(self._call, token=await self._call.access.identify(self._secret))
        self._settings = await self._site.store.read(require_world, self._call.entity)
        self._view = await self._site.store.read(view_of, self._call)
        self._checked_at = self._site.clock()

    def _standing(self, tx: Tx) -> tuple[Viewer | None, list[Viewer]]:
        present = viewers.present(tx, self._call.entity, self._site.clock())
        return next((viewer for viewer in present if viewer.id == self._id), None), present

    async def _send(self) -> None:
        """It ends, and the page starts over, if the viewer was given up on or an older world was restored."""
        last: Json = {"pulse": -1}

        def read(tx: Tx) -> tuple[Json, Json] | None:
            entity, (me, present) = self._call.entity, self._standing(tx)
            if me is None:
                return None
            mark, is_lead = rows.mark(tx, entity), viewers.leads(tx, self._view, me, present)
            head = {
                "pulse": mark.pulse,
                "revision": mark.revision,
                "lead": is_lead,
                "viewers": len(present),
                "untold": len(self._untold),
                "captures": captures.open_to(tx, entity, me, self._site.clock()),
            }
            if mark.pulse == last["pulse"]:
                return head, {}
            has_led = me is present[0] and last.get("lead", False)
            return head, reports.changes_since(tx, self._view, last["pulse"], with_motion=not has_led)

        while (found := await self._site.store.read(read)) and found[0]["pulse"] >= last["pulse"]:
            if found[0] != last:
                last, changes = found
                frame = rows.dumps({"type": "world", **last, **changes})
                await unless_stuck(self._call.request, self._socket.send_str(frame))
            await asyncio.sleep(LOOK_EVERY_SECONDS)
            await self._tell()
            if self._site.clock() - self._checked_at > RECHECK_SECONDS:
                await self._check()
                await self._site.store.write(viewers.vouch, self._call.entity, self._id, self._site.clock())

    async def _receive(self) -> None:
        async for message in self._socket:
            if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                return
            try:
                frame = _frames().validate_json(storable_json(message.data, MAX_FRAME_VALUES))
                if (deed := await self._site.store.write(self._take, frame)) and self._settings.notify:
                    self._untold.append(deed)
                    await self._tell()
            except ValidationError as error:
                await send_error(self._socket, UserError(explain(error)))
            except UserError as error:
                await send_error(self._socket, error)
            await asyncio.sleep(1 / FRAMES_PER_SECOND)

    def _take(self, tx: Tx, frame: Frame) -> str | None:
        entity, now, (me, present) = self._call.entity, self._site.clock(), self._standing(tx)
        view = self._view
        is_lead = me is not None and viewers.leads(tx, view, me, present)
        match frame:
            case Status():
                report: dict[str, Any] = {"camera": frame.camera, "problems": frame.problems}
                viewers.note(tx, entity, self._id, frame.shown, report)
            case Used():
                return reports.use(tx, view, frame.id, frame.value, now)
            case Placed():
                return reports.place(tx, view, frame.id, frame.position, now)
            case Captured() if me:
                reply = captures.Reply(images=frame.images, error=frame.error)
                captures.answer(tx, entity, frame.id, me, reply, now)
            case Moved() if is_lead:
                reports.move(tx, view, frame, own_only=me is not present[0])
            case Failed() if is_lead:
                reports.fail(tx, view, frame.id, frame.error, frame.pulse, now)
            case Emitted() if is_lead:
                reports.record(
                    tx, view, "programs", frame.stored() | {"type": "program.emitted", "at": round(now, 1)}
                )
        return None

    async def _tell(self, *, is_leaving: bool = False) -> None:
        """The deeds are a message from this person, with their rights and under their token's limit."""
        entity, origin = self._call.entity, speaker(self._call.token, None, "main")
        sql = "SELECT COUNT(*) FROM inbox WHERE actor = ? AND owner = ? AND kind = ? AND due_at IS NOT NULL"
        async with self._telling:
            if not self._untold:
                return
            waiting = await self._site.store.read(
                lambda tx: tx.value(sql, entity_actor(entity), origin.owner, inbox.MESSAGE)
            )
            if is_leaving or waiting < MAX_UNANSWERED:
                with suppress(TooMany):
                    self._call.access.count_message(self._call.token)
                    deeds = list(self._untold)
                    body = {"text": f"[In your world] {' '.join(deeds)}"}
                    await messages.accept(self._site, entity, self._next_id, inbox.MESSAGE, body, origin)
                    self._next_id = uuid.uuid4().hex
                    for _ in deeds:
                        self._untold.popleft()
