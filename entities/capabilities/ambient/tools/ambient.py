"""The switch for ambient mode."""

from typing import Any

from pydantic import Field

from entities.capabilities.ambient import triggers
from entities.capabilities.ambient.loop import Loop
from entities.capabilities.ambient.runs import CONVERSATION, MAX_RUNS, Run, Runs
from entities.capabilities.ambient.settings import Ambient
from entities.capabilities.projects.editing import EXECUTOR
from entities.interface import Arguments, Commit, Context, Family, Refused, ToolError, Tx, tool


def _runs(tx: Tx, ctx: Context) -> Runs:
    return Runs(tx, ctx.entity.id, ctx.site.clock())


def _is_ambient(ctx: Context) -> bool:
    return ctx.origin.conversation.startswith((CONVERSATION, EXECUTOR))


def _status(runs: Runs, run: Run | None) -> dict[str, Any]:
    if run is None:
        idle = {"running": False, "autonomous": False, "iterations": 0, "pending_results": 0}
        return {**idle, "last_interaction_age_s": None}
    extras = {
        "ended": run.ended,
        "project_id": run.execution and f"T{run.execution.project}",
        "waiting_for_budget": run.over_budget,
        "last_execution": run.last_execution,
    }
    return {
        "running": run.next_item is not None,
        "autonomous": run.autonomous,
        "iterations": run.iterations,
        "pending_results": len(run.results),
        "last_interaction_age_s": round(runs.now - runs.heard_at(run.origin.owner))
        if run.next_item
        else None,
    } | {key: value for key, value in extras.items() if value}


class Start(Arguments):
    autonomous: bool = Field(False, description="Work on without waiting for everyone to fall silent.")
    focus: str = Field("", max_length=2000, description="What to work on, besides the task ledger.")


@tool(Start, repeatable=True)
async def start_ambient_mode(ctx: Context, arguments: Start) -> Commit:
    """Go on working in the background on this person's open tasks, in a conversation that does not see this one."""
    if _is_ambient(ctx):
        raise Refused("Ambient work can't start ambient mode.")

    def start(tx: Tx) -> dict[str, Any]:
        runs = _runs(tx, ctx)
        last = runs.of(ctx.origin.owner)
        if last and last.next_item:
            if (last.autonomous, last.focus) == (arguments.autonomous, arguments.focus):
                return {"note": "It is already running."} | _status(runs, last)
            Loop(runs, last, ctx.entity).stop("stopped")
        if not runs.has_room_for(ctx.origin):
            raise ToolError(
                f"Ambient work is under way for {MAX_RUNS} people, which is the limit. Try later."
            )
        run = Run(ctx.origin, arguments.autonomous, focus=arguments.focus)
        runs.start(run, ctx.entity.section(Ambient).cooldown(run.autonomous))
        return _status(runs, run)

    return Commit(start, nudge=ctx.actor)


@tool(Arguments, repeatable=True)
async def stop_ambient_mode(ctx: Context, _: Arguments) -> Commit:
    """Stop ambient work now. An Operator stops everyone's."""

    def stop(tx: Tx) -> dict[str, Any]:
        runs, inside = _runs(tx, ctx), _is_ambient(ctx)
        everyone = ctx.origin.role == "operator" and not inside
        stopping = [run for run in runs.running() if everyone or run.origin.owner == ctx.origin.owner]
        for run in stopping:
            Loop(runs, run, ctx.entity).stop("done" if inside else "stopped", cancel=not inside)
        return {"stopped": len(stopping)} | _status(runs, runs.of(ctx.origin.owner))

    return Commit(stop, nudge=ctx.actor)


@tool(Arguments, repeatable=True)
async def get_ambient_status(ctx: Context, _: Arguments) -> Commit:
    """Say how this person's ambient work stands, and collect its results."""

    def collect(tx: Tx) -> dict[str, Any]:
        runs = _runs(tx, ctx)
        status = _status(runs, run := runs.of(ctx.origin.owner))
        if run and run.results and not _is_ambient(ctx):
            status["results"], run.results = run.results, []
            runs.save(run)
        if ctx.origin.role == "operator":
            status["running_for_others"] = sum(
                other.origin.owner != ctx.origin.owner for other in runs.running()
            )
        return status

    return Commit(collect)


FAMILY = Family(
    "Working in the background, unasked.",
    [start_ambient_mode, stop_ambient_mode, get_ambient_status],
    switch=Ambient,
    on_timer=triggers.on_timer,
    on_end=triggers.on_end,
    on_postponed=triggers.on_postponed,
)
