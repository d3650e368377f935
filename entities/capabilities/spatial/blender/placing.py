"""A project's place in the world: one asset, whose url names the revision that viewers load."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from entities.capabilities.spatial.blender import projects
from entities.capabilities.spatial.blender.revision_files import GLB
from entities.capabilities.spatial.world import edits, rows, viewers
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.settings import SpatialSettings
from entities.capabilities.spatial.world.views import EVERYONE, View
from entities.interface import Context, Tx

_APART_METRES = 1.5
_LOOK_SECONDS = 0.1


def url(entity: str, project: str, number: int, name: str = GLB) -> str:
    return f"/api/entities/{entity}/blender/{project}/{number}/{name}"


def show(tx: Tx, ctx: Context, project: str, number: int, position: list[float] | None) -> None:
    """A model that is there keeps its place, physics and whatever else was done to it."""
    entity, id = ctx.entity.id, _id(project)
    rows.lock(tx, entity)
    scene = rows.load(tx, view := View.of(ctx.entity, ctx.origin))
    view = replace(view, shares=view.shares or scene.owners.get(f"entities/{id}") == EVERYONE)
    fields: dict[str, Any] = {"asset": {"url": url(entity, project, number)}}
    if position:
        fields["transform"] = {"position": position}
    if scene.find("entities", id):
        edits.apply(tx, view, [{"op": "entity.patch", "id": id, "patch": fields}])
    else:
        name = projects.load(tx, entity, project).name
        new = {"id": id, "name": name, "tags": ["blender"], "transform": {"position": _free_place(scene)}}
        edits.apply(tx, view, [{"op": "entity.create", "entity": new | fields}])
    projects.note_shown(tx, entity, project, number)


def remove(tx: Tx, ctx: Context, project: str) -> None:
    rows.lock(tx, ctx.entity.id)
    if is_seen(tx, view := View(ctx.entity.id, ctx.origin.owner, sees_all=True), project):
        edits.apply(tx, view, [{"op": "entity.delete", "id": _id(project)}])


def is_seen(tx: Tx, view: View, project: str) -> bool:
    sql = "SELECT owner FROM world_parts WHERE entity = ? AND name = ?"
    return any(map(view.sees, tx.column(sql, view.entity, f"entities/{_id(project)}")))


async def once_drawn(ctx: Context, project: str) -> dict[str, Any] | None:
    """Where it stands, after an open viewer has had time to draw it. None if it is not in the world."""
    found = await ctx.site.store.read(_describe, ctx, project)
    with suppress(TimeoutError):
        async with asyncio.timeout(ctx.entity.section(SpatialSettings).show_seconds):
            while found and found["viewers"] and not found["shown"]:
                await asyncio.sleep(_LOOK_SECONDS)
                found = await ctx.site.store.read(_describe, ctx, project)
    return found


def _describe(tx: Tx, ctx: Context, project: str) -> dict[str, Any] | None:
    entity, id = ctx.entity.id, _id(project)
    thing = rows.load(tx, view := View.of(ctx.entity, ctx.origin)).find("entities", id)
    if not thing or "asset" not in thing:
        return None
    edited = tx.value(
        "SELECT edited FROM world_parts WHERE entity = ? AND name = ?", entity, f"entities/{id}"
    )
    seen = viewers.outcome(tx, view, edited, ctx.site.clock())
    return {"id": id, "url": thing["asset"]["url"], "position": thing["transform"]["position"], **seen}


def _id(project: str) -> str:
    return f"blender-{project}"


def _free_place(scene: Scene) -> list[float]:
    """On the floor, in a row to either side of where the avatar starts."""
    taken = [thing["transform"]["position"] for thing in scene.all("entities")]
    places = ([side * step * _APART_METRES, 0.0, 0.0] for step in count(1) for side in (1, -1))
    return next(place for place in places if place not in taken)
