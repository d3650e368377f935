"""Making, seeing, editing and deleting an Entity's routines and reminders. None of it wakes the Entity."""

import asyncio
from dataclasses import dataclass, replace
from datetime import tzinfo
from hashlib import sha256
from uuid import uuid4

from pydantic import Field

from entities.capabilities.time import reminders, routines, runs
from entities.capabilities.time.editing import Remark, RoutineEdit, Task, Title, edit
from entities.capabilities.time.moments import parse_moment
from entities.capabilities.time.phrases import parse_schedule
from entities.capabilities.time.reminders import MAX_MESSAGE_CHARS, Reminder
from entities.capabilities.time.rights import may_manage
from entities.capabilities.time.routines import Priority, Routine
from entities.interface import (
    Conflict,
    Declaration,
    NotOperator,
    Origin,
    Tx,
    actors,
    entity_actor,
    granted,
    require_declaration,
)
from entities.interface.routes import Call, Name, Shape, route, speaker
from entities.store import people
from entities.tools.toolbox import granted_families


@dataclass(frozen=True, slots=True)
class Routines:
    routines: list[Routine]
    timezone: str


@dataclass(frozen=True, slots=True)
class Reminders:
    reminders: list[Reminder]
    timezone: str


@dataclass(frozen=True, slots=True)
class Removed:
    deleted: str


class ReminderEdit(Shape):
    message: str | None = Field(None, pattern=r"\S", max_length=MAX_MESSAGE_CHARS)
    when: str | None = Field(
        None, description="ISO 8601 or English, in the caller's zone or else the Entity's."
    )


class Making(Shape):
    conversation: Name = Field("main", description="Where it is delivered.")
    person: Name | None = Field(None, description="For an Operator's token that speaks for someone else.")
    id: Name | None = Field(None, description="The same id again makes no second one.")


class NewRoutine(Making):
    name: Title
    description: Task = Field(description="What to do each time.")
    schedule: str = Field(description="Cron, or English such as `every weekday at 9am`.")
    priority: Priority = "normal"
    context: Remark = ""
    self_destruct_condition: Remark = ""


class NewReminder(Making):
    message: str = Field(pattern=r"\S", max_length=MAX_MESSAGE_CHARS)
    when: str = Field(description="ISO 8601 or English, in the person's zone or else the Entity's.")


def _maker(tx: Tx, call: Call, body: Making, grant: str) -> tuple[Declaration, Origin, str]:
    """With the end of the new thing's id. Anyone but an Operator can make only what they could ask the Entity for."""
    entity = require_declaration(tx, call.entity)
    if call.token.role != "operator" and grant not in granted_families(entity, granted(tx, entity.id)):
        raise NotOperator(f"{entity.id} is not granted `{grant}`, so only an Operator may do this.")
    origin = people.recognise(tx, speaker(call.token, body.person, body.conversation))
    return entity, origin, sha256(f"{origin.person} {body.id or uuid4()}".encode()).hexdigest()[:12]


def _callers_zone(tx: Tx, call: Call) -> tzinfo:
    caller = people.recognise(tx, Origin(call.token.person, call.token.role))
    return require_declaration(tx, call.entity).zone_of(caller)


def _is_theirs(call: Call, maker: Origin) -> bool:
    return may_manage(Origin(call.token.person, call.token.role), maker)


def _routine(tx: Tx, call: Call) -> tuple[Declaration, Routine]:
    entity = require_declaration(tx, call.entity)
    routine = routines.find(tx, entity.id, call.request.match_info["routine"])
    if not _is_theirs(call, routine.origin):
        raise routines.no_such_routine(routine.id)
    return entity, routine


def _reminder(tx: Tx, call: Call) -> Reminder:
    reminder = reminders.find(
        tx, require_declaration(tx, call.entity).id, call.request.match_info["reminder"]
    )
    if not _is_theirs(call, reminder.origin):
        raise reminders.no_such_reminder(reminder.id)
    return reminder


@route("GET", "/api/entities/{id}/routines", "guest")
async def list_routines(call: Call) -> Routines:
    """Your routines, or everyone's for an Operator, oldest first, each with its latest runs."""

    def read(tx: Tx) -> Routines:
        entity = require_declaration(tx, call.entity)
        found = routines.every(tx, entity.id)
        return Routines([each for each in found if _is_theirs(call, each.origin)], entity.timezone)

    return await call.site.store.read(read)


