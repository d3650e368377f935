"""What viewers tell the store: what people did, and what the lead's physics and programs did."""

import json
from typing import Any

from pydantic import Field

from entities.capabilities.spatial.world import edits, limits, rows
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.things import Material, Text, Transform
from entities.capabilities.spatial.world.values import Data, Id, Json, Vector, WorldModel
from entities.capabilities.spatial.world.views import View
from entities.interface import Tx, UserError

MOVING = ("transform", "material", "visible", "text", "state")
"""The keys of a part that change with no edit."""


class Pose(WorldModel):
    transform: Transform | None = None
    material: Material | None = None
    visible: bool | None = None
    text: Text | None = None


class Motion(WorldModel):
    pulse: int = Field(ge=0, lt=2**62, description="The last that the viewer had. A later edit wins.")
    entities: dict[Id, Pose] = Field({}, max_length=limits.ENTITIES)
    programs: dict[Id, Data] = Field({}, max_length=limits.PROGRAMS)


def move(tx: Tx, view: View, motion: Motion, *, own_only: bool = False) -> None:
    """Only what physics or a program can change is taken. It makes no revision."""
    rows.lock(tx, entity := view.entity)
    programs = tx.all(
        "SELECT body, owner FROM world_parts WHERE entity = ? AND name LIKE ?", entity, "programs/%"
    )
    driven = {(row["owner"], id) for row in programs for id in json.loads(row["body"])["entityIds"]}
    changes = {f"entities/{id}": pose.stored() for id, pose in motion.entities.items()}
    changes |= {f"programs/{id}": {"state": state} for id, state in motion.programs.items()}
    if not changes:
        return
    marks = ", ".join("?" * len(changes))
    found = tx.all(
        f"SELECT name, body, owner FROM world_parts WHERE entity = ? AND edited <= ? AND name IN ({marks})",
        *(entity, motion.pulse, *changes),
    )
    pulse, moved = rows.advance(tx, entity).pulse, []
    for row in found:
        if not view.sees(row["owner"]) or (own_only and row["owner"] != view.owner):
            continue
        part = json.loads(row["body"])
        is_dynamic = part.get("physics", {}).get("mode") == "dynamic"
        keys = (
            MOVING
            if "source" in part or (row["owner"], part["id"]) in driven
            else ("transform",)
            if is_dynamic
            else ()
        )
        change = {key: value for key, value in changes[row["name"]].items() if key in keys and key in part}
        moved.append((rows.dumps(part | change), pulse, entity, row["name"]))
    tx.many("UPDATE world_parts SET body = ?, pulse = ? WHERE entity = ? AND name = ?", moved)


def fail(tx: Tx, view: View, id: str, error: str, pulse: int, now: float) -> None:
    """A program stays stopped, for every viewer, until it is installed again or resumed."""
    rows.lock(tx, entity := view.entity)
    sql = "SELECT 1 FROM world_parts WHERE entity = ? AND name = ? AND edited <= ?"
    if not tx.value(sql, entity, f"programs/{id}", pulse):
        return

    def stop(scene: Scene) -> None:
        scene.put("programs", scene.get("programs", id) | {"status": "failed", "error": error})

    edits.edit(tx, view, stop, undoable=False)
    record(tx, view, "programs", {"type": "program.failed", "at": round(now, 1), "id": id, "error": error})


def record(tx: Tx, view: View, collection: str, event: Json) -> None:
    """An event is for those who see the part that it is about."""
    rows.lock(tx, view.entity)
    sql = "SELECT owner FROM world_parts WHERE entity = ? AND name = ?"
    if (owner := tx.value(sql, view.entity, f"{collection}/{event['id']}")) is not None and view.sees(owner):
        rows.record(tx, view.entity, owner, event)


def use(tx: Tx, view: View, id: str, value: float, now: float) -> str | None:
    """A person works a control. Return what to tell the Entity, if it wants telling."""
    rows.lock(tx, view.entity)
    thing = rows.load(tx, view).get("entities", id)
    if (control := thing.get("control")) is None:
        raise UserError(f"{id!r} is not a control.")
    if control["type"] == "slider":
        value = min(max(value, control["min"]), control["max"])
        deed = f"I set the slider {_named(thing)} to {value:g}."
    elif control["type"] == "toggle":
        value = control["max" if value > control["min"] else "min"]
        deed = f"I switched {_named(thing)} {'on' if value > control['min'] else 'off'}."
    else:
        value, deed = control["value"], f"I pressed {_named(thing)}."
    _change(tx, view, thing | {"control": control | {"value": value}})
    record(tx, view, "entities", {"type": "control", "at": round(now, 1), "id": id, "value": value})
    return deed if thing["notify"] else None


def place(tx: Tx, view: View, id: str, position: Vector, now: float) -> str | None:
    """A person lets go of an object."""
    rows.lock(tx, view.entity)
    thing = rows.load(tx, view).get("entities", id)
    if not thing["grabbable"]:
        raise UserError(f"{id!r} can't be moved.")
    position = [round(number, 3) for number in position]
    _change(tx, view, thing | {"transform": thing["transform"] | {"position": position}})
    record(tx, view, "entities", {"type": "moved", "at": round(now, 1), "id": id, "position": position})
    return f"I moved {_named(thing)} to {position}." if thing["notify"] else None


def changes_since(tx: Tx, view: View, pulse: int, *, with_motion: bool) -> dict[str, Any]:
    """`parts` are whole and were edited, `moved` hold only their moving keys, and `names` are all that exist."""
    sql = f"SELECT * FROM world_parts WHERE entity = ? AND {'pulse' if with_motion else 'edited'} > ?"
    parts, moved = {}, {}
    every = tx.all("SELECT name, owner FROM world_parts WHERE entity = ?", view.entity)
    for row in tx.all(sql, view.entity, pulse):
        if not view.sees(rows.owner_of(row)):
            continue
        part = json.loads(row["body"])
        if row["edited"] > pulse:
            parts[row["name"]] = part
        else:
            moved[row["name"]] = {key: part[key] for key in MOVING if key in part}
    return {
        "parts": parts,
        "moved": moved,
        "names": [row["name"] for row in every if view.sees(rows.owner_of(row))],
        "events": rows.events(tx, view, pulse, with_cues=True) if pulse >= 0 else [],
    }


def _change(tx: Tx, view: View, thing: Json) -> None:
    edits.edit(tx, view, lambda scene: scene.put("entities", thing), undoable=False)


def _named(thing: Json) -> str:
    name = thing.get("control", {}).get("label") or thing.get("name") or thing.get("label")
    return f"“{name}” ({thing['id']})" if name else str(thing["id"])
