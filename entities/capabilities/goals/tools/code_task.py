"""Coding goals, as the Entity starts and follows them from a conversation."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from entities.base.messages import UserMessage
from entities.base.output import is_foreign
from entities.capabilities.execution.client import lacks
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.goals import discovery, orders, rows
from entities.capabilities.goals.orders import Order, Resume, Start, Steer
from entities.capabilities.goals.record import Goal
from entities.capabilities.goals.rows import coder_actor
from entities.capabilities.goals.views import detail, digest
from entities.interface import Commit, Context, Family, Switch, Tx, cap, to_json, tool, words_of

GOALS_LISTED = 20
_LISTED = {"task_id", "status", "phase", "task_record", "updated_at", "reason"}


class CodeTaskSettings(Switch):
    path: ClassVar[str] = "tools.code_task"


class Named(Order):
    task_id: str = Field(min_length=1, max_length=100)


class Asking(Order):
    task_id: str = Field("", max_length=100, description="Leave it out to list the goals.")


class NamedResume(Resume, Named):
    pass


class NamedSteer(Steer, Named):
    pass


@tool(Start, repeatable=True, on_host=True)
async def code_task_session(ctx: Context, order: Start) -> Commit:
    """Start a coding goal that goes on in the background, through restarts, until its result is verified.
    It returns a task_id at once. Progress and the final status come to this conversation by themselves."""
    asked = next((said.text for said in reversed(ctx.messages) if isinstance(said, UserMessage)), "")
    goal = await orders.draft(ctx, order, cap(asked, 4000))
    return Commit(lambda tx: orders.start(tx, goal, ctx.site.clock()), coder_actor(ctx.entity.id))


@tool(Asking, repeatable=True)
async def code_task_status(ctx: Context, asking: Asking) -> dict[str, Any]:
    """Read a coding goal's status, progress, next steps and evidence, or list the goals."""
    damaged = await discovery.pick_up(ctx.site, ctx.entity.id)
    if asking.task_id:
        goal = await ctx.site.store.read(_own, ctx, asking.task_id)
        shown = digest(await ctx.site.store.read(detail, goal))
        if is_foreign(goal.origin, ctx.origin):
            return {"goal": words_of(goal.origin, to_json(shown), ctx.origin)}
        return shown
    goals = await ctx.site.store.read(rows.headings, ctx.entity.id)
    own = [goal for goal in goals if orders.may_see(ctx.origin, goal)]
    tasks = [
        {
            "objective": words_of(goal.origin, goal.objective[:200], ctx.origin),
            **goal.model_dump(include=_LISTED),
        }
        for goal in own[-GOALS_LISTED:]
    ]
    answer = {"ok": True, "total": len(own), "tasks": tasks}
    if damaged and ctx.origin.role == "operator":
        answer["damaged"] = [{"file": one.file, "problem": one.problem} for one in damaged]
    return answer


@tool(NamedResume, repeatable=True, on_host=True)
async def code_task_resume(ctx: Context, order: NamedResume) -> Commit:
    """Continue a paused, blocked, failed or cancelled goal, with more time and optional guidance."""
    return _order(ctx, order.task_id, partial(orders.resume, order=order))


@tool(NamedSteer, repeatable=True)
async def code_task_steer(ctx: Context, order: NamedSteer) -> Commit:
    """Add guidance to a goal that is queued or running. Its worker reads it at its next step."""
    return _order(ctx, order.task_id, partial(orders.steer, order=order))


@tool(Named, repeatable=True)
async def code_task_cancel(ctx: Context, order: Named) -> Commit:
    """Stop a goal, and any command that it is running."""
    return _order(ctx, order.task_id, orders.cancel)


def _order(ctx: Context, task_id: str, give: Callable[..., dict[str, Any]]) -> Commit:
    return Commit(
        lambda tx: give(tx, _own(tx, ctx, task_id), now=ctx.site.clock()), coder_actor(ctx.entity.id)
    )


def _own(tx: Tx, ctx: Context, task_id: str) -> Goal:
    return rows.locate(tx, task_id, ctx.entity.id, partial(orders.may_see, ctx.origin))


FAMILY = Family(
    "Coding goals that go on in the background.",
    [code_task_session, code_task_status, code_task_resume, code_task_steer, code_task_cancel],
    switch=CodeTaskSettings,
    sections=[ExecutionSettings],
    lacks=lacks,
)
