"""An Entity's world, and the socket that a viewer keeps open to it. Only a person's own deeds wake the Entity."""

import asyncio
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from aiohttp import web

from entities.store.database import Tx
from entities.world import edits, libraries, rows
from entities.world.parts import Document
from surfaces.bridge import sockets
from surfaces.bridge.access import Access
from surfaces.bridge.routing import Call, route
from surfaces.bridge.viewing import Viewing, require_world
from surfaces.messages import require_entity

_INSTALLING: WeakKeyDictionary[Access, asyncio.Lock] = WeakKeyDictionary()
"""Each bridge runs one npm at a time."""


@dataclass(frozen=True, slots=True)
class Revision:
    revision: int


@route("GET", "/api/entities/{id}/world", "guest", reply=Document)
async def get_world(call: Call) -> web.Response:
    """The whole world, in the form that PUT takes."""
    entity = call.entity

    def read(tx: Tx) -> str:
        require_entity(tx, entity)
        return rows.dumps(rows.load(tx, entity).document())

    return web.json_response(text=await call.site.store.read(read))


@route("PUT", "/api/entities/{id}/world")
async def put_world(call: Call, body: Document) -> Revision:
    """Replace the world, as one step that the Entity can undo."""
    entity = call.entity

    def write(tx: Tx) -> Revision:
        require_entity(tx, entity)
        return Revision(edits.replace(tx, entity, body).revision)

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
