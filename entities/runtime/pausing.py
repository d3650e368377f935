"""Switching inference off and on, for an Entity or the fleet."""

from dataclasses import dataclass

from entities.store import actors, inbox
from entities.store.database import Tx
from entities.tools.hooks import ON_PAUSE


@dataclass(frozen=True, slots=True)
class Switched:
    paused: bool
    """An Entity stays paused for as long as the fleet is."""
    goals: list[str]
    """The goals that a pause stopped, or that a resume leaves paused. Each needs a resume of its own."""


def switch(tx: Tx, entity: str | None, paused: bool, now: float) -> tuple[Switched, set[str]]:
    """Return how things stand, and the actors to nudge."""
    goals = {
        id: actor for hook in ON_PAUSE.every() for id, actor in (hook(tx, entity, paused, now) or {}).items()
    }
    if entity:
        tx.run("UPDATE entities SET paused = ? WHERE id = ?", int(paused), entity)
    else:
        tx.run("UPDATE fleet SET paused = ?", int(paused))
    awake = {row["name"] for row in actors.awake(tx)}
    concerned = awake.intersection(actors.of_entity(entity)) if entity else awake
    now_paused = inbox.is_paused(tx, entity) if entity else paused
    return Switched(now_paused, list(goals)), concerned.union(goals.values() if paused else ())
