"""Runs a file of tools through the execution client."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from entities.capabilities.execution.client import execution
from entities.capabilities.execution.interface import Command, Outcome
from entities.capabilities.runtime_tools.settings import RuntimeToolsSettings
from entities.capabilities.runtime_tools.signatures import Signature
from entities.interface import Context, Result, Tool, ToolError

_PYTHON = '[ -x .venv/bin/python ] && exec .venv/bin/python -c "$0"; exec python3 -c "$0"'
_IMPORT_LATER = (
    "\nThis trial has no workspace, so it sees none of your packages. Import them inside the function."
)


def as_tool(source: str, signature: Signature) -> Tool[dict[str, Any]]:
    async def run(ctx: Context, arguments: dict[str, Any]) -> Result:
        seconds = ctx.entity.section(RuntimeToolsSettings).timeout
        outcome = await _run(ctx, source, signature.spec.name, arguments, seconds, isolated=False)
        if outcome.exit_code or outcome.stopped:
            return Result(_failure(outcome, seconds), is_error=True)
        return Result(shown(outcome))

    return Tool(signature.spec, signature.parse, run, on_host=True)


async def try_out(
    ctx: Context, source: str, call: str | None = None, arguments: Mapping[str, Any] | None = None
) -> Outcome:
    """Load the file, and perhaps call a tool, with no workspace, network or variables. Raises if that fails."""
    seconds = ctx.entity.section(RuntimeToolsSettings).sandbox_timeout
    outcome = await _run(ctx, source, call, arguments or {}, seconds, isolated=True)
    if outcome.exit_code or outcome.stopped:
        hint = _IMPORT_LATER if call is None and "ModuleNotFoundError" in outcome.stderr else ""
        raise ToolError(f"The trial in the sandbox failed. {_failure(outcome, seconds)}{hint}")
    return outcome


def shown(outcome: Outcome) -> str:
    printed = f"\n[It also printed:]\n{outcome.stderr.rstrip()}" if outcome.stderr.strip() else ""
    return (outcome.stdout or "[It returned no text.]") + printed


async def _run(
    ctx: Context,
    source: str,
    call: str | None,
    arguments: Mapping[str, Any],
    seconds: float,
    *,
    isolated: bool,
) -> Outcome:
    runner = files(__package__).joinpath("runner.py").read_text()
    request = json.dumps({"source": source, "call": call, "arguments": arguments, "caller": ctx.caller})
    command = Command(["/bin/sh", "-c", _PYTHON, runner], seconds, request, isolated=isolated)
    return await execution(ctx).run(command)


def _failure(outcome: Outcome, seconds: float) -> str:
    if outcome.stopped == "timeout":
        cause = f"It was killed after {seconds:g} s."
    else:
        cause = (
            f"It was killed ({outcome.stopped})." if outcome.stopped else f"Exit code {outcome.exit_code}."
        )
    return f"{cause}\n{outcome.stderr}".rstrip()
