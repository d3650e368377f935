"""An Entity's world, and the socket that a viewer keeps open to it. Only a person's own deeds wake the Entity."""

import asyncio
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from aiohttp import web

from entities.store.database import Tx
from entities.world import edits, libraries, rows
from entities.world.parts import Document
from surfaces.bridge import sockets
from surfaces.bridge.access import Access
from surfaces.bridge.routing import Call, route
from surfaces.bridge.viewing import Viewing, require_world, view_of

MAX_VALUES = 500_000
"""Meshes are lists of numbers."""
_INSTALLING: WeakKeyDictionary[Access, asyncio.Lock] = WeakKeyDictionary()
"""Each bridge runs one npm at a time."""


@dataclass(frozen=True, slots=True)
class Revision:
    revision: int


@route("GET", "/api/entities/{id}/world", "guest", reply=Document)
async def get_world(call: Call) -> web.Response:
    """What is shared and what is the caller's own, or for an Operator everything, in the form that PUT takes."""

    def read(tx: Tx) -> str:
        return rows.dumps(rows.load(tx, view_of(tx, call)).document())

    return web.json_response(text=await call.site.store.read(read))


@route("PUT", "/api/entities/{id}/world", max_values=MAX_VALUES)
async def put_world(call: Call, body: Document) -> Revision:
    """Replace the world, as one step that the Entity can undo. What is new or changed in it is shared."""

    def write(tx: Tx) -> Revision:
        return Revision(edits.replace(tx, replace(view_of(tx, call), shares=True), body).revision)

    return await call.site.store.write(write)


@route("POST", "/api/entities/{id}/world/libraries", "guest")
async def install_libraries(call: Call) -> dict[str, str]:
    """Return once three.js and Rapier are installed. 409 if they can't be, or the Entity has no world."""
    await call.site.store.read(require_world, call.entity)
    async with _INSTALLING.setdefault(call.access, asyncio.Lock()):
        await asyncio.to_thread(libraries.install, call.site.home, call.site.environ)
    return {name: pin["version"] for name, pin in libraries.PINS.items()}


@route("GET", "/api/entities/{id}/world/stream", "anyone")
async def stream_world(call: Call) -> web.StreamResponse:
    """The viewer's WebSocket. Without an Authorization header, the first frame must be `{"token": …}`."""
    return await sockets.serve(
        call,
        lambda call: call.site.store.read(require_world, call.entity),
        lambda socket, secret: Viewing(call, socket, secret).run(),
    )


ROUTES = [get_world, put_world, install_libraries, stream_world]
