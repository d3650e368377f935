"""`populace goals`"""

import sys
import time
from typing import Annotated, Any
from urllib.parse import quote

import typer

from entities.capabilities.goals.record import ACTIVE
from entities.cli.client import Client, PopulaceError, entity_path
from entities.cli.connection import OUTAGE_SECONDS
from entities.cli.terminal import AsJson, EntityId, one_line, plain, print_json, print_table

FOLLOW_SECONDS = 0.5

_GIT = "What it may do with git: none, commit or push."
_PAUSES = "It pauses at this limit."
GoalId = Annotated[str, typer.Argument(metavar="GOAL", help="The goal's id, or its start.")]

command = typer.Typer(help="List, start, follow, steer, resume and cancel coding goals.")


@command.callback(invoke_without_command=True)
def _default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_(None, as_json)


@command.command("list")
def list_(
    entity: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: every Entity.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the goals, oldest first."""
    with Client() as client:
        listed = client.request("GET", "/code-tasks", params={"entity": entity})
    if as_json:
        return print_json(listed)
    for record in listed["damaged"]:
        print(
            plain(f"A damaged record was set aside as {record['file']}: {record['problem']}"), file=sys.stderr
        )
    if not listed["tasks"]:
        return print("There are no goals.")
    rows = (
        (goal["task_id"][:8], goal["entity"], _status(goal), goal["phase"], one_line(goal["objective"], 80))
        for goal in listed["tasks"]
    )
    print_table(["GOAL", "ENTITY", "STATUS", "PHASE", "OBJECTIVE"], rows)


@command.command()
def start(
    entity: EntityId,
    objective: str,
    criteria: Annotated[str, typer.Option(help="How to tell that it is done.")] = "",
    check: Annotated[str, typer.Option(help="A command that must exit 0 in verification.")] = "",
    git: Annotated[str, typer.Option(help=_GIT)] = "none",
    worktree: Annotated[
        str,
        typer.Option(
            metavar="FOLDER", help="Work on a new worktree and branch of this repository, such as `.`"
        ),
    ] = "",
    steps_per_phase: Annotated[
        int | None, typer.Option(help="Model calls in one phase. Default: 24.")
    ] = None,
    max_phases: Annotated[int | None, typer.Option(help=_PAUSES)] = None,
    max_runtime_seconds: Annotated[float | None, typer.Option(help=f"{_PAUSES} Default: six hours.")] = None,
    max_model_calls: Annotated[int | None, typer.Option(help=_PAUSES)] = None,
    max_tokens: Annotated[int | None, typer.Option(help=_PAUSES)] = None,
    max_usd: Annotated[float | None, typer.Option(help=_PAUSES)] = None,
) -> None:
    """Queue a goal, and print its id."""
    limits = {
        "steps_per_phase": steps_per_phase,
        "max_phases": max_phases,
        "max_runtime_seconds": max_runtime_seconds,
        "max_model_calls": max_model_calls,
        "max_tokens": max_tokens,
        "max_usd": max_usd,
    }
    body: dict[str, Any] = {name: limit for name, limit in limits.items() if limit is not None}
    body |= {"objective": objective, "success_criteria": criteria, "check_command": check}
    body |= {"git": git, "worktree": worktree}
    with Client() as client:
        started = client.request("POST", entity_path(entity, "code-tasks"), json=body)
    if started.get("existing"):
        print("A goal with this objective is under way. It goes on as it was started.", file=sys.stderr)
    print(started["task_id"])


@command.command()
def show(goal: GoalId, as_json: AsJson = False) -> None:
    """Print how a goal stands."""
    with Client() as client:
        found = client.request("GET", _path(goal))
    if as_json:
        return print_json(found)
    head = f"Goal {found['task_id']} is {_status(found)} in phase {found['phase']}: {found['objective']}"
    parts = [head, found["summary"], found["next_steps"] and f"Next: {found['next_steps']}"]
    print(plain(found["report"] or "\n\n".join(filter(None, parts))))


@command.command()
def diff(goal: GoalId) -> None:
    """Print what a goal has changed, as a unified diff. Files whose lines it can't show are named first."""
    with Client() as client:
        text = client.request("GET", _path(goal, "/diff"))["diff"]
    print(plain(text) if sys.stdout.isatty() else text, end="")


@command.command()
def follow(goal: GoalId) -> None:
    """Print a goal's receipts until it stops, then its report. Exits 1 unless it is complete."""
    after, phase, waiting = 0, 0, ""
    with Client() as client:
        found = client.request("GET", _path(goal))
        while True:
            while after < found["receipts_total"] and (
                receipts := _patiently(client, _path(goal, "/receipts"), after=after)["receipts"]
            ):
                for receipt in receipts:
                    if phase != (phase := receipt["phase"]):
                        print(f"Phase {phase}")
                    mark = "✓" if receipt["success"] else "✗"
                    print(
                        one_line(f"{receipt['id']} {mark} {receipt['tool']} {receipt['arguments']}"),
                        flush=True,
                    )
                after = int(receipts[-1]["id"][1:])
            if found["status"] not in ACTIVE:
                break
            if waiting != (waiting := _status(found)) and waiting not in ("running", "verifying"):
                print(f"It is {waiting}.", flush=True)
            time.sleep(FOLLOW_SECONDS)
            found = _patiently(client, _path(goal))
    print(f"\n{plain(found['report'] or found['status'])}")
    raise typer.Exit(int(found["status"] != "complete"))


@command.command()
def steer(goal: GoalId, instructions: str) -> None:
    """Add guidance to an active goal."""
    _order(goal, "/steer", {"instructions": instructions})


@command.command()
def resume(
    goal: GoalId,
    instructions: Annotated[str, typer.Option(help="Guidance to add.")] = "",
    additional_seconds: Annotated[float, typer.Option(help="Added to its runtime allowance.")] = 21_600,
    git: Annotated[str | None, typer.Option(help=_GIT)] = None,
) -> None:
    """Continue a paused, blocked, failed or cancelled goal."""
    _order(
        goal, "/resume", {"instructions": instructions, "additional_seconds": additional_seconds, "git": git}
    )


@command.command()
def cancel(goal: GoalId) -> None:
    """Stop a goal, and any command that it is running."""
    _order(goal, "/cancel", {})


def _order(goal: str, verb: str, body: dict[str, Any]) -> None:
    with Client() as client:
        ordered = client.request("POST", _path(goal, verb), json=body)
    print(f"Goal {ordered['task_id']} is {ordered['status']}.")


def _patiently(client: Client, path: str, **params: Any) -> Any:
    """A goal outlives a restart of the fleet, and so does following it."""
    deadline = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return client.request("GET", path, params=params)
        except PopulaceError as error:
            if error.status not in (0, 503) or time.monotonic() > deadline:
                raise
        time.sleep(FOLLOW_SECONDS)


def _path(goal: str, rest: str = "") -> str:
    return f"/code-tasks/{quote(goal or ' ', safe='')}{rest}"


def _status(goal: dict[str, Any]) -> str:
    return str(goal["status"]) + (f" (waits for approval {goal['approval']})" if goal["approval"] else "")


COMMANDS = {"goals": command}
