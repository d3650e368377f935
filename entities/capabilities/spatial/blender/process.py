"""Blender as a process of the execution client, and the lines exchanged with `inside.py`."""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from entities.capabilities.execution.client import execution
from entities.capabilities.execution.interface import Command, Outcome, Process
from entities.capabilities.spatial.blender.settings import BlenderSettings
from entities.interface import Context, ToolError

MAX_LINE_BYTES = 200_000
_VERSION_SECONDS = 60
_NOT_FOUND = 127
# A distribution's Blender takes its Python library from the first `python3` on PATH, so its own folder leads.
# It prints freely, so its stdout joins its stderr, and descriptor 3 takes the real one.
_LAUNCH = 'p=$(command -v "$0") && [ -x "$p" ] || exit 127; PATH=${p%/*}:$PATH exec "$p" "$@" 3>&1 1>&2'
_HEADLESS = ("--background", "--factory-startup", "--disable-autoexec", "-noaudio")
_CHATTER = re.compile(
    r"^(Blender \d+\.\d+.* \(hash .*|Blender [\d.]+|(.*\| )?Read blend: .*|.*[Cc]ould not get a list of mounted .*|)\n",
    re.M,
)


@dataclass(frozen=True, slots=True)
class Job:
    """What `inside.py` does, in this order. Paths start at the workspace."""

    folder: str
    open: str | None = None
    source: str = ""
    shot: dict[str, Any] | None = None
    save: Literal["published", "draft"] | None = None


class Message(BaseModel):
    """The script shares Blender's process, so a message is trusted no more than the script is."""

    kind: Literal["save", "shot", "image", "end"]
    published: bool = False
    last: bool = False
    options: dict[str, Any] = {}
    result: Any = None
    error: str | None = None


async def start(ctx: Context, seconds: float) -> Process:
    program = files(__package__).joinpath("inside.py").read_text(encoding="utf-8")
    argv = _argv(ctx, *_HEADLESS, "--python-exit-code", "1", "--python-expr", program)
    return await execution(ctx).start(Command(argv, seconds, interactive=True))


async def tell(process: Process, what: Job | dict[str, Any]) -> None:
    await process.send(json.dumps(asdict(what) if isinstance(what, Job) else what).encode() + b"\n")


async def messages(process: Process) -> AsyncIterator[Message]:
    unread = b""
    while data := await process.receive():
        *lines, unread = (unread + data).split(b"\n")
        if any(len(line) > MAX_LINE_BYTES for line in (*lines, unread)):
            raise ToolError(f"Blender sent a message of over {MAX_LINE_BYTES:,} bytes.")
        for line in lines:
            try:
                message = Message.model_validate_json(line)
            except ValidationError:
                raise ToolError("Blender sent a message that is not valid JSON text.") from None
            yield message


async def version(ctx: Context) -> str:
    outcome = await execution(ctx).run(Command(_argv(ctx, "--version"), _VERSION_SECONDS))
    if found := re.search(r"^Blender (\d\S*)", outcome.stderr, re.M):
        return found[1]
    raise ToolError(f"{early_end(ctx, outcome, _VERSION_SECONDS)} {outcome.stderr[-500:]}".strip())


def printed(outcome: Outcome) -> str:
    return _CHATTER.sub("", outcome.stderr).strip()


def early_end(ctx: Context, outcome: Outcome, seconds: float) -> str:
    if outcome.stopped == "timeout":
        return f"Blender ran out of time and was killed after {seconds:g} s."
    if outcome.stopped:
        return f"Blender was killed ({outcome.stopped})."
    if outcome.exit_code == _NOT_FOUND and not outcome.stderr:
        return not_installed(ctx.entity.section(BlenderSettings).executable)
    return f"Blender ended before its work did, with exit code {outcome.exit_code}."


def not_installed(executable: str) -> str:
    return (
        f"Blender ({executable}) is not installed where commands run. Install Blender 3.4 or newer there "
        "(Debian: apt install blender python3-numpy), or set tools.blender.executable. The sandbox sees one "
        "outside /usr only if tools.execution.mounts lists its folder."
    )


def _argv(ctx: Context, *options: str) -> list[str]:
    return ["/bin/sh", "-c", _LAUNCH, ctx.entity.section(BlenderSettings).executable, *options]
