"""Starting, following and steering coding goals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import Field

from entities.capabilities.goals import discovery, orders, rows
from entities.capabilities.goals.folder import SetAside
from entities.capabilities.goals.orders import Resume, Start, Steer
from entities.capabilities.goals.record import FileChanges, Goal, Heading, Receipt
from entities.capabilities.goals.rows import coder_actor
from entities.capabilities.goals.views import Detail, detail
from entities.interface import Context, NotFound, require_declaration, require_entity
from entities.interface.routes import Call, Name, Shape, route


class NewGoal(Start):
    conversation: Name = Field("main", description="Where its progress and its final status go.")


class Whose(Shape):
    entity: Name | None = None


class Listing(Whose):
    limit: int = Field(1000, ge=1, le=10_000, description="The latest are returned, oldest first.")


class Receipting(Whose):
    after: int = Field(0, ge=0, lt=2**31, description="The number of the last receipt of the page before.")
    limit: int = Field(200, ge=1, le=1000)


@dataclass(frozen=True, slots=True)
class Tasks:
    tasks: list[Heading]
    damaged: list[SetAside]
    ok: bool = True


@dataclass(frozen=True, slots=True)
class Ordered:
    ok: bool
    task_id: str
    status: str
    task_record: str
    objective: str
    existing: bool = False
    """The same person had this objective under way on these terms, and this is that goal."""


@dataclass(frozen=True, slots=True)
class Receipts:
    receipts: list[Receipt]
    total: int


@dataclass(frozen=True, slots=True)
class Diff:
    changes: FileChanges
    diff: str


@route("POST", "/api/entities/{id}/code-tasks", "member", status=201)
async def start_goal(call: Call, body: NewGoal) -> Ordered:
    """Queue a goal. It takes the arguments of `code_task_session`, and the Entity needs that grant."""
    site = call.site
    entity = await site.store.read(require_declaration, call.entity)
    origin = call.token.origin(body.conversation)
    goal = await orders.draft(Context(site, entity, origin, f"bridge/{entity.id}", 1), body)
    answer = await site.store.write(orders.start, goal, site.clock())
    site.fleet.nudge(coder_actor(entity.id))
    return Ordered(**answer)


@route("GET", "/code-tasks", "member")
async def list_goals(call: Call, query: Listing) -> Tasks:
    """The goals of an Entity or of the fleet, and the records that were set aside as damaged.

    A member gets only their own.
    """
    if query.entity:
        await call.site.store.read(require_entity, call.reach(query.entity))
    if call.token.role != "operator":
        goals = await call.site.store.read(rows.headings, query.entity)
        return Tasks([goal for goal in goals if _visible(call, goal)][-query.limit :], [])
    damaged = await discovery.pick_up(call.site, query.entity)
    return Tasks(await call.site.store.read(rows.headings, query.entity, limit=query.limit), damaged)


@route("GET", "/code-tasks/{task_id}", "member")
async def get_goal(call: Call, query: Whose) -> Detail:
    """The start of an id will do. `revision` grows with each change."""
    return await call.site.store.read(detail, await _goal(call, query))


@route("GET", "/code-tasks/{task_id}/receipts", "member")
async def list_receipts(call: Call, query: Receipting) -> Receipts:
    """Every receipt, including those that have left the record."""
    goal = await _goal(call, query)
    receipts = await call.site.store.read(rows.receipts, goal, query.after, query.limit)
    return Receipts([receipt.as_of(goal.sources) for receipt in receipts], goal.sequence)


@route("GET", "/code-tasks/{task_id}/diff", "member")
async def get_diff(call: Call, query: Whose) -> Diff:
    """How the sources differed at the end of the last phase from when the goal began, as a unified diff.

    Before it, a line that starts with `# ` names each changed file whose lines it does not show.
    """
    goal = await _goal(call, query)
    return Diff(goal.changes, await call.site.store.read(rows.diff, goal))


@route("POST", "/code-tasks/{task_id}/resume", "member")
async def resume_goal(call: Call, query: Whose, body: Resume) -> Ordered:
    """409 if it is active or complete."""
    return await _order(call, query, partial(orders.resume, order=body))


@route("POST", "/code-tasks/{task_id}/steer", "member")
async def steer_goal(call: Call, query: Whose, body: Steer) -> Ordered:
    """Add guidance to an active goal."""
    return await _order(call, query, partial(orders.steer, order=body))


@route("POST", "/code-tasks/{task_id}/cancel", "member")
async def cancel_goal(call: Call, query: Whose) -> Ordered:
    """It is `cancelling` until the tool that it is running has been stopped."""
    return await _order(call, query, orders.cancel)


def _visible(call: Call, goal: Heading) -> bool:
    return call.token.reaches(goal.entity) and orders.may_see(call.token.origin("main"), goal)


async def _goal(call: Call, query: Whose) -> Goal:
    entity = query.entity and call.reach(query.entity)
    start = call.request.match_info["task_id"]
    locate = partial(rows.locate, start=start, entity=entity, visible=partial(_visible, call))
    try:
        return await call.site.store.read(locate)
    except NotFound:
        await discovery.pick_up(call.site, entity)
        return await call.site.store.read(locate)


async def _order(call: Call, query: Whose, give: Callable[..., dict[str, Any]]) -> Ordered:
    goal = await _goal(call, query)
    await call.site.store.read(require_entity, goal.entity)
    answer = await call.site.store.write(give, goal, now=call.site.clock())
    call.site.fleet.nudge(coder_actor(goal.entity))
    return Ordered(**answer)
