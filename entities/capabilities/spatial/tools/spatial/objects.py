"""Shorthands for `ar_world` that put one thing near the avatar. An id that is taken is replaced."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from entities.capabilities.spatial.tools.spatial.acting import change
from entities.capabilities.spatial.world.operations import PushBody
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.things import Thing
from entities.capabilities.spatial.world.values import Color, Coordinate, Id, Json, Label, Vector
from entities.interface import Arguments, Context, Tool, tool

MAX_IMPULSE = 20

Place = Literal["front", "here", "left", "right", "above"]
_OFFSETS = {
    "front": (0.45, 1, 0.8),
    "here": (0, 1, 0.6),
    "left": (-0.9, 1, 0.2),
    "right": (0.9, 1, 0.2),
    "above": (0, 2.05, 0),
}
_TOYS: dict[str, tuple[Json, Json, Json]] = {
    # geometry, material, physics
    "ball": ({"shape": "sphere", "size": 0.22}, {"color": "red"}, {"mass": 0.4, "restitution": 0.55}),
    "bouncy_ball": (
        {"shape": "sphere", "size": 0.12},
        {"color": "green"},
        {"mass": 0.2, "restitution": 0.92},
    ),
    "beach_ball": (
        {"shape": "sphere", "size": 0.45},
        {"color": "white", "pattern": "stripes"},
        {"mass": 0.2, "restitution": 0.7, "damping": 0.8, "gravity": 0.6},
    ),
    "dice": ({"size": 0.14}, {"color": "white", "pattern": "pips"}, {"mass": 0.2, "restitution": 0.35}),
    "marble": (
        {"shape": "sphere", "size": 0.06},
        {"color": "cyan", "roughness": 0.05, "opacity": 0.85},
        {"mass": 0.1, "restitution": 0.45},
    ),
}


def _gentle(impulse: Vector) -> Vector:
    if max(map(abs, impulse)) > MAX_IMPULSE:
        raise ValueError(f"expected each part to be within {MAX_IMPULSE}")
    return impulse


class Named(Arguments):
    object_id: Id


class Placed(Named):
    position: Place = Field("front", description="Beside your avatar.")
    color: Color | None = None


class Solid(Placed):
    shape: Literal["cube", "sphere", "cylinder", "cone", "torus", "plane"]
    size: float = Field(0.15, ge=0.03, le=2, description="Metres.")
    label: Label | None = None
    physics: bool = True


class Toy(Placed):
    toy_type: Literal["ball", "bouncy_ball", "beach_ball", "dice", "marble"]
    impulse: Annotated[Vector, AfterValidator(_gentle)] | None = Field(
        None, description=f"Throws it, in metres a second, each within {MAX_IMPULSE}."
    )


class Words(Placed):
    text: str = Field(min_length=1, max_length=500)
    size: float = Field(1, ge=0.1, le=20)


class Note(Arguments):
    drawing_id: Id
    text: str = Field(min_length=1, max_length=500)
    x: Coordinate
    y: Coordinate
    z: Coordinate
    color: Color = "#ffffff"


def put(scene: Scene, **thing: Any) -> None:
    scene.put("entities", Thing.model_validate(thing).stored())


def _beside(scene: Scene, placed: Placed) -> Json:
    offset = _OFFSETS[placed.position]
    return {"position": [round(a + b, 3) for a, b in zip(scene.avatar["position"], offset, strict=True)]}


def _tint(placed: Placed) -> Json:
    return {"color": placed.color} if placed.color else {}


@tool(Solid, repeatable=True)
async def ar_spawn_object(ctx: Context, solid: Solid) -> Json:
    """Put a simple shape in your world, which people can pick up."""
    height = {"plane": 0.01, "torus": solid.size / 4}.get(solid.shape, solid.size)
    shape = "box" if solid.shape in ("cube", "plane") else solid.shape

    def spawn(scene: Scene) -> None:
        put(
            scene,
            id=solid.object_id,
            label=solid.label,
            transform=_beside(scene, solid),
            geometry={"shape": shape, "size": [solid.size, height, solid.size]},
            material=_tint(solid),
            physics={} if solid.physics else None,
            grabbable=True,
        )

    return await change(ctx, spawn)


@tool(Toy, repeatable=True)
async def ar_spawn_toy(ctx: Context, toy: Toy) -> Json:
    """Drop or throw a toy."""
    geometry, material, physics = _TOYS[toy.toy_type]

    def spawn(scene: Scene) -> None:
        put(
            scene,
            id=toy.object_id,
            transform=_beside(scene, toy),
            geometry=geometry,
            material=material | _tint(toy),
            physics=physics,
            grabbable=True,
        )
        if toy.impulse:
            impulse = [speed * physics["mass"] for speed in toy.impulse]
            PushBody(op="body.impulse", id=toy.object_id, impulse=impulse).change(scene)

    return await change(ctx, spawn)


@tool(Words, repeatable=True)
async def ar_spawn_text(ctx: Context, words: Words) -> Json:
    """Float a few words in the air."""
    text = {"content": words.text, "height": 0.12 * words.size} | _tint(words)
    return await change(
        ctx, lambda scene: put(scene, id=words.object_id, text=text, transform=_beside(scene, words))
    )


@tool(Note, repeatable=True)
async def ar_draw_annotation(ctx: Context, note: Note) -> Json:
    """Pin a note to a point in your world."""
    text = {"content": note.text, "height": 0.08, "color": note.color, "pin": True}
    at = {"position": [note.x, note.y, note.z]}
    return await change(ctx, lambda scene: put(scene, id=note.drawing_id, text=text, transform=at))


@tool(Named, repeatable=True)
async def ar_remove_object(ctx: Context, named: Named) -> Json:
    """Remove any entity, with what is attached to it."""
    return await change(ctx, lambda scene: scene.delete(named.object_id))


@tool(Arguments, repeatable=True)
async def ar_clear_objects(ctx: Context, _: Arguments) -> Json:
    """Remove every entity, panel, joint and program. `ar_world` can undo it."""
    return await change(ctx, Scene.clear)


TOOLS: list[Tool[Any]] = [
    ar_spawn_object,
    ar_spawn_toy,
    ar_spawn_text,
    ar_draw_annotation,
    ar_remove_object,
    ar_clear_objects,
]
