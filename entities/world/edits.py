"""Changing a world. Each function runs in the caller's write transaction, and does all of its work or none."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from typing import Any

from pydantic import TypeAdapter, ValidationError

from entities.errors import Conflict, UserError, explain
from entities.store.database import Tx
from entities.world import limits, rows
from entities.world.operations import Operation, Operations, perform
from entities.world.parts import Document
from entities.world.scene import COLLECTIONS, Scene

_NOT_THE_SCENE = {"avatar", "paused"}
"""Changing these makes no revision, and can't be undone."""


@dataclass(frozen=True, slots=True)
class Applied:
    revision: int
    pulse: int
    """A viewer that has drawn this pulse shows the change. See `viewers.outcome`."""
    duplicate: bool = False
    """The request had been applied before, at that revision, and nothing changed now."""


def apply(
    tx: Tx,
    entity: str,
    operations: Sequence[Operation | Mapping[str, Any]],
    *,
    request_id: str | None = None,
    base_revision: int | None = None,
) -> Applied:
    """Apply operations, such as `{"op": "entity.put", "entity": {"id": "m", "asset": {"url": …}}}`.

    Raises `UserError`, and leaves the transaction as it was, if one is invalid, if `base_revision` is not the
    world's, or if `request_id` was used for other operations. The Entity may be asleep, and no viewer need
    be open: those that are find the change by themselves.
    """
    try:
        parsed = _operations().validate_python(operations)
    except ValidationError as error:
        raise UserError(explain(error)) from None

    def run() -> Applied:
        return edit(tx, entity, lambda scene: perform(scene, parsed), base_revision=base_revision)

    if request_id is None:
        return run()
    return once(tx, entity, f"request {request_id}", [each.model_dump() for each in parsed], run)


def edit(
    tx: Tx,
    entity: str,
    change: Callable[[Scene], object],
    *,
    base_revision: int | None = None,
    undoable: bool = True,
) -> Applied:
    """Let `change` work on the scene, check the whole, and store the difference."""
    with tx.savepoint():
        now = rows.lock(tx, entity)
        if base_revision not in (None, now.revision):
            raise Conflict(f"The world is at revision {now.revision}, not {base_revision}. Observe it again.")
        scene = rows.load(tx, entity)
        before = dict(scene.parts)
        change(scene)
        scene.check()
        names = [name for name in before | scene.parts if before.get(name) != scene.parts.get(name)]
        edited = {name: before.get(name) for name in names if name not in _NOT_THE_SCENE}
        now = rows.advance(tx, entity, is_edit=bool(edited))
        rows.save(tx, entity, {name: scene.parts.get(name) for name in names}, now.pulse)
        if edited and undoable:
            tx.run("DELETE FROM world_steps WHERE entity = ? AND undone = 1", entity)
            sql = "INSERT INTO world_steps (entity, revision, body) VALUES (?, ?, ?)"
            tx.run(sql, entity, now.revision, rows.dumps(edited))
            rows.prune(tx, "world_steps", entity, "revision", limits.UNDO_STEPS)
        cued = [rows.record(tx, entity, cue, is_cue=True) for cue in scene.cues]
        return Applied(now.revision, max([now.pulse, *cued]))


def once(tx: Tx, entity: str, key: str, content: Any, run: Callable[[], Applied]) -> Applied:
    """Run it unless this key has been run before, which must have been with the same content."""
    key, digest = (sha256(json.dumps(it, sort_keys=True).encode()).hexdigest()[:32] for it in (key, content))
    with tx.savepoint():
        rows.lock(tx, entity)
        if known := tx.one("SELECT * FROM world_requests WHERE entity = ? AND id = ?", entity, key):
            if known["digest"] != digest:
                raise Conflict("That requestId was used for other operations. Choose a new one.")
            return Applied(known["revision"], known["pulse"], duplicate=True)
        applied = run()
        tx.run(
            "INSERT INTO world_requests (entity, id, digest, revision, pulse) VALUES (?, ?, ?, ?, ?)",
            *(entity, key, digest, applied.revision, applied.pulse),
        )
        rows.prune(tx, "world_requests", entity, "pulse", limits.REQUESTS)
        return applied


def retrace(tx: Tx, entity: str, *, back: bool) -> Applied:
    """Undo the last step, or redo the last that was undone. Either makes a new revision."""
    rows.lock(tx, entity)
    sql = "SELECT revision, body FROM world_steps WHERE entity = ? AND undone = ? ORDER BY revision"
    if (step := tx.one(f"{sql} {'DESC' if back else ''} LIMIT 1", entity, int(not back))) is None:
        raise UserError(f"There is nothing to {'undo' if back else 'redo'}.")
    wanted, replaced = json.loads(step["body"]), {}

    def swap(scene: Scene) -> None:
        replaced.update({name: scene.parts.pop(name, None) for name in wanted})
        scene.parts.update({name: part for name, part in wanted.items() if part is not None})

    applied = edit(tx, entity, swap, undoable=False)
    sql = "UPDATE world_steps SET undone = ?, body = ? WHERE entity = ? AND revision = ?"
    tx.run(sql, int(back), rows.dumps(replaced), entity, step["revision"])
    return applied


def replace(tx: Tx, entity: str, document: Document) -> Applied:
    """Put an exported world in the place of this one, as one step."""
    given = document.stored()

    def fill(scene: Scene) -> None:
        scene.clear()
        scene.parts["environment"] = given["environment"]
        for collection in COLLECTIONS:
            for id, count in Counter(part["id"] for part in given[collection]).items():
                if count > 1:
                    raise UserError(f"{count} of the {collection} have the id {id!r}.")
            for part in given[collection]:
                scene.put(collection, part)

    return edit(tx, entity, fill)


@cache
def _operations() -> TypeAdapter[list[Operation]]:
    return TypeAdapter(Operations)
