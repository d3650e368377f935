"""What people ask of goals, by tool, route or command.

An order commits its transition together with an errand in the coder's inbox, so its answer is true at once
and the coder, which alone ends turns and writes files, does the rest. Nudge the coder after the commit.
"""

import posixpath
import re
import uuid
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator

from entities.base.errors import TooMany
from entities.capabilities.execution.client import execution, works_unasked
from entities.capabilities.goals import agenda, rows, rules, worktree
from entities.capabilities.goals.record import (
    ACTIVE,
    PROGRESS_FOLDER,
    GitLevel,
    Goal,
    GoalSpend,
    Heading,
    Line,
)
from entities.capabilities.goals.rows import coder_actor
from entities.interface import Arguments, Conflict, Context, Origin, ToolError, Tx, UserError, actors, granted
from entities.tools.toolbox import granted_families

GRANT = "code_task"
SIX_HOURS = 21_600
MAX_ACTIVE_GOALS = 100
MAX_SECONDS = 366 * 86_400

Text = Annotated[str, Field(max_length=20_000)]


class NotGranted(UserError):
    status = 403
    code = "NOT_GRANTED"


class Order(Arguments):
    model_config = ConfigDict(str_strip_whitespace=True)


class Start(Order):
    objective: Text = Field(min_length=1, description="Self-contained: what to do, and in which folder.")
    git: GitLevel = Field("none", description="What it may do with git. Only if the person asked for that.")
    success_criteria: Text = Field("", description="How to tell that it is done. Default: the objective.")
    check_command: Text = Field("", description="Run from the workspace in verification. It must exit 0.")
    steps_per_phase: int = Field(24, ge=5, le=10_000, description="Model calls in one phase.")
    max_phases: int = Field(0, ge=0, le=1_000_000, description="0 is no limit.")
    max_runtime_seconds: float = Field(SIX_HOURS, gt=0, le=MAX_SECONDS)
    max_model_calls: int = Field(0, ge=0, le=10**9)
    max_tokens: int = Field(0, ge=0, le=10**12)
    max_usd: float = Field(0, ge=0, le=10**9)
    worktree: Line = Field(
        "", description="A repository's folder, such as `.`, to work on a new branch of it."
    )
    task_record_path: Line = Field("", description="A new file in the workspace for readable progress.")

    @field_validator("worktree")
    @classmethod
    def _a_folder(cls, path: str) -> str:
        path = path and posixpath.normpath(path)
        if path.startswith("/") or path.partition("/")[0] == "..":
            raise ValueError("it must name a folder, relative to the workspace and inside it")
        return path

    @field_validator("task_record_path")
    @classmethod
    def _inside(cls, path: str) -> str:
        path = path and posixpath.normpath(path)
        if path.startswith("/") or path.partition("/")[0] in (".", ".."):
            raise ValueError("it must name a file, relative to the workspace and inside it")
        return path


class Resume(Order):
    instructions: Text = Field("", description="Guidance to add.")
    git: GitLevel | None = Field(None, description="Changes what it may do with git.")
    additional_seconds: float = Field(SIX_HOURS, ge=0, le=MAX_SECONDS, description="Added to the allowance.")


class Steer(Order):
    instructions: Text = Field(min_length=1)


async def draft(ctx: Context, order: Start, request_context: str = "", task_id: str = "") -> Goal:
    """The record of a new goal. Raises if it could never be worked on."""
    families = granted_families(ctx.entity, await ctx.site.store.read(granted, ctx.entity.id))
    if GRANT not in families:
        raise NotGranted(f"{ctx.entity.id} can't take goals: it needs the grant `{GRANT}`, enabled.")
    if (order.check_command or order.worktree) and "shell" not in families:
        raise NotGranted(
            "check_command and worktree run commands, so they need the grant `shell` or `sandbox`."
        )
    ctx = replace(ctx, unasked=ctx.unasked or works_unasked(ctx))
    try:
        workspace = execution(ctx)
        for tool in families["shell"].tools if order.check_command else ():
            if tool.name == "run_command" and tool.gate:
                tool.gate(ctx, tool.parse({"command": order.check_command}))
        taken = order.task_record_path and await workspace.read_chunk(order.task_record_path, 0, 1)
    except ToolError as error:
        raise UserError(str(error)) from None
    if taken:
        raise Conflict(f"{order.task_record_path} exists. Choose another task_record_path, or leave it out.")

    now, task_id = ctx.site.clock(), task_id or uuid.uuid4().hex
    slug = "-".join(re.findall("[a-z0-9]+", order.objective.lower()))[:40].strip("-") or "goal"
    name = f"{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}_{slug}_{task_id[:8]}.md"
    goal = Goal(
        task_id=task_id,
        entity=ctx.entity.id,
        origin=ctx.origin,
        objective=order.objective,
        git=order.git,
        success_criteria=order.success_criteria or order.objective,
        check_command=order.check_command or None,
        request_context=request_context,
        terms=order.model_dump(exclude={"objective"}, exclude_defaults=True),
        personal=ctx.unasked,
        worktree=order.worktree or None,
        branch=f"goal/{slug}-{task_id[:8]}" if order.worktree else None,
        limit=GoalSpend(calls=order.max_model_calls, tokens=order.max_tokens, usd=order.max_usd),
        task_record=order.task_record_path or f"{PROGRESS_FOLDER}/{name}",
        steps_per_phase=order.steps_per_phase,
        max_phases=order.max_phases,
        phase_allowance=order.max_phases,
        remaining_seconds=order.max_runtime_seconds,
        created_at=now,
        updated_at=now,
    )
    try:
        await worktree.check(ctx, goal)
    except ToolError as error:
        raise UserError(str(error)) from None
    return goal


