"""Ends the routines, ambient runs, goals and turns of people who have lost their rights."""

import json
from dataclasses import replace
from functools import cache

from entities.ambient import runs as ambient
from entities.gates.standing import SHUT_OUT, has_lapsed
from entities.goals import orders, rows
from entities.goals.record import ACTIVE
from entities.origin import Origin
from entities.schedule import routines
from entities.store import actors, inbox
from entities.store.database import Tx


def end_lapsed_work(tx: Tx, now: float, only: str | None = None) -> set[str]:
    """In the whole fleet, or in `only` one Entity. Return the actors to nudge. A reminder uses no rights, and stays."""
    lapsed = cache(lambda entity, origin: has_lapsed(tx, entity, origin, now))
    found = tx.all(
        "SELECT actor, entity, id, kind, origin FROM inbox WHERE due_at IS NOT NULL AND cancelling = 0 "
        "AND kind <> ? AND entity = COALESCE(?, entity) ORDER BY actor",
        *(inbox.NOTICE, only),
    )
    items = [
        (row, origin) for row in found if lapsed(row["entity"], origin := Origin(**json.loads(row["origin"])))
    ]
    touched = set()
    for goal in rows.headings(tx, only, ACTIVE)[::-1]:  # the one under way last, so that none takes its place
        if lapsed(goal.entity, goal.origin):
            orders.cancel(tx, goal, now, f"It was cancelled, because {SHUT_OUT}.")
            touched.add(actors.of_entity(goal.entity)[1])
    for entity in sorted({row["entity"] for row, _ in items}):
        actors.lock(tx, actor := actors.entity_actor(entity))
        for routine in routines.every(tx, entity):
            if routine.timer and lapsed(entity, routine.origin):
                inbox.drop_timer(tx, actor, routine.origin.owner, routine.timer)
                off = replace(routine, enabled=False, timer=None, next_at=None)
                routines.save(
                    tx, entity, off.after(routines.Run(now, "cancelled", f"Switched off: {SHUT_OUT}."))
                )
        for run in (runs := ambient.Runs(tx, entity, now)).running():
            if lapsed(entity, run.origin):
                runs.end(run, f"It was stopped, because {SHUT_OUT}.")
    for row, origin in items:
        if row["kind"] != inbox.TIMER:
            inbox.cancel(tx, row["actor"], origin.owner, row["id"])
            touched.add(row["actor"])
    return touched
