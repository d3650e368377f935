"""An Entity's earlier declarations, and going back to one."""

from dataclasses import dataclass
from itertools import pairwise

from pydantic import Field

from entities.api.routing import Call, Shape, route
from entities.base.errors import Conflict, NotFound
from entities.catalog import entities, grants
from entities.catalog.changes import differing_keys
from entities.store import people, revisions
from entities.store.actors import entity_actor
from entities.store.database import Tx
from entities.store.declarations import LOCK, no_such_entity
from entities.store.revisions import Revision

_NOTHING = Revision(0, None, [], None, None)


class Rollback(Shape):
    revision: int = Field(ge=1, lt=2**62)


@dataclass(frozen=True, slots=True)
class Revised(Revision):
    author_name: str | None
    changes: list[str]
    """The keys that differ from the revision before, and the grants that came (+) and went (-)."""


@dataclass(frozen=True, slots=True)
class Revisions:
    revisions: list[Revised]


def _history(tx: Tx, entity: str) -> list[Revised]:
    if not (kept := list(map(Revision.of, revisions.every(tx, entity)))):
        raise no_such_entity(entity)
    return [
        Revised(
            *(new.number, new.declaration, new.grants, new.author, new.at),
            new.author and people.name_for(tx, new.author),
            _changes(old, new),
        )
        for old, new in pairwise([_NOTHING, *kept])
    ]


def _changes(old: Revision, new: Revision) -> list[str]:
    if new.declaration is None:
        return ["deleted"]
    keys = ["declared"] if old.declaration is None else differing_keys(old.declaration, new.declaration)
    came, went = sorted({*new.grants} - {*old.grants}), sorted({*old.grants} - {*new.grants})
    return [
        *(key for key in keys if key != "grants"),
        *(f"+{each}" for each in came),
        *(f"-{each}" for each in went),
    ]


@route("GET", "/api/entities/{id}/revisions")
async def list_revisions(call: Call) -> Revisions:
    """Its latest 100 declarations and sets of grants, oldest first."""
    return Revisions(await call.site.store.read(_history, call.entity))


@route("POST", "/api/entities/{id}/rollback")
async def roll_back(call: Call, body: Rollback) -> Revised:
    """Give it that revision's declaration and grants again, as a new revision."""
    id, person = call.entity, call.token.person

    def restore(tx: Tx) -> Revised:
        tx.lock(LOCK)
        if (
            row := next((row for row in revisions.every(tx, id) if row["number"] == body.revision), None)
        ) is None:
            raise NotFound(f"{id} has no revision {body.revision}. `populace history {id}` lists them.")
        if (wanted := Revision.of(row)).declaration is None:
            raise Conflict(f"In revision {body.revision}, {id} was deleted. Choose another.")
        last = revisions.latest(tx, id)
        entities.put(
            tx, id, wanted.declaration, base_dir=call.site.home.folder(id), role="operator", restore=True
        )
        tx.run("UPDATE entities SET players_words = ? WHERE id = ?", row["players_words"], id)
        grants.replace(tx, id, wanted.grants, role="operator", person=person)
        tx.run(
            "DELETE FROM revisions WHERE entity = ? AND number > ?", id, last
        )  # the two steps are one revision
        list(revisions.record(tx, [id]))
        return _history(tx, id)[-1]

    revised = await call.site.store.write(restore)
    call.site.fleet.nudge(entity_actor(id), asleep=False)
    return revised
