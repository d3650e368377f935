"""An Entity's world, and the socket that a viewer keeps open to it. Only a person's own deeds wake the Entity."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from aiohttp import WSCloseCode, web

from entities.errors import UserError
from entities.store.database import StoreUnavailable, Tx
from entities.world import edits, libraries, rows
from entities.world.parts import Document
from surfaces.bridge.access import Access, bearer
from surfaces.bridge.routing import MAX_BODY_BYTES, Call, route
from surfaces.bridge.viewing import Viewing, require_world, send_error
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
    socket = web.WebSocketResponse(heartbeat=30, max_msg_size=MAX_BODY_BYTES)
    secret = bearer(call.request.headers.get("Authorization", ""))
    if secret or not socket.can_prepare(call.request).ok:
        call = replace(call, token=await call.access.identify(secret))
        await call.site.store.read(require_world, call.entity)
    await socket.prepare(call.request)
    with suppress(ConnectionError):
        try:
            await Viewing(call, socket, secret).run()
        except UserError as error:
            await send_error(socket, error, is_final=True)
            await socket.close(code=WSCloseCode.POLICY_VIOLATION)
        except StoreUnavailable:
            await socket.close(code=WSCloseCode.TRY_AGAIN_LATER)
    return socket


ROUTES = [get_world, put_world, install_libraries, stream_world]
