"""Shell commands, in the foreground and the background."""

from fnmatch import fnmatchcase
from typing import ClassVar

from pydantic import Field

from entities.capabilities.execution.client import execution, lacks, offer, seconds_allowed, workspace_key
from entities.capabilities.execution.interface import Command, Outcome, shell
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.execution.tools.shell.background import Background
from entities.capabilities.execution.tools.shell.rules import DENY, broken_rule
from entities.capabilities.execution.tools.shell.words import simple_commands
from entities.interface import Arguments, Context, Family, Refused, Result, Switch, tool


class ShellSettings(Switch):
    path: ClassVar[str] = "tools.shell"

    deny: list[str] = Field(
        DENY, description="Replaces the shipped list; `security.blocked_commands` adds to it."
    )
    timeout: float = Field(600, gt=0, description="Seconds, for a call that names none.")
    background_timeout: float = Field(86_400, gt=0, description="Seconds that a background process may live.")
    max_background: int = Field(16, ge=1, description="Background processes at one time.")


class CommandArguments(Arguments):
    command: str = Field(min_length=1, max_length=100_000)


class TimedLine(CommandArguments):
    timeout: float | None = Field(None, gt=0, description="Seconds.")


class Named(Arguments):
    process_id: str = Field(max_length=100)


class Check(Named):
    wait: float = Field(0, ge=0, description="Seconds.")


def _gate(
    ctx: Context, line: CommandArguments, tools: tuple[str, ...] = ("shell", "run_command")
) -> str | None:
    rules = [*ctx.entity.section(ShellSettings).deny, *ctx.entity.security.blocked_commands]
    if rule := broken_rule(line.command, rules):
        raise Refused(f"The command was not run: the deny-list forbids `{rule}`.")
    if not ctx.entity.approval.enabled:
        return None
    # The tool runner matches a pattern against the whole line, which would let `cd x && git push` through.
    commands = [line.command, *(" ".join(command.words) for command in simple_commands(line.command))]
    for entry in ctx.entity.approval.requires_approval:
        name, _, pattern = entry.partition(":")
        if name in tools and any(fnmatchcase(command, pattern.strip() or "*") for command in commands):
            return f"requires_approval lists {entry}"
    return None


def _background_gate(ctx: Context, line: CommandArguments) -> str | None:
    """What needs approval in the foreground needs it in the background."""
    return _gate(ctx, line, ("shell", "run_command", "run_background"))


def _background(ctx: Context) -> Background:
    return ctx.resources.get((Background, workspace_key(ctx)), Background)


@tool(TimedLine, on_host=True, gate=_gate, subject=lambda line: line.command)
async def run_command(ctx: Context, line: TimedLine) -> Result:
    """Run a bash command in a new shell. What it leaves running is killed."""
    seconds = seconds_allowed(ctx, line.timeout, ctx.entity.section(ShellSettings).timeout)
    return (await execution(ctx).run(Command(shell(line.command), seconds))).result()


@tool(CommandArguments, on_host=True, gate=_background_gate, subject=lambda line: line.command)
async def run_background(ctx: Context, line: CommandArguments) -> Result:
    """Start a server or another long command."""
    settings = ctx.entity.section(ShellSettings)
    command = Command(shell(line.command), settings.background_timeout)
    name = await _background(ctx).start(execution(ctx), command, settings.max_background)
    return Outcome(None, "", "").result(name)


@tool(Check, on_host=True, repeatable=True, waits=lambda check: check.wait > 0)
async def check_process(ctx: Context, check: Check) -> Result:
    """See a background process's output."""
    seconds = min(check.wait, ctx.entity.section(ExecutionSettings).max_timeout)
    return (await _background(ctx).find(check.process_id).wait(seconds)).result(process_id=check.process_id)


@tool(Named, on_host=True)
async def kill_process(ctx: Context, named: Named) -> Result:
    """End a background process."""
    return (await _background(ctx).find(named.process_id).kill()).result(process_id=named.process_id)


FAMILY = Family(
    "Run shell commands in the workspace.",
    [run_command, run_background, check_process, kill_process],
    switch=ShellSettings,
    sections=[ExecutionSettings],
    offer=offer,
    lacks=lacks,
)
