"""Changing a world. Each function runs in the caller's write transaction, and does all of its work or none."""

import dataclasses
import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from typing import Any

from pydantic import TypeAdapter, ValidationError

from entities.capabilities.spatial.world import limits, rows
from entities.capabilities.spatial.world.operations import Operation, Operations, perform
from entities.capabilities.spatial.world.parts import Document
from entities.capabilities.spatial.world.scene import COLLECTIONS, Scene
from entities.capabilities.spatial.world.values import Json
from entities.capabilities.spatial.world.views import EVERYONE, STAGE, View, says_the_same
from entities.interface import Conflict, Tx, UserError, explain

_OWNERS = "owners"
"""In a step, beside the parts to put back: whose they were."""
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
    view: View,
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
        return edit(tx, view, lambda scene: perform(scene, parsed), base_revision=base_revision)

    if request_id is None:
        return run()
    return once(tx, view.entity, f"request {request_id}", [each.model_dump() for each in parsed], run)


def edit(
    tx: Tx,
    view: View,
    change: Callable[[Scene], object],
    *,
    base_revision: int | None = None,
    undoable: bool = True,
) -> Applied:
    """Let `change` work on what the view shows, check the whole, and store the difference."""
    entity = view.entity
    with tx.savepoint():
        now = rows.lock(tx, entity)
        if base_revision not in (None, now.revision):
            raise Conflict(f"The world is at revision {now.revision}, not {base_revision}. Observe it again.")
        whole = rows.load(tx, View(entity, sees_all=True))
        before, scene = whole.seen(view), whole.seen(view)
        change(scene)
        scene.check()
        names = [name for name in before.parts | scene.parts if _state(before, name) != _state(scene, name)]
        _merge(whole, view, before, scene, names)
        edited = [name for name in names if name not in _NOT_THE_SCENE]
        now = rows.advance(tx, entity, is_edit=bool(edited))
        rows.save(tx, entity, whole, names, now.pulse)
        if edited and undoable:
            tx.run(
                "DELETE FROM world_steps WHERE entity = ? AND owner = ? AND undone = 1", entity, view.owner
            )
            sql = "INSERT INTO world_steps (entity, owner, revision, body) VALUES (?, ?, ?, ?)"
            tx.run(sql, entity, view.owner, now.revision, _step(before, edited))
            rows.prune(tx, "world_steps", entity, "revision", limits.UNDO_STEPS)
        cued = [rows.record(tx, entity, _audience(whole, view, cue), cue, is_cue=True) for cue in scene.cues]
        return Applied(now.revision, max([now.pulse, *cued]))


def _state(scene: Scene, name: str) -> tuple[Any, str | None]:
    return scene.parts.get(name), scene.owners.get(name)


def _step(scene: Scene, names: Iterable[str]) -> str:
    parts = {name: scene.parts.get(name) for name in names}
    return rows.dumps(parts | {_OWNERS: {name: scene.owners[name] for name in parts if name in scene.owners}})


def _audience(whole: Scene, view: View, cue: Json) -> str:
    return view.maker if "text" in cue else whole.owners.get(f"entities/{cue.get('id')}", EVERYONE)


def _merge(whole: Scene, view: View, before: Scene, after: Scene, names: Sequence[str]) -> None:
    """Put the changed parts into the whole world, each with its owner."""
    for name in names:
        id, (old, was), (new, owner) = name.partition("/")[2], _state(before, name), _state(after, name)
        if new is None:
            del whole.parts[name], whole.owners[name]
            continue
        if old is None and name in whole.parts:
            raise Conflict(f"The id {id!r} is taken by something that is not yours to see. Choose another.")
        if name in STAGE:
            owner = EVERYONE
        elif old is None:
            owner = view.maker if owner is None else owner
        elif owner == was != view.maker and not says_the_same(old, new):
            if was != view.owner and not view.shares and not view.restores:
                whose = "is shared. To change it for everyone, use ar_world's `apply` with `shared`"
                raise Conflict(
                    f"{id!r} {'belongs to someone else' if was else whose}. For this person, use another id."
                )
            owner = owner if view.restores else view.maker
        whole.parts[name], whole.owners[name] = new, owner or EVERYONE
    try:
        for each in {*whole.owners.values()} if names else ():
            whole.seen(View(view.entity, each)).check()
    except UserError:
        raise Conflict(
            "A part may hang on, join or drive only what is shared or has the same owner."
        ) from None
    whole.check()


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


def retrace(tx: Tx, view: View, *, back: bool) -> Applied:
    """Undo this owner's last step, or redo the last that was undone. Either makes a new revision."""
    rows.lock(tx, entity := view.entity)
    sql = "SELECT revision, body FROM world_steps WHERE entity = ? AND owner = ? AND undone = ? ORDER BY revision"
    if (step := tx.one(f"{sql} {'DESC' if back else ''} LIMIT 1", entity, view.owner, int(not back))) is None:
        raise UserError(f"There is nothing to {'undo' if back else 'redo'}.")
    wanted = json.loads(step["body"])
    owners, replaced = wanted.pop(_OWNERS, {}), _step(rows.load(tx, view), wanted)

    def swap(scene: Scene) -> None:
        scene.parts = {name: part for name, part in (scene.parts | wanted).items() if part is not None}
        scene.owners |= owners

    applied = edit(tx, dataclasses.replace(view, restores=True), swap, undoable=False)
    sql = "UPDATE world_steps SET undone = ?, body = ? WHERE entity = ? AND revision = ?"
    tx.run(sql, int(back), replaced, entity, step["revision"])
    return applied


def replace(tx: Tx, view: View, document: Document) -> Applied:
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

    return edit(tx, view, fill)


@cache
def _operations() -> TypeAdapter[list[Operation]]:
    return TypeAdapter(Operations)
