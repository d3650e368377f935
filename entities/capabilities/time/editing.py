"""Changing a routine, from a tool or from the bridge."""

from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

from entities.capabilities.time import routines
from entities.capabilities.time.phrases import parse_schedule
from entities.capabilities.time.routines import Priority, Routine
from entities.interface import Declaration, Tx

Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Task = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
Remark = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)]


class RoutineEdit(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Title | None = None
    description: Task | None = None
    schedule: str | None = None
    priority: Priority | None = None
    context: Remark | None = None
    self_destruct_condition: Remark | None = None
    enabled: bool | None = None


def edit(tx: Tx, entity: Declaration, routine: Routine, change: RoutineEdit, now: float) -> Routine:
    routine = replace(routine, **change.model_dump(exclude_none=True, exclude={"enabled"}))
    if change.schedule is not None:
        rule = parse_schedule(change.schedule, now, entity.zone_of(routine.origin))
        routines.require_interval(entity, replace(routine, rule=rule), now)
        routine = routines.arm(tx, entity, replace(routine, rule=rule), now)
    if change.enabled is not None:
        routine = routines.switch(tx, entity, routine, change.enabled, now)
    return routines.save(tx, entity.id, routine)
