"""Routines as they are stored. One that is switched on has exactly one timer, for its next run."""

import json
import secrets
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Literal

from pydantic import Field, TypeAdapter

from entities.base.errors import TooMany
from entities.base.times import duration
from entities.capabilities.time.rules import Rule
from entities.interface import (
    Conflict,
    Declaration,
    NotFound,
    Origin,
    Switch,
    Tx,
    UserError,
    actors,
    entity_actor,
    inbox,
    to_json,
)

FAMILY = "automations"
CONVERSATION_PREFIX = "routine:"
RUNS_KEPT = 20
INTERVALS_CHECKED = 8
"""As a schedule is given. `arm` passes over any later run that comes too soon."""

Priority = Literal["low", "normal", "high"]


class Automations(Switch):
    path = "automations"

    max_automations: int = Field(50, ge=1, le=1000, description="Routines that one Entity may hold.")
    max_per_person: int = Field(5, ge=0, description="Routines of each person who is not an Operator.")
    min_interval_seconds: float = Field(900, ge=0, description="Between the runs of such a person's routine.")
    max_failures: int = Field(5, ge=1, description="Failed runs in a row that switch a routine off.")
    grace_seconds: float = Field(3600, ge=60, description="A run that would be later than this is missed.")


@dataclass(frozen=True, slots=True)
class Run:
    due_at: float
    status: Literal["done", "failed", "cancelled", "missed", "skipped"]
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Routine:
    id: str
    name: str
    description: str
    schedule: str
    """As it was written."""
    rule: Rule
    origin: Origin
    """Whose rights it runs with, and where it delivers."""
    created_at: float
    priority: Priority = "normal"
    context: str = ""
    self_destruct_condition: str = ""
    enabled: bool = True
    next_at: float | None = None
    timer: str | None = None
    message: str | None = None
    """The id of its latest run."""
    failures: int = 0
    """In a row."""
    runs: tuple[Run, ...] = ()
    needs_grant: bool = True
    """False if an Operator declared it, or made it through the bridge."""
    declared: str | None = None
    """A digest of its declaration, if it has one."""

    def after(self, run: Run) -> "Routine":
        return replace(self, runs=(*self.runs, run)[-RUNS_KEPT:])


_STORED = TypeAdapter(Routine)


def new_id() -> str:
    return f"auto_{secrets.token_hex(6)}"


def every(tx: Tx, entity: str) -> list[Routine]:
    found = map(_decode, tx.column("SELECT body FROM routines WHERE entity = ?", entity))
    return sorted(found, key=lambda routine: routine.created_at)


def get(tx: Tx, entity: str, id: str) -> Routine | None:
    body = id.isprintable() and tx.value("SELECT body FROM routines WHERE entity = ? AND id = ?", entity, id)
    return _decode(body) if body else None


def find(tx: Tx, entity: str, id: str) -> Routine:
    """For a change: the Entity can't write until the transaction ends."""
    actors.lock(tx, entity_actor(entity))
    if routine := get(tx, entity, id):
        return routine
    raise no_such_routine(id)


def no_such_routine(id: str) -> NotFound:
    return NotFound(f"There is no routine {id[:80]!r}.")


def add(tx: Tx, entity: Declaration, routine: Routine, now: float) -> Routine:
    settings, others = entity.section(Automations), every(tx, entity.id)
    limit = settings.max_automations
    if routine.origin.role != "operator":
        makers = [each.origin.person for each in others if each.origin.role != "operator"]
        if makers.count(routine.origin.person) >= settings.max_per_person:
            raise TooMany(
                f"One person may have {settings.max_per_person} routines (automations.max_per_person)."
            )
        if len(makers) >= limit - limit // 5:
            raise TooMany(
                "The places that are left for routines are for Operators (automations.max_automations)."
            )
    require_interval(entity, routine, now)
    if len(others) >= limit:
        raise TooMany(
            f"This Entity has its {limit} routines (automations.max_automations). Delete one first."
        )
    return arm(tx, entity, routine, now)


