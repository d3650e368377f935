"""How every tool here changes the world, and learns whether anyone saw it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from entities.capabilities.execution.client import execution
from entities.capabilities.spatial.world import edits, viewers
from entities.capabilities.spatial.world.edits import Applied
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.settings import SpatialSettings
from entities.capabilities.spatial.world.values import Json
from entities.capabilities.spatial.world.views import View
from entities.interface import Context, Refused, Tx, actors
from entities.tools.approval import reason_to_ask
from entities.tools.family import Slot

LOOK_EVERY_SECONDS = 0.1


def view_of(ctx: Context) -> View:
    return View.of(ctx.entity, ctx.origin)


async def commit(ctx: Context, run: Callable[[Tx], Applied]) -> Json:
    """The result waits for a viewer, so it can't share the change's transaction. The call's key stands in."""
    entity, site = ctx.entity.id, ctx.site

    def write(tx: Tx) -> tuple[Applied, bool]:
        actors.fence(tx, ctx.actor, ctx.epoch, site.clock())
        ran: list[Applied] = []

        def first_time() -> Applied:
            ran.append(run(tx))
            return ran[0]

        return edits.once(tx, entity, f"call {ctx.call_key}", None, first_time), bool(
            ran and ran[0].duplicate
        )

    def look(tx: Tx) -> Json:
        return viewers.outcome(tx, view_of(ctx), applied.pulse, site.clock())

    applied, is_duplicate = await site.store.write(write)
    outcome = await site.store.read(look)
    with suppress(TimeoutError):
        async with asyncio.timeout(ctx.entity.section(SpatialSettings).show_seconds):
            while outcome["viewers"] and not outcome["shown"]:
                await asyncio.sleep(LOOK_EVERY_SECONDS)
                outcome = await site.store.read(look)
    repeat = {"duplicate": True} if is_duplicate else {}
    return {"applied": True, "revision": applied.revision, **repeat, **outcome}


async def change(ctx: Context, work: Callable[[Scene], object]) -> Json:
    return await commit(ctx, lambda tx: edits.edit(tx, view_of(ctx), work))


def may_read(ctx: Context, path: str) -> str | None:
    """A gate: a workspace's file enters the world only on the terms of `read_file`."""
    if (reader := next((tool for tool in ctx.tools if tool.name == "read_file"), None)) is None:
        raise Refused("Using a file of the workspace needs the `files` grant.", "grant")
    arguments = reader.parse(raw := {"path": path})
    own = reader.gate(ctx, arguments) if reader.gate else None
    return own or reason_to_ask(ctx, Slot(reader, "files", None), raw, arguments)


async def read(ctx: Context, path: str, max_bytes: int) -> bytes:
    return await execution(ctx).read(path, max_bytes)
