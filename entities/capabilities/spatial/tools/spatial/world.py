"""`ar_world` and `ar_environment`."""

import asyncio
from codecs import BOM_UTF8
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from entities.base import attachments
from entities.capabilities.spatial.tools.spatial import observing, schemas
from entities.capabilities.spatial.tools.spatial.acting import change, commit, may_read, read, view_of
from entities.capabilities.spatial.tools.spatial.commands import Command, Nothing, commands_tool, reader
from entities.capabilities.spatial.world import edits, limits, rows
from entities.capabilities.spatial.world.operations import Operations
from entities.capabilities.spatial.world.parts import Document, Environment, Preset, Program
from entities.capabilities.spatial.world.scene import COLLECTIONS, Scene
from entities.capabilities.spatial.world.values import Id, Json, WorldModel
from entities.capabilities.spatial.world.views import EVERYONE
from entities.interface import Arguments, Context, Result, Tool, ToolError, explain, mark_untrusted, tool

INLINE_CHARS = 8000
SPACE = (
    "Metres and radians. Y is up, the floor is y = 0, and people first look from +z, with +x on their right. "
    "The avatar is 1.6 m tall. A vector is [x, y, z], and a color is #rrggbb or a common name."
)
PROGRAM_API = {
    "tick(dt, time)": "Define it to be called up to 30 times a second. Both are in seconds",
    "onEvent(event)": 'Define it to get `{type: "control", id, value}` and `{type: "moved", id, position}`',
    "params, state": "Its settings, and an object that is saved as it runs",
    "world.get(id)": "The entity's `transform`, `material`, `visible`, `control` and `text`",
    "world.patch(id, patch)": "Changes `transform`, `material`, `visible` or `text.content`. Colors are #rrggbb",
    "world.impulse(id, impulse, torque?)": "Pushes a dynamic body",
    "world.motor(jointId, velocity, strength?)": "Drives a joint that holds one of its entities",
    "world.emit(name, data?)": "Leaves an event for `events`, one a second at most",
}


class Apply(WorldModel):
    operations: Operations
    request_id: str | None = Field(None, max_length=200, description="The same id again applies nothing.")
    base_revision: int | None = Field(None, description="Refuse if the world has been edited since.")

    shared: bool = Field(
        False, description="Everyone may see what this makes. Otherwise it is for this person."
    )


class Share(WorldModel):
    ids: list[Id] = Field(
        min_length=1, max_length=limits.ENTITIES, description="Of entities, joints and programs."
    )


class Programming(WorldModel):
    command: Literal["install", "inspect", "pause", "resume", "remove"]
    program: Program | None = Field(None, description="For install. It replaces the one with its id.")
    id: Id | None = Field(None, description="For the others.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if getattr(self, needed := "program" if self.command == "install" else "id") is None:
            raise ValueError(f"{self.command} needs `{needed}`")
        return self


class Import(WorldModel):
    world: Json | None = Field(None, description="As `export` gave it.")
    path: str | None = Field(None, description="Or such a file in your workspace.")

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.world is None) == (self.path is None):
            raise ValueError("give world or path")
        return self


class Mood(Arguments):
    preset: Preset


async def capabilities(ctx: Context, _: Nothing) -> str:
    """Every command's payload, the programs' interface and the limits."""
    program = [f"{name}: {about}." for name, about in PROGRAM_API.items()]
    stated = "; ".join(f"{most} {what}" for what, most in limits.STATED.items())
    return "\n".join([SPACE, schemas.outline(WORLD), "In a program:", *program, f"At most: {stated}."])


async def apply(ctx: Context, asked: Apply) -> Json:
    """Checks all the operations, and then commits all of them as one revision."""
    return await commit(
        ctx,
        lambda tx: edits.apply(
            tx,
            replace(view_of(ctx), shares=True) if asked.shared else view_of(ctx),
            asked.operations,
            request_id=asked.request_id,
            base_revision=asked.base_revision,
        ),
    )


async def share(ctx: Context, asked: Share) -> Json:
    """Lets everyone see what was made for this person. Only when they ask."""

    def work(scene: Scene) -> None:
        for id in asked.ids:
            names = [
                name
                for each in COLLECTIONS
                if scene.owners.get(name := f"{each}/{id}") in (ctx.origin.owner, EVERYONE)
            ]
            if not names:
                raise ToolError(f"This person has nothing with the id {id!r}.")
            scene.owners |= dict.fromkeys(names, EVERYONE)

    return await change(ctx, work)


async def program(ctx: Context, asked: Programming) -> Json:
    """JavaScript that keeps running in the viewer, with no model calls."""
    id = asked.id or ""
    if asked.command == "inspect":
        scene, outcome = await observing.look(ctx)
        found = scene.get("programs", id)
        state = {"state": mark_untrusted(rows.dumps(found["state"]))}
        return found | state | observing.program_gist(found) | outcome

    def work(scene: Scene) -> None:
        if asked.command == "install" and asked.program:
            scene.put("programs", asked.program.stored())
        elif asked.command == "remove":
            scene.remove("programs", id)
        else:
            kept = {key: value for key, value in scene.get("programs", id).items() if key != "error"}
            scene.put("programs", kept | {"status": "paused" if asked.command == "pause" else "running"})

    return await change(ctx, work)