def require_interval(entity: Declaration, routine: Routine, now: float) -> None:
    least, zone = _least_interval(entity, routine), entity.zone_of(routine.origin)
    runs = [routine.rule.next_after(now, zone)] if least else []
    while runs and runs[-1] is not None and len(runs) < INTERVALS_CHECKED:
        runs.append(routine.rule.next_after(runs[-1], zone))
    if any(later - earlier < least for earlier, later in pairwise(filter(None, runs))):
        raise UserError(
            f"Only an Operator's routine may run more often than every {duration(least)} "
            "(automations.min_interval_seconds)."
        )


def _least_interval(entity: Declaration, routine: Routine) -> float:
    return entity.section(Automations).min_interval_seconds * (routine.origin.role != "operator")


def save(tx: Tx, entity: str, routine: Routine) -> Routine:
    sql = "INSERT INTO routines VALUES (?, ?, ?) ON CONFLICT (entity, id) DO UPDATE SET body = excluded.body"
    tx.run(sql, entity, routine.id, to_json(asdict(routine)))
    return routine


def arm(tx: Tx, entity: Declaration, routine: Routine, now: float) -> Routine:
    """Save it, with its timer set for the first run after `now`, or with none if it is off."""
    actor, timer = entity_actor(entity.id), None
    if routine.timer:
        inbox.drop_timer(tx, actor, routine.origin.owner, routine.timer)
    after = now
    if routine.message and routine.next_at and routine.next_at <= now:  # it has just been due
        after = max(now, routine.next_at + _least_interval(entity, routine) - 1)
    next_at = routine.rule.next_after(after, entity.zone_of(routine.origin)) if routine.enabled else None
    if next_at is not None:
        timer, body = f"{routine.id}-{secrets.token_hex(6)}", {"family": FAMILY, "routine": routine.id}
        inbox.enqueue(
            tx, actor, timer, inbox.TIMER, body, routine.origin, now=now, background=True, due_at=next_at
        )
    return save(tx, entity.id, replace(routine, next_at=next_at, timer=timer))


def switch(tx: Tx, entity: Declaration, routine: Routine, enabled: bool, now: float) -> Routine:
    """Switching it off also cancels a run that waits. One under way, which may be the caller, goes on."""
    if enabled == routine.enabled:
        return routine
    if not enabled:
        _cancel_waiting_run(tx, entity.id, routine)
    return arm(tx, entity, replace(routine, enabled=enabled, failures=0), now)


def delete(tx: Tx, entity: str, routine: Routine) -> None:
    if routine.declared:
        raise Conflict(
            f"{routine.name!r} is in the Entity's declaration. Take it out there, or switch it off."
        )
    _cancel_waiting_run(tx, entity, routine)
    if routine.timer:
        inbox.drop_timer(tx, entity_actor(entity), routine.origin.owner, routine.timer)
    tx.run("DELETE FROM routines WHERE entity = ? AND id = ?", entity, routine.id)


def latest_run(tx: Tx, entity: str, routine: Routine) -> inbox.Outcome | None:
    return inbox.outcome(tx, entity_actor(entity), routine.origin.owner, routine.message or "")


def home_of(tx: Tx, entity: str, origin: Origin) -> Origin:
    """Where what this turn sets up is to be delivered. Nobody reads a routine's own conversation."""
    if origin.conversation.startswith(CONVERSATION_PREFIX):
        routine = get(tx, entity, origin.conversation.removeprefix(CONVERSATION_PREFIX))
        if routine and (routine.origin.owner, routine.origin.person) == (origin.owner, origin.person):
            return replace(routine.origin, role=origin.role, hops=origin.hops)
    return origin


def _cancel_waiting_run(tx: Tx, entity: str, routine: Routine) -> None:
    if (run := latest_run(tx, entity, routine)) and run.status in ("queued", "waiting"):
        inbox.cancel(tx, entity_actor(entity), routine.origin.owner, run.id)


def _decode(body: str) -> Routine:
    return _STORED.validate_python(json.loads(body))
