"""A person's routines. A reminder is an item in the inbox, and needs nothing here."""

from dataclasses import asdict
from typing import Any

from entities.capabilities.time import routines
from entities.capabilities.time.routines import CONVERSATION_PREFIX, Routine
from entities.interface import Place, Selection, Tx, entity_actor, load_declaration


def _theirs(tx: Tx, it: Selection) -> list[Routine]:
    return [routine for routine in routines.every(tx, it.entity) if it.covers(routine.origin)]


def places(tx: Tx, it: Selection) -> list[Place]:
    actor = entity_actor(it.entity)
    return [Place(actor, each.origin.owner, CONVERSATION_PREFIX + each.id) for each in _theirs(tx, it)]


def erase(tx: Tx, it: Selection) -> None:
    """One that is in the declaration stays, and gets a timer in place of the one that is erased."""
    for routine in _theirs(tx, it):
        if not routine.declared:
            tx.run("DELETE FROM routines WHERE entity = ? AND id = ?", it.entity, routine.id)
        elif entity := load_declaration(tx, it.entity):
            routines.arm(tx, entity, routine, it.now)


def export(tx: Tx, it: Selection) -> dict[str, Any]:
    return {"routines": [asdict(routine) for routine in _theirs(tx, it)]}