@route("POST", "/api/entities/{id}/routines", "guest", status=201)
async def create_routine(call: Call, body: NewRoutine) -> Routine:
    """It runs with the rights of the person whom it is for."""

    def create(tx: Tx) -> Routine:
        (entity, origin, key), now = _maker(tx, call, body, routines.FAMILY), call.site.clock()
        actors.lock(tx, entity_actor(entity.id))
        routine = Routine(
            f"auto_{key}",
            rule=parse_schedule(body.schedule, now, entity.zone_of(origin)),
            origin=origin,
            created_at=now,
            needs_grant=call.token.role != "operator",
            **body.model_dump(exclude={*Making.model_fields}),
        )
        return routines.get(tx, entity.id, routine.id) or routines.add(tx, entity, routine, now)

    return await call.site.store.write(create)


@route("PATCH", "/api/entities/{id}/routines/{routine}", "guest")
async def edit_routine(call: Call, body: RoutineEdit) -> Routine:
    """It keeps the rights of whoever made it."""
    return await call.site.store.write(lambda tx: edit(tx, *_routine(tx, call), body, call.site.clock()))


@route("POST", "/api/entities/{id}/routines/{routine}/run", status=202)
async def run_routine(call: Call) -> Routine:
    """Run it once now. 409 while a run has not ended."""
    routine = await call.site.store.write(lambda tx: runs.run_now(tx, *_routine(tx, call), call.site.clock()))
    call.site.fleet.nudge(entity_actor(call.entity))
    return routine


@route("DELETE", "/api/entities/{id}/routines/{routine}", "guest")
async def delete_routine(call: Call) -> Removed:
    """A run that waits is cancelled, and one under way finishes."""

    def delete(tx: Tx) -> Removed:
        entity, routine = _routine(tx, call)
        routines.delete(tx, entity.id, routine)
        return Removed(routine.id)

    return await call.site.store.write(delete)


@route("GET", "/api/entities/{id}/reminders", "guest")
async def list_reminders(call: Call) -> Reminders:
    """Your reminders, or everyone's for an Operator, soonest first."""

    def read(tx: Tx) -> Reminders:
        entity = require_declaration(tx, call.entity)
        found = reminders.pending(tx, entity.id)
        return Reminders(
            [each for each in found if _is_theirs(call, each.origin)], str(_callers_zone(tx, call))
        )

    return await call.site.store.read(read)


@route("POST", "/api/entities/{id}/reminders", "guest", status=201)
async def create_reminder(call: Call, body: NewReminder) -> Reminder:
    """Its message is delivered as it is, with no model call."""
    entity, origin, key = await call.site.store.read(_maker, call, body, reminders.FAMILY)
    id, now = f"rem_{key}", call.site.clock()
    if made := await call.site.store.read(reminders.made, entity.id, origin, id):
        return made  # whose time may have passed since
    due_at = await asyncio.to_thread(parse_moment, body.when, now, entity.zone_of(origin))
    return await call.site.store.write(reminders.add, entity.id, body.message, due_at, origin, now, id)


@route("PATCH", "/api/entities/{id}/reminders/{reminder}", "guest")
async def edit_reminder(call: Call, body: ReminderEdit) -> Reminder:
    """What is left out stays as it is."""
    here, due_at = await call.site.store.read(_callers_zone, call), None
    if body.when is not None:
        due_at = await asyncio.to_thread(parse_moment, body.when, call.site.clock(), here)

    def change(tx: Tx) -> Reminder:
        old = _reminder(tx, call)
        if old.due_at <= call.site.clock():
            raise Conflict("This reminder is due, and is being delivered.")
        new = replace(old, message=body.message or old.message, due_at=due_at or old.due_at)
        reminders.change(tx, call.entity, new)
        return new

    return await call.site.store.write(change)


@route("DELETE", "/api/entities/{id}/reminders/{reminder}", "guest")
async def delete_reminder(call: Call) -> Removed:
    """404 once it has been delivered."""

    def delete(tx: Tx) -> Removed:
        reminder = _reminder(tx, call)
        reminders.cancel(tx, call.entity, reminder)
        return Removed(reminder.id)

    return await call.site.store.write(delete)
