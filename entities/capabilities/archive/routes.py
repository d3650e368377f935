"""Export and import. An archive is streamed through a file in the home, so the limit on bodies does not apply."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from pydantic import Field

from entities.api.transfers import CHUNK_BYTES, SILENCE_SECONDS, send_zip
from entities.capabilities.archive.format import Summary, check_size
from entities.capabilities.archive.mover import Mover
from entities.interface import Services, Unreachable, UserError, actors, require_entity
from entities.interface.routes import Call, Shape, route
from entities.runtime.entity import Entity
from entities.services.scratch import scratch


class Importing(Shape):
    replace: bool = Field(False, description="Erase the Entity that has this id, with its history and files.")


@asynccontextmanager
async def _mover(site: Services, archive: Path) -> AsyncIterator[Mover]:
    name = f"mover/{archive.parent.name}"
    try:
        yield site.fleet.actor(name, Mover)
    finally:
        with suppress(Unreachable):
            await site.fleet.peek(name, Mover).dismiss()


@route("GET", "/api/entities/{id}/export")
async def export_entity(call: Call) -> web.StreamResponse:
    """The Entity's archive, as application/zip. This neither wakes nor stops it."""
    await call.site.store.read(require_entity, call.entity)
    with scratch(call.site.home) as folder:
        async with _mover(call.site, path := folder / "archive") as mover:
            await mover.export(call.entity, path, call.token.person)
        return await send_zip(call.request, path, f"{call.entity}.populace.zip")


@route("POST", "/api/import", status=201, takes_bytes=True)
async def import_entity(call: Call, query: Importing) -> Summary:
    """The body is an archive, as application/zip. All of it is imported, or nothing."""
    with scratch(call.site.home) as folder:
        await _receive(call.request, path := folder / "archive")
        async with _mover(call.site, path) as mover:
            summary = await mover.restore(path, query.replace, call.token.person)
    for actor in actors.of_entity(summary.id):
        with suppress(Unreachable):
            await call.site.fleet.peek(actor, Entity).stop()  # it is stale, and can't write any more
        call.site.fleet.nudge(actor)
    return summary


async def _receive(request: web.Request, path: Path) -> None:
    check_size(0, request.content_length or 0)
    try:
        with path.open("wb") as file:
            while chunk := await asyncio.wait_for(request.content.read(CHUNK_BYTES), SILENCE_SECONDS):
                check_size(0, file.tell() + len(chunk))
                await asyncio.to_thread(file.write, chunk)
    except OSError as error:
        raise UserError(f"The archive could not be received: {error.strerror or 'it broke off'}.") from None
