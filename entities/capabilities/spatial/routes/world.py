"""An Entity's world, and the socket that a viewer keeps open to it. Only a person's own deeds wake the Entity."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from aiohttp import web

from entities.api import sockets
from entities.api.access import Access
from entities.api.routing import SOCKET
from entities.api.transfers import allowed_script, page_headers
from entities.capabilities.spatial.routes.viewing import Viewing, require_world, view_of
from entities.capabilities.spatial.world import edits, rows
from entities.capabilities.spatial.world.parts import Document
from entities.interface import Tx
from entities.interface.routes import Call, route
from entities.world import libraries

SANDBOX_POLICY = (
    "sandbox allow-scripts",  # an origin of its own, and so none of the console's storage
    "default-src 'none'",
    "worker-src blob:",
    "base-uri 'none'",
    "frame-ancestors 'self'",
)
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


@route("GET", "/api/entities/{id}/world/stream", "anyone", media=SOCKET)
async def stream_world(call: Call) -> web.StreamResponse:
    """The viewer's WebSocket. Without an Authorization header, the first frame must be `{"token": …}`."""
    return await sockets.serve(
        call,
        lambda call: call.site.store.read(require_world, call.entity),
        lambda socket, secret: Viewing(call, socket, secret).run(),
    )


@route("GET", "/console/sandbox", "anyone")
async def get_sandbox(call: Call) -> web.Response:
    """The frame in which a world's programs run. It can load nothing and reach nothing."""
    script = (Path(__file__).parents[1] / "console" / "sandbox.js").read_text("utf-8")
    headers = page_headers(
        "text/html", (*SANDBOX_POLICY, f"script-src 'unsafe-eval' {allowed_script(script)}")
    )
    return web.Response(body=f"<!doctype html><script>{script}</script>".encode(), headers=headers)
