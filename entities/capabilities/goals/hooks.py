from collections.abc import Iterator

from entities.capabilities.goals import discovery, orders, rows
from entities.capabilities.goals.record import ACTIVE
from entities.interface import Declaration, Problem, Revocation, Tx
from entities.tools.rights import SHUT_OUT

on_fleet_start = discovery.recover_fleet


def validate(entity: Declaration) -> Iterator[Problem]:
    if orders.GRANT in entity.grants and {"sandbox", "files", "shell", "code"}.isdisjoint(entity.grants):
        text = "its coding goals can't read, write or run anything without `sandbox`"
        yield Problem(entity.id, ("grants",), text, is_warning=True)


def on_pause(tx: Tx, entity: str | None, paused: bool, now: float) -> dict[str, str]:
    if paused:
        goals = orders.pause_all(tx, entity, "Inference was paused.", now)
    else:
        goals = rows.headings(tx, entity, ["paused", "pausing"])
    return {goal.task_id: rows.coder_actor(goal.entity) for goal in goals}


def on_revoke(it: Revocation) -> Iterator[str]:
    """The goal under way is cancelled last, so that none takes its place."""
    for goal in rows.headings(it.tx, it.only, ACTIVE)[::-1]:
        if it.has_lapsed(goal.entity, goal.origin):
            orders.cancel(it.tx, goal, it.now, f"It was cancelled, because {SHUT_OUT}.")
            yield rows.coder_actor(goal.entity)