async def pause(ctx: Context, _: Nothing) -> Json:
    """Stops physics and programs. Edits still show."""
    return await change(ctx, lambda scene: scene.parts.update(paused=True))


async def resume(ctx: Context, _: Nothing) -> Json:
    """Starts them again."""
    return await change(ctx, lambda scene: scene.parts.update(paused=False))


async def undo(ctx: Context, _: Nothing) -> Json:
    """Takes back the last edit that a tool or an import made for this person."""
    return await commit(ctx, lambda tx: edits.retrace(tx, view_of(ctx), back=True))


async def redo(ctx: Context, _: Nothing) -> Json:
    """Makes it again."""
    return await commit(ctx, lambda tx: edits.retrace(tx, view_of(ctx), back=False))


async def export(ctx: Context, _: Nothing) -> Result:
    """Sends the person world.json, and gives you its content if that is short."""
    scene = await ctx.site.store.read(rows.load, view_of(ctx))
    world: Json = {"entities": []} | Document.model_validate(scene.document()).brief()
    text = ctx.redactor(rows.dumps(world))
    file = await asyncio.to_thread(
        attachments.keep, ctx.folder, ctx.origin.person, "world.json", text.encode()
    )
    inline = {"world": world} if len(text) <= INLINE_CHARS else {}
    return Result({"sent": file.name, "bytes": file.size, **inline}, files=(file,))


async def import_(ctx: Context, asked: Import) -> Json:
    """Replaces the world with an exported one."""
    try:
        if asked.path is None:
            document = Document.model_validate(asked.world)
        else:
            data = await read(ctx, asked.path, limits.WORLD_BYTES)
            document = Document.model_validate_json(data.removeprefix(BOM_UTF8))
    except ValidationError as error:
        raise ToolError(f"That is not an exported world: {explain(error)}") from None
    return await commit(ctx, lambda tx: edits.replace(tx, view_of(ctx), document))


async def environment_capabilities(ctx: Context, _: Nothing) -> str:
    """Every command's payload."""
    return schemas.outline(ENVIRONMENT)


async def inspect(ctx: Context, _: Nothing) -> Json:
    """The preset, and what differs from it."""
    scene, outcome = await observing.look(ctx)
    return {"revision": scene.revision, "environment": scene.environment, **outcome}


async def configure(ctx: Context, asked: Environment) -> Json:
    """Changes the keys that are given. Null goes back to the preset's."""

    def work(scene: Scene) -> None:
        wanted = scene.environment | asked.model_dump(exclude_unset=True)
        scene.parts["environment"] = Environment.model_validate(wanted).stored()

    return await change(ctx, work)


async def clear(ctx: Context, _: Nothing) -> Json:
    """Goes back to the default preset."""
    return await change(ctx, lambda scene: scene.parts.pop("environment", None))


@tool(Mood, repeatable=True)
async def ar_set_environment(ctx: Context, mood: Mood) -> Json:
    """Set the sky, ground and lighting to a preset."""
    preset = Environment(preset=mood.preset).stored()
    return await change(ctx, lambda scene: scene.parts.update(environment=preset))


WORLD = {
    "capabilities": reader(Nothing, capabilities),
    "observe": reader(observing.Observe, observing.observe),
    "apply": Command(Apply, apply),
    "share": Command(Share, share),
    "events": reader(observing.After, observing.events),
    "program": Command(Programming, program, lambda asked: asked.command == "inspect"),
    "pause": Command(Nothing, pause),
    "resume": Command(Nothing, resume),
    "undo": Command(Nothing, undo),
    "redo": Command(Nothing, redo),
    "export": reader(Nothing, export),
    "import": Command(Import, import_, gate=lambda ctx, asked: asked.path and may_read(ctx, asked.path)),
}
ENVIRONMENT = {
    "capabilities": reader(Nothing, environment_capabilities),
    "inspect": reader(Nothing, inspect),
    "configure": Command(Environment, configure),
    "clear": Command(Nothing, clear),
}
COMMANDS = {"ar_world": WORLD, "ar_environment": ENVIRONMENT}
TOOLS: list[Tool[Any]] = [
    commands_tool(
        "ar_world",
        "Build in your 3D world: shapes, lights, controls, physics, joints and programs. "
        "Call `capabilities` first, for the payloads. Put a whole creation in one `apply`.",
        WORLD,
    ),
    commands_tool(
        "ar_environment", "Fine-tune your world's sky, ground, light, fog and exposure.", ENVIRONMENT
    ),
    ar_set_environment,
]
