"""Routines: work that an Entity repeats on a schedule."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, ValidationError

from entities.base.times import spell
from entities.capabilities.time import routines, runs
from entities.capabilities.time.editing import Remark, RoutineEdit, Task, Title, edit
from entities.capabilities.time.phrases import parse_schedule
from entities.capabilities.time.rights import may_manage
from entities.capabilities.time.routines import Automations, Priority, Routine
from entities.interface import (
    Answer,
    Arguments,
    Commit,
    Context,
    Family,
    ToolError,
    Tx,
    entity_actor,
    explain,
    tool,
    words_of,
)

LISTED_CHARS = 200


class Creating(Arguments):
    name: Title
    description: Task = Field(description="What to do each time. The run sees nothing of this conversation.")
    schedule: str = Field(description="Cron, or English such as `every weekday at 9am`.")
    deliver_to: str | None = Field(None, description="Leave out: results come to this conversation.")
    priority: Priority = Field("normal", description="After downtime, `high` always catches up; `low` never.")
    context: Remark = ""
    self_destruct_condition: Remark = Field("", description="When it holds, the routine deletes itself.")


class Naming(Arguments):
    automation_id: str


class Editing(Naming):
    field: Literal["name", "description", "schedule", "priority", "context", "self_destruct_condition"]
    value: str


class Toggling(Naming):
    enabled: bool


def _shown(ctx: Context, routine: Routine) -> dict[str, Any]:
    here = ctx.entity.zone_of(routine.origin)
    shown = {
        "id": routine.id,
        "name": routine.name,
        "description": routine.description[:LISTED_CHARS] + "…" * (len(routine.description) > LISTED_CHARS),
        "schedule": routine.schedule,
        "enabled": routine.enabled,
        "next_run": routine.next_at and spell(routine.next_at, here),
    }
    for key in ("name", "description", "schedule"):
        shown[key] = words_of(routine.origin, str(shown[key]), ctx.origin)
    for run in routine.runs[-1:]:
        shown["last_run"] = f"{spell(run.due_at, here)}: {run.status}. {run.error or ''}".strip()
    return shown | ({"set_by": routine.origin.person} if routine.origin.person != ctx.origin.person else {})


def _acting_on(ctx: Context, args: Naming, act: Callable[[Tx, Routine, float], Answer]) -> Commit:
    def effect(tx: Tx) -> Answer:
        routine = routines.find(tx, ctx.entity.id, args.automation_id.strip())
        if not may_manage(ctx.origin, routine.origin):
            raise routines.no_such_routine(routine.id)
        if ctx.origin.role != "operator":  # one who was an Operator can't put new words under the old rights
            routine = replace(routine, origin=replace(routine.origin, role=ctx.origin.role))
        return act(tx, routine, ctx.site.clock())

    return Commit(effect, nudge=entity_actor(ctx.entity.id))


@tool(Creating, repeatable=True)
async def create_automation(ctx: Context, args: Creating) -> Commit:
    """Set up a routine: a task that you do on a schedule. Tell the person when it next runs."""
    now = ctx.site.clock()
    rule = parse_schedule(args.schedule, now, ctx.entity.zone_of(ctx.origin))

    def create(tx: Tx) -> Answer:
        home = routines.home_of(tx, ctx.entity.id, ctx.origin)
        if args.deliver_to not in (None, "", "here", home.conversation):
            raise ToolError("A routine delivers where it was made. Leave out `deliver_to`, or make it there.")
        given = args.model_dump(exclude={"deliver_to"})
        routine = Routine(routines.new_id(), rule=rule, origin=home, created_at=now, **given)
        return _shown(ctx, routines.add(tx, ctx.entity, routine, now))

    return Commit(create)


@tool(Arguments, repeatable=True)
async def list_automations(ctx: Context, _: Arguments) -> Answer:
    """List this person's routines, each with its next and its last run."""
    found = await ctx.site.store.read(routines.every, ctx.entity.id)
    return {"automations": [_shown(ctx, each) for each in found if may_manage(ctx.origin, each.origin)]}


def _editing(ctx: Context, args: Naming, change: RoutineEdit) -> Commit:
    return _acting_on(
        ctx, args, lambda tx, routine, now: _shown(ctx, edit(tx, ctx.entity, routine, change, now))
    )


@tool(Editing, repeatable=True)
async def edit_automation(ctx: Context, args: Editing) -> Commit:
    """Change one field of a routine."""
    try:
        return _editing(ctx, args, RoutineEdit.model_validate({args.field: args.value}))
    except ValidationError as error:
        raise ToolError(explain(error)) from None


@tool(Toggling, repeatable=True)
async def toggle_automation(ctx: Context, args: Toggling) -> Commit:
    """Switch a routine on or off."""
    return _editing(ctx, args, RoutineEdit(enabled=args.enabled))


@tool(Naming, repeatable=True)
async def delete_automation(ctx: Context, args: Naming) -> Commit:
    """Delete a routine for good."""

    def delete(tx: Tx, routine: Routine, _: float) -> Answer:
        routines.delete(tx, ctx.entity.id, routine)
        return {"deleted": routine.id}

    return _acting_on(ctx, args, delete)


@tool(Naming, repeatable=True)
async def run_automation_now(ctx: Context, args: Naming) -> Commit:
    """Run a routine once now, besides its schedule. Its result is delivered when it has finished."""
    if ctx.origin.conversation.startswith(routines.CONVERSATION_PREFIX) or ctx.origin.hops:
        raise ToolError(
            "Only a person can start a routine early, since routines could start each other for ever."
        )
    return _acting_on(
        ctx, args, lambda tx, routine, now: {"started": runs.run_now(tx, ctx.entity, routine, now).id}
    )


FAMILY = Family(
    "Routines that run on a schedule",
    [
        create_automation,
        list_automations,
        edit_automation,
        toggle_automation,
        delete_automation,
        run_automation_now,
    ],
    Automations,
    on_timer=runs.on_timer,
    on_end=runs.on_end,
)
