"""Checking the result: a summary of the world, and pictures of it."""

import asyncio
from dataclasses import replace
from hashlib import sha256

from pydantic import Field

from entities.capabilities.spatial.tools.spatial import observing
from entities.capabilities.spatial.tools.spatial.acting import LOOK_EVERY_SECONDS, view_of
from entities.capabilities.spatial.world import captures, rows, viewers
from entities.capabilities.spatial.world.captures import Options, Reply
from entities.capabilities.spatial.world.settings import SpatialSettings
from entities.capabilities.spatial.world.values import Json
from entities.interface import Arguments, Context, Image, Result, ToolError, Tx, mark_untrusted, tool

NO_VIEWER = (
    "No viewer is open that could take a picture. The person who asked, or an Operator, must have the "
    "console's World tab in view. `ar_world` can observe without one."
)


class Capture(Arguments):
    prompt: str = Field("", max_length=300, description="Tells the person why you ask.")
    options: Options = Options()


@tool(Arguments, repeatable=True)
async def ar_inspect_surface(ctx: Context, _: Arguments) -> Json:
    """Sum up your world: your avatar, what is there, how its programs fare, and whether anyone is viewing."""
    return await observing.summary(ctx)


@tool(Capture, repeatable=True)
async def ar_request_capture(ctx: Context, capture: Capture) -> Result:
    """Ask the person for pictures of your world, as their viewer draws it, and wait for their answer."""
    entity, view, site = ctx.entity.id, view_of(ctx), ctx.site
    id = sha256(ctx.call_key.encode()).hexdigest()[:24]
    seconds = ctx.entity.section(SpatialSettings).consent_seconds

    def require_viewer(tx: Tx) -> None:
        if not any(
            captures.may_answer(tx, entity, it, view.owner, view.sees_all)
            for it in viewers.present(tx, entity, site.clock())
        ):
            raise ToolError(NO_VIEWER)

    def ask(tx: Tx) -> int:
        scene = rows.load(tx, view)
        if capture.options.target not in (None, "avatar"):
            scene.get("entities", capture.options.target or "")
        require_viewer(tx)
        request = {"prompt": capture.prompt, **capture.options.stored()}
        captures.ask(tx, view, id, request, site.clock(), seconds)
        return scene.revision

    def answered(tx: Tx) -> Reply | None:
        if (reply := captures.reply_to(tx, entity, id)) is None:
            require_viewer(tx)
        return reply

    revision, deadline = await site.store.write(ask), site.clock() + seconds
    try:
        while (reply := await site.store.read(answered)) is None:
            if site.clock() > deadline:
                raise ToolError(f"Nobody answered within {seconds:g} s, so there is no picture.")
            await asyncio.sleep(2 * LOOK_EVERY_SECONDS)
    finally:
        await site.store.write(captures.close, entity, id)
    if reply.error:
        raise ToolError(f"The viewer could not take the picture:\n{mark_untrusted(reply.error)}")
    if not reply.images:
        raise ToolError("The person declined. Don't ask again unless they invite it.")
    told: dict[str, object] = {"revision": revision, "images": len(reply.images)}
    told |= {"views": capture.options.views} if capture.options.views else {}
    return Result(told, images=tuple(Image("image/jpeg", data) for data in reply.images))


TOOLS = [replace(each, harmless=lambda _: True) for each in (ar_inspect_surface, ar_request_capture)]
