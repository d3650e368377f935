"""Python and JavaScript, run where the Entity's commands run."""

import re
from typing import ClassVar

from pydantic import Field

from entities.capabilities.execution.client import execution, lacks, offer, seconds_allowed
from entities.capabilities.execution.interface import Command
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import Arguments, Context, Family, Result, Switch, tool

_PYTHON = ["/bin/sh", "-c", "[ -x .venv/bin/python ] && exec .venv/bin/python -; exec python3 -"]
_MODULE_SYNTAX = re.compile(r"^(import\b(?!\s*\()|export\s|(for |(const|let|var) [^=\n]+= ?)?await\s)", re.M)
_REQUIRE_IN_MODULE = "globalThis.require = (await import('node:module')).createRequire(process.cwd() + '/');"


class CodeSettings(Switch):
    path: ClassVar[str] = "tools.code"

    timeout: float = Field(600, gt=0, description="Seconds, for a call that names none.")


class Script(Arguments):
    code: str = Field(min_length=1, max_length=2_000_000)
    timeout: float | None = Field(None, gt=0, description="Seconds.")


@tool(Script, on_host=True)
async def execute_python(ctx: Context, script: Script) -> Result:
    """Run Python code. Print what you want to see."""
    return await _run(ctx, _PYTHON, script.code, script.timeout)


@tool(Script, on_host=True)
async def execute_javascript(ctx: Context, script: Script) -> Result:
    """Run JavaScript with Node."""
    if _MODULE_SYNTAX.search(script.code):
        return await _run(
            ctx, ["node", "--input-type=module"], _REQUIRE_IN_MODULE + script.code, script.timeout
        )
    return await _run(ctx, ["node", "-"], script.code, script.timeout)


async def _run(ctx: Context, argv: list[str], code: str, timeout: float | None) -> Result:
    seconds = seconds_allowed(ctx, timeout, ctx.entity.section(CodeSettings).timeout)
    return (await execution(ctx).run(Command(argv, seconds, stdin=code))).result()


FAMILY = Family(
    "Run Python and JavaScript in the workspace.",
    [execute_python, execute_javascript],
    switch=CodeSettings,
    sections=[ExecutionSettings],
    offer=offer,
    lacks=lacks,
)