def start(tx: Tx, drafted: Goal, now: float) -> dict[str, Any]:
    """Queue the goal, unless the same person has the same objective under way."""
    goal = drafted.model_copy(deep=True)
    actors.lock(tx, coder_actor(goal.entity))
    active = rows.headings(tx, goal.entity, ACTIVE)
    for other in active:
        if (other.origin.person, other.objective) == (goal.origin.person, goal.objective):
            terms = rows.load(tx, other.entity, other.task_id).terms
            if differing := [name for name, value in goal.terms.items() if terms.get(name) != value]:
                raise Conflict(
                    f"Goal {other.task_id} has this objective under way, with another {', '.join(differing)}. "
                    "Nothing was changed. Cancel it and start again, or reword the objective."
                )
            return answer(other) | {"existing": True}
        if other.task_record == goal.task_record:
            raise Conflict(f"Another goal writes to {goal.task_record}. Choose another task_record_path.")
    if len(active) >= MAX_ACTIVE_GOALS:
        raise TooMany(f"{goal.entity} has {MAX_ACTIVE_GOALS} active goals. Cancel one, or try later.")
    goal.queued_at = rows.end_of_queue(tx, goal.entity, now)
    _commit(tx, goal, now)
    return answer(goal)


def resume(tx: Tx, of: Heading, order: Resume, now: float) -> dict[str, Any]:
    def change(goal: Goal) -> None:
        rules.resume(goal, order.instructions, order.additional_seconds)
        goal.git = order.git or goal.git
        goal.queued_at = rows.end_of_queue(tx, goal.entity, now)

    return _change(tx, of, change, now)


def steer(tx: Tx, of: Heading, order: Steer, now: float) -> dict[str, Any]:
    return _change(tx, of, lambda goal: rules.steer(goal, order.instructions), now)


def cancel(tx: Tx, of: Heading, now: float, reason: str = "It was cancelled on request.") -> dict[str, Any]:
    return _change(tx, of, lambda goal: rules.halt(goal, "cancelled", reason), now)


def pause_all(tx: Tx, entity: str | None, reason: str, now: float) -> list[Heading]:
    """Pause every active goal of the Entity, or of the fleet, and return them."""
    # The one under way comes last, so that no other is given a step in its place.
    goals = sorted(rows.headings(tx, entity, ACTIVE), key=lambda goal: goal.entity)[::-1]
    for goal in goals:
        _change(tx, goal, lambda goal: rules.halt(goal, "paused", reason), now)
    return goals


def may_see(who: Origin, goal: Heading) -> bool:
    """Steering a goal borrows its rights, so it is closed to its own asker where they now have fewer."""
    asker = goal.origin
    has_its_rights = asker.role != "operator" and (who.may_use_tools or not asker.may_use_tools)
    return who.role == "operator" or (asker.person in (who.person, who.account) and has_its_rights)


def answer(goal: Heading) -> dict[str, Any]:
    return {"ok": True, **goal.model_dump(include={"task_id", "status", "task_record", "objective"})}


def _change(tx: Tx, of: Heading, change: Callable[[Goal], None], now: float) -> dict[str, Any]:
    actors.lock(tx, coder_actor(of.entity))
    goal = rows.load(tx, of.entity, of.task_id)
    before = goal.model_copy(deep=True)
    change(goal)
    if goal.status != before.status:
        goal.report = None
    if goal != before:
        _commit(tx, goal, now)
    return answer(goal)


def _commit(tx: Tx, goal: Goal, now: float) -> None:
    agenda.commit(tx, goal, now)
    agenda.errand(tx, goal.entity, f"order/{goal.task_id}/{goal.revision}", now)
