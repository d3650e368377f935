"""The prompt layers and notes that come from the host and from files. Each is redacted, and then cut to its bound."""

import asyncio
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from entities.base.output import cap, mark_untrusted
from entities.config.prompt import Prompt
from entities.gates.redaction import MIN_SECRET_CHARS
from entities.services.history import BYTES_PER_TOKEN
from entities.tools.tool import Context
from entities.turn import error_log

MAX_FILE_CHARS = 8000
MAX_SOURCE_CHARS = 40_000
CONTEXT_SHARE = 0.08
"""No layer takes more of the context than this."""
SOURCES = ("turn/loop.py", "tools/runner.py", "runtime/entity.py")

_SENSITIVE = r"key|secret|token|passw|credential|auth"
_MAY_HOLD_A_SECRET = (
    rf"(?i){_SENSITIVE}|bearer|sshpass|://\S*@|\s(-u|--user)[ =]?\S+:\S|mysql.*\s-p\S|[\w+=-]{{32}}"
)
_SHELL_TIMESTAMP = r"^: \d+:\d+;|^#\d+$"


class _Tails:
    """The ends of a few files. One that has not changed costs a turn one `stat`."""

    busy = False

    def __init__(self) -> None:
        self._known: dict[Path, tuple[object, str]] = {}

    async def read(self, path: Path) -> str:
        try:
            status = path.stat()
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            if path not in self._known or self._known[path][0] != version:
                self._known[path] = version, await asyncio.to_thread(_read_end, path)
        except OSError:
            return ""
        return self._known[path][1]

    async def close(self) -> None:
        self._known.clear()


def _read_end(path: Path) -> str:
    """Twice what is shown, so that a secret which the cut would split is masked whole."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 8 * MAX_FILE_CHARS, 0))
        text = file.read(8 * MAX_FILE_CHARS).decode("utf-8-sig", errors="replace")
    return "\n".join(text.splitlines()).strip()[-2 * MAX_FILE_CHARS :]


@dataclass(frozen=True, slots=True)
class HostNotes:
    ctx: Context
    settings: Prompt

    def fixed(self) -> Iterator[str]:
        """What stays the same for as long as the Entity is awake."""
        if self._for_an_operator and self.settings.include_self_awareness:
            yield "This is some of the code that runs you:\n" + cap(_source(), self._room(MAX_SOURCE_CHARS))
        if self._for_an_operator and self.settings.include_environment:
            yield self._environment()

    async def changing(self) -> dict[str, str]:
        """Notes, by title."""
        settings, folder, private = self.settings, self.ctx.folder, self._for_an_operator
        learned = await self._tail(folder / "LEARNINGS.md") if settings.include_learnings else ""
        handoff = await self._tail(folder / "HANDOFF.md") if private and settings.include_handoff else ""
        log = await self._tail(folder / error_log.FILE) if private and settings.include_recent_logs else ""
        log = _last(log.splitlines(), settings.log_lines)
        commands = await self._shell_history() if private and settings.include_shell_history else ""
        return {
            "What you have learned so far (LEARNINGS.md)": learned,
            "Handed over to you (HANDOFF.md)": handoff,
            "The end of your log of what went wrong": log and mark_untrusted(log),
            "Recent commands in the host's shell history": commands and mark_untrusted(commands),
        }

    @property
    def _for_an_operator(self) -> bool:
        return self.ctx.origin.role == "operator" and self.ctx.origin.room is None

    def _room(self, chars: int) -> int:
        return min(chars, int(CONTEXT_SHARE * BYTES_PER_TOKEN * self.ctx.entity.cognition.max_context_tokens))

    def _environment(self) -> str:
        host, environ = platform.uname(), self.ctx.site.environ
        facts = {"OS": f"{host.system} {host.release} ({host.machine})", "host": host.node}
        if not any(
            tool.on_host for tool in self.ctx.tools
        ):  # commands have a folder, home and Python of their own
            facts |= {"Python": platform.python_version(), "folder": str(self.ctx.entity.base_dir)}
            facts |= {name: environ.get(name.upper(), "") for name in ("home", "shell")}
        text = "; ".join(f"{name} {value}" for name, value in facts.items() if value)
        return self.ctx.redactor(f"The machine that hosts you, in case you are asked: {text}.")[:1000]

    async def _shell_history(self) -> str:
        """A command that may hold a secret is left out whole, since the fleet can't know every secret."""
        environ = self.ctx.site.environ
        paths = [Path(environ["HISTFILE"])] if environ.get("HISTFILE") else []
        if environ.get("HOME"):
            paths += [Path(environ["HOME"], name) for name in (".bash_history", ".zsh_history")]
        secrets = [
            value
            for name, value in environ.items()
            if len(value) >= MIN_SECRET_CHARS and re.search(_SENSITIVE, name.lower())
        ]
        oldest_first = sorted(filter(os.path.isfile, dict.fromkeys(paths)), key=os.path.getmtime)
        commands = [
            command
            for text in [await self._tail(path) for path in oldest_first]
            for line in text.splitlines()
            if (command := re.sub(_SHELL_TIMESTAMP, "", line).strip())
            and not re.search(_MAY_HOLD_A_SECRET, command)
            and not any(secret in command for secret in secrets)
        ]
        return _last(commands, self.settings.shell_history_lines)[-self._room(MAX_FILE_CHARS) :]

    async def _tail(self, path: Path) -> str:
        """The end of a file, from the start of a line if it has several. Empty if it can't be read."""
        text = self.ctx.redactor(await self.ctx.resources.get(_Tails, _Tails).read(path))
        if len(text) <= (room := self._room(MAX_FILE_CHARS)):
            return text
        return "[earlier lines are left out]\n" + (text[-room:].partition("\n")[2] or text[-room:])


def _last(lines: list[str], count: int) -> str:
    return "\n".join(lines[-count:]) if count else ""


@cache
def _source() -> str:
    return "\n".join(
        f"# entities/{name}\n{files('entities').joinpath(name).read_text(encoding='utf-8')}"
        for name in SOURCES
    )
