"""Switching inference off and on, for an Entity or the fleet."""

from dataclasses import dataclass

from entities.goals import orders, rows
from entities.goals.rows import coder_actor
from entities.store import actors, inbox
from entities.store.database import Tx


@dataclass(frozen=True, slots=True)
class Switched:
    paused: bool
    """An Entity stays paused for as long as the fleet is."""
    goals: list[str]
    """The goals that a pause stopped, or that a resume leaves paused. Each needs a resume of its own."""


def switch(tx: Tx, entity: str | None, paused: bool, now: float) -> tuple[Switched, set[str]]:
    """Return how things stand, and the actors to nudge."""
    if paused:
        goals = orders.pause_all(tx, entity, "Inference was paused.", now)
    else:
        goals = rows.headings(tx, entity, ["paused", "pausing"])
    if entity:
        tx.run("UPDATE entities SET paused = ? WHERE id = ?", int(paused), entity)
    else:
        tx.run("UPDATE fleet SET paused = ?", int(paused))
    awake = {row["name"] for row in actors.awake(tx)}
    concerned = awake.intersection(actors.of_entity(entity)) if entity else awake
    now_paused = inbox.is_paused(tx, entity) if entity else paused
    coders = {coder_actor(goal.entity) for goal in goals if paused}
    return Switched(now_paused, [goal.task_id for goal in goals]), concerned | coders
