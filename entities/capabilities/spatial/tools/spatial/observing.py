"""Reading the world, in sizes that suit a model. What a viewer reported is marked as untrusted."""

from collections import Counter

from pydantic import Field

from entities.capabilities.spatial.tools.spatial.acting import view_of
from entities.capabilities.spatial.world import limits, rows, viewers
from entities.capabilities.spatial.world.parts import Joint
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.things import Thing
from entities.capabilities.spatial.world.values import Id, Json, Label, WorldModel
from entities.interface import OPERATOR, Context, Tx, mark_untrusted

GIST_CHARS = 200
EVENTS_AT_ONCE = 50


class Observe(WorldModel):
    ids: list[Id] | None = Field(None, max_length=limits.ENTITIES)
    tag: Label | None = None
    offset: int = Field(0, ge=0)
    limit: int = Field(16, ge=1, le=limits.ENTITIES)
    include_geometry: bool = Field(False, description="Vertices, instances and whole panels.")


class After(WorldModel):
    after: int = Field(0, ge=0, lt=2**62, description="The last `seq` that you have read.")


async def look(ctx: Context) -> tuple[Scene, Json]:
    """The scene, and whether it is being shown."""

    def read(tx: Tx) -> tuple[Scene, Json]:
        return rows.load(tx, view_of(ctx)), viewers.outcome(tx, view_of(ctx), 0, ctx.site.clock())

    return await ctx.site.store.read(read)


def program_gist(program: Json) -> Json:
    error = {"error": mark_untrusted(program["error"])} if "error" in program else {}
    return {"id": program["id"], "status": program["status"], **error}


def _gist(stored: Json, owner: str, reader: str, *, whole: bool) -> Json:
    thing = {"kind": stored["kind"], **Thing.model_validate(stored).brief()}
    if not whole:
        for key in ("vertices", "indices", "instances"):
            if key in thing.get("geometry", {}):
                thing["geometry"][key] = f"{len(thing['geometry'][key])} items"
        if len(content := thing.get("panel", {}).get("content", "")) > GIST_CHARS:
            thing["panel"]["content"] = content[:GIST_CHARS] + "…"
    if owner not in (reader, OPERATOR):
        for key in ("panel", "text"):
            if "content" in thing.get(key, {}):
                thing[key]["content"] = mark_untrusted(thing[key]["content"])
    if owner != reader:
        thing["owner"] = owner or "everyone"
    return thing


async def observe(ctx: Context, asked: Observe) -> Json:
    """Entities as they now are, with their joints. Defaults are left out."""
    scene, outcome = await look(ctx)
    things = scene.all("entities") if asked.ids is None else [scene.get("entities", id) for id in asked.ids]
    things = [thing for thing in things if asked.tag is None or asked.tag in thing["tags"]]
    page = things[asked.offset : (end := asked.offset + asked.limit)]
    ids = {thing["id"] for thing in page}
    return {
        "revision": scene.revision,
        "total": len(things),
        **({"nextOffset": end} if end < len(things) else {}),
        "entities": [
            _gist(
                thing, scene.owners[f"entities/{thing['id']}"], ctx.origin.owner, whole=asked.include_geometry
            )
            for thing in page
        ],
        "joints": [
            Joint.model_validate(it).brief() for it in scene.all("joints") if ids & {it["a"], it["b"]}
        ],
        "programs": [program_gist(program) for program in scene.all("programs")],
        **outcome,
    }


async def events(ctx: Context, asked: After) -> Json:
    """What people and programs did: `control`, `moved`, `program.emitted` and `program.failed`."""
    found = await ctx.site.store.read(rows.events, view_of(ctx), asked.after)
    page = [
        event | {key: mark_untrusted(rows.dumps(event[key])) for key in ("error", "data") if key in event}
        for event in found[:EVENTS_AT_ONCE]
    ]
    return {"events": page, "more": len(found) > len(page)}


async def summary(ctx: Context) -> Json:
    scene, outcome = await look(ctx)
    things = scene.all("entities")
    return {
        "revision": scene.revision,
        "avatar": scene.avatar,
        "environment": scene.environment,
        "paused": scene.parts.get("paused", False),
        "kinds": dict(Counter(thing["kind"] for thing in things)),
        "ids": [thing["id"] for thing in things if "parent" not in thing][:100],
        "joints": len(scene.all("joints")),
        "programs": [program_gist(program) for program in scene.all("programs")],
        **outcome,
    }
