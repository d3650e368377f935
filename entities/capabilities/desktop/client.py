"""Asks the desktop program on the execution host to do one thing."""

import json
import os
import shutil
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from entities.capabilities.execution.client import desktop_lacks, execution
from entities.capabilities.execution.interface import Command
from entities.capabilities.execution.local import MAX_DESKTOP_BYTES
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import Context, Declaration, Image, Result, ToolError

SECONDS = 60
"""Enough for a person to answer the system's question about a permission."""

Line = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f\x7f]*$")]
Name = Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f/:.-][^\x00-\x1f/:]*$")]
"""Of an app, a voice or a sound. It can't be read as an option, a path or a URL."""


async def ask(
    ctx: Context,
    part: Literal["alerts", "screen", "mac"],
    request: Mapping[str, Any],
    seconds: float = SECONDS,
) -> Any:
    if lack := desktop_lacks(ctx.entity, ctx.site.secrets):
        raise ToolError(lack)
    command = Command(
        ["entities.capabilities.desktop.host.main", part], seconds, json.dumps(request), desktop=True
    )
    outcome = await execution(ctx).run(command)
    if outcome.stopped == "timeout":
        raise ToolError(
            f"The desktop did not finish within {seconds:g} s, so the outcome is unknown. "
            "A dialog may be waiting on its screen."
        )
    if outcome.exit_code:
        raise ToolError(f"The desktop program failed: {ctx.redactor(outcome.stderr).strip()[-500:]}")
    try:
        reply = json.loads(outcome.stdout)
    except ValueError:
        raise ToolError(f"The answer is over {MAX_DESKTOP_BYTES // 2**20} MiB. Ask for less.") from None
    if "error" in reply:
        raise ToolError(reply["error"])
    return reply["value"]


def with_image(answer: Mapping[str, Any]) -> Result:
    """Moves the answer's `image`, if it has one, to where the model sees it."""
    rest = dict(answer)
    return Result(rest, (Image(**rest.pop("image")),) if "image" in rest else ())


def require(arguments: BaseModel, action: str, names: str) -> None:
    """For a validator of flat arguments, of which each action needs its own few."""
    if missing := [name for name in names.split() if getattr(arguments, name) is None]:
        raise ValueError(f"{action} needs {' and '.join(missing)}")


def is_remote(entity: Declaration) -> bool:
    """Then this node's system and packages say nothing about the desktop."""
    return bool(entity.section(ExecutionSettings).base_url)


def may_be_mac(entity: Declaration, environ: Mapping[str, str]) -> bool:
    return is_remote(entity) or bool(shutil.which("osascript", path=environ.get("PATH", os.defpath)))
