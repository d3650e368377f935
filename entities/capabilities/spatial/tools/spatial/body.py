"""The avatar: where it stands, where it looks, and what it does and says."""

import math
import random
from typing import Any, Literal

from pydantic import Field

from entities.capabilities.spatial.tools.spatial.acting import change, commit, view_of
from entities.capabilities.spatial.world import edits, viewers
from entities.capabilities.spatial.world.edits import Applied
from entities.capabilities.spatial.world.parts import Avatar, Emotion, Gesture
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.values import Id, Json, Vector
from entities.interface import Arguments, Context, Tool, Tx, tool

USUAL_CAMERA = (0.0, 1.5, 4.5)
STRIDE = 1.2
ROAM = 20.0
_STEPS = {"forward": (0, 1), "away": (0, -1.5), "left": (-1, 0), "right": (1, 0)}


class Move(Arguments):
    target: Id | Vector = Field(
        description="user, away, forward, left, right, random, an entity's id, or [x, y, z]. Left is -x."
    )
    speed: Literal["walk", "fast"] = "walk"


class Perform(Arguments):
    gesture: Gesture = Field(description="`point` points at what you look at.")


class Feel(Arguments):
    emotion: Emotion
    intensity: float = Field(0.6, ge=0, le=1)


class Look(Arguments):
    target: Id = Field(description="user, away, or an entity's id.")


class Speak(Arguments):
    text: str = Field(min_length=1, max_length=1000)


def _become(scene: Scene, **changed: object) -> None:
    scene.parts["avatar"] = Avatar.model_validate(scene.avatar | changed).stored()


def _short_of(start: complex, end: complex, gap: float) -> complex:
    return start if abs(end - start) <= gap else end - (end - start) / abs(end - start) * gap


def _destination(scene: Scene, target: str | Vector, camera: Vector) -> complex:
    """The floor as a plane of x + zj."""
    here = complex(*scene.avatar["position"][::2])
    if not isinstance(target, str):
        return complex(*target[::2])
    if target in _STEPS:
        return here + STRIDE * complex(*_STEPS[target])
    if target == "random":
        angle = random.uniform(0, math.tau)
        return random.uniform(0.5, 2) * complex(math.cos(angle), math.sin(angle))
    if target == "user":
        return _short_of(here, complex(*camera[::2]), 2.6)
    return _short_of(here, complex(*scene.whereabouts(scene.get("entities", target))[::2]), 0.9)


@tool(Move, repeatable=True)
async def ar_move_to(ctx: Context, move: Move) -> Json:
    """Walk your avatar somewhere in your world."""

    def run(tx: Tx) -> Applied:
        present = viewers.present(tx, ctx.entity.id, ctx.site.clock())
        present.sort(key=lambda viewer: viewer.person != ctx.origin.person)
        camera = next((it.report["camera"] for it in present if it.report.get("camera")), list(USUAL_CAMERA))

        def walk(scene: Scene) -> None:
            end = _destination(scene, move.target, camera)
            x, z = (round(min(max(number, -ROAM), ROAM), 2) for number in (end.real, end.imag))
            _become(scene, position=[x, 0, z], speed=move.speed)

        return edits.edit(tx, view_of(ctx), walk)

    return await commit(ctx, run)


@tool(Perform, repeatable=True)
async def ar_gesture(ctx: Context, perform: Perform) -> Json:
    """Make a gesture, once any walk and earlier gesture have ended."""
    return await change(ctx, lambda scene: scene.cues.append({"type": "gesture", "gesture": perform.gesture}))


@tool(Feel, repeatable=True)
async def ar_emote(ctx: Context, feel: Feel) -> Json:
    """Show a feeling in your face and bearing, until you show another."""
    return await change(ctx, lambda scene: _become(scene, **dict(feel)))


@tool(Look, repeatable=True)
async def ar_look_at(ctx: Context, look: Look) -> Json:
    """Turn to look at something, and keep following it."""

    def turn(scene: Scene) -> None:
        if look.target not in ("user", "away"):
            scene.get("entities", look.target)
        _become(scene, look=look.target)

    return await change(ctx, turn)


@tool(Speak, repeatable=True)
async def ar_speak(ctx: Context, speak: Speak) -> Json:
    """Say something to this person in a speech bubble in your world. It is not sent to any chat."""
    cue = {"type": "speak", "text": ctx.redactor(speak.text)}
    return await change(ctx, lambda scene: scene.cues.append(cue))


@tool(Arguments, repeatable=True)
async def ar_go_idle(ctx: Context, _: Arguments) -> Json:
    """Stop gesturing and speaking, and stand calmly."""

    def rest(scene: Scene) -> None:
        scene.parts["avatar"] = Avatar(position=scene.avatar["position"]).stored()
        scene.cues.append({"type": "idle"})

    return await change(ctx, rest)


TOOLS: list[Tool[Any]] = [ar_move_to, ar_gesture, ar_emote, ar_look_at, ar_speak, ar_go_idle]
