"""A coding case: an agent works on the repository, and then hidden tests judge what it left."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from entities.base.errors import ToolError
from entities.base.events import Event, decode
from entities.base.output import cap
from entities.capabilities.execution.client import execution
from entities.capabilities.execution.interface import Command, shell
from entities.capabilities.goals import orders, rows
from entities.capabilities.goals.record import ACTIVE
from entities.tools.tool import Context
from populace.evaluation.cases import Case, Task

POPULACE, MINI = "populace", "mini-swe-agent"
JUDGE_SECONDS = 120
POLL_SECONDS = 0.1
_COMMIT = (
    "git init -q && git add -A && git -c user.name=eval -c user.email=eval@populace.invalid commit -qm Begin"
)


@dataclass(frozen=True, slots=True)
class Limits:
    """The same for every agent."""

    calls: int
    seconds: float


@dataclass(slots=True)
class Attempt:
    completed: bool = False
    """The agent said that it was done."""
    ending: str = ""
    calls: int = 0
    tokens: tuple[int, int] = (0, 0)
    events: list[Event] = field(default_factory=list)
    solved: bool = False
    check_passes: bool = True


Agent = Callable[[Context, Task, Limits, Callable[[str], None]], Awaitable[Attempt]]


async def attempt(
    agent: Agent, ctx: Context, case: Case, limits: Limits, on_status: Callable[[str], None]
) -> tuple[Attempt, list[str]]:
    """What the agent did, and its misses."""
    assert case.goal
    workspace = execution(ctx)
    if (await workspace.fingerprint()).keys() - case.files.keys():
        raise ToolError("A coding case needs an empty workspace, and an executor's is not replaced.")
    await workspace.run(Command(shell(_COMMIT), JUDGE_SECONDS))
    done = await agent(ctx, case.goal, limits, on_status)
    check = await workspace.run(Command(shell(case.goal.check or ":"), JUDGE_SECONDS))
    hidden = await workspace.run(Command(shell(case.hidden_command), JUDGE_SECONDS, case.hidden_tests))
    done.solved, done.check_passes = not hidden.exit_code, not check.exit_code
    misses = [
        not done.solved and f"The hidden tests fail: {cap((hidden.stdout + hidden.stderr).strip(), 500)}",
        not done.completed and f"It did not complete. {done.ending}",
        done.completed and not done.check_passes and "It completed though its check fails.",
    ]
    return done, [miss for miss in misses if miss]


async def as_a_goal(ctx: Context, task: Task, limits: Limits, on_status: Callable[[str], None]) -> Attempt:
    site, coder = ctx.site, rows.coder_actor(ctx.entity.id)
    order = orders.Start(
        objective=task.objective,
        check_command=task.check,
        max_model_calls=limits.calls,
        max_runtime_seconds=limits.seconds,
    )
    goal = await orders.draft(ctx, order)
    await site.store.write(orders.start, goal, site.clock())
    site.fleet.nudge(coder)
    while goal.status in ACTIVE and not (goal.approval or goal.reason):
        on_status(f"phase {goal.phase}, {goal.spent.calls} model calls")
        await asyncio.sleep(POLL_SECONDS)
        goal = await site.store.read(rows.load, ctx.entity.id, goal.task_id)
    sql = "SELECT body FROM events WHERE entity = ? ORDER BY seq"
    bodies = await site.store.read(lambda tx: tx.column(sql, ctx.entity.id))
    return Attempt(
        completed=goal.status == "complete",
        ending=goal.reason or "A call waits for approval.",
        calls=goal.spent.calls,
        tokens=(goal.usage.input_tokens, goal.usage.output_tokens),
        events=[decode(body) for body in bodies],
    )
