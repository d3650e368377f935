"""Execution on this machine, in the sandbox or unconfined. The executor serves the same class."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from importlib.util import find_spec
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from entities.capabilities.execution.bubblewrap import (
    ATTACHMENTS,
    WORKSPACE,
    Bubblewrap,
    Reach,
    find_bubblewrap,
    ulimits,
)
from entities.capabilities.execution.child import Child
from entities.capabilities.execution.interface import Command, Execution
from entities.capabilities.execution.personal import Meter, Personal, free_bytes
from entities.capabilities.execution.survey import Findings, Found, Query
from entities.capabilities.execution.workspace import MAX_FILE_BYTES, Chunk, Entry, Forbidden, Workspace
from entities.interface import Home, Refused, ToolError

T = TypeVar("T")

SURVEY_SECONDS = 60
MAX_DESKTOP_BYTES = 16 * 2**20
"""Of a desktop command's answer, which may hold a screenshot."""

_INHERITED = (
    *("HOME", "PATH", "USER", "LOGNAME", "SHELL", "SSH_AUTH_SOCK", "TMPDIR", "TZ", "LANG", "DISPLAY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "PYENV_ROOT", "JAVA_HOME"),
)
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "PAGER": "cat", "PYTHONUNBUFFERED": "1"}
_SESSION = ("DBUS_SESSION_BUS_ADDRESS", "XAUTHORITY", "WAYLAND_DISPLAY", "PULSE_SERVER")
_OWN_MAIN = (
    "import sys, json, importlib; sys.path[:] = json.loads(sys.argv.pop(1)); "
    "importlib.import_module(sys.argv.pop(1)).main()"
)


@dataclass(frozen=True, slots=True)
class CommandSettings:
    """What an Entity's settings ask of each command, on whichever machine it runs."""

    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    reach: Reach = field(default_factory=Reach)
    max_output_bytes: int = 100_000


@dataclass(frozen=True, slots=True)
class Machine:
    environ: Mapping[str, str] = field(repr=False)
    confined: bool
    private: Sequence[Path]
    """What neither the sandbox nor a file tool shows."""
    attached: Mapping[str, Path] = field(default_factory=dict)
    """By name."""
    personal: Personal | None = None


class LocalExecution(Execution):
    def __init__(
        self,
        machine: Machine,
        folder: Path,
        terms: Callable[[], CommandSettings],
        updating: asyncio.Lock | None = None,
    ) -> None:
        super().__init__(updating or asyncio.Lock())
        if machine.personal and not machine.confined:
            raise Refused("A trusted call runs only in the sandbox, and this executor is unconfined.")
        self._machine = machine
        self._terms = terms
        self._folder = folder.resolve()
        self._private = [path.resolve() for path in machine.private]
        hidden = [
            path.relative_to(self._folder) for path in self._private if path.is_relative_to(self._folder)
        ]
        for path in hidden:
            # A mask holds only at the top: a command could rename the folder above it and look next time.
            if not path.parts or (machine.confined and len(path.parts) > 1):
                raise ToolError(
                    f"The workspace {folder} holds the fleet's own {self._folder / path}. "
                    "Set tools.execution.workspace_dir to another folder."
                )
        aliases = [str(folder), *([WORKSPACE] if machine.confined else [])]
        self._workspace = Workspace(str(self._folder), aliases, [str(path) for path in hidden])

    async def root(self) -> str:
        return WORKSPACE if self._machine.personal else str(self._folder)

    async def start(self, command: Command) -> Child:
        terms = self._with_packages(self._terms(), command.packages)
        if personal := self._machine.personal:
            command = replace(command, timeout=min(command.timeout or inf, personal.max_seconds))
        child = Child(command, MAX_DESKTOP_BYTES if command.desktop else terms.max_output_bytes)
        with _explained("The command could not be started"):
            if command.desktop:
                await self._join_desktop(child, command, terms.env)
                return child
            if command.isolated:
                await self._confine(child, command.argv, None, Reach(memory_mb=terms.reach.memory_mb), {})
                return child
            self._folder.mkdir(parents=True, exist_ok=True)
            if self._machine.confined:
                await self._confine(child, command.argv, self._folder, terms.reach, terms.env)
            else:
                env = {**_users_own(self._machine.environ), **_UNATTENDED, **terms.env}
                await child.launch(command.argv, str(self._folder), env)
        return child

    async def read_chunk(self, path: str, offset: int, limit: int) -> Chunk | None:
        for name, file in self._machine.attached.items():
            if path in (f"{ATTACHMENTS}/{name}", str(file)):
                return await self._on_disk(Workspace(str(file.parent), [], []).read, file.name, offset, limit)
        return await self._on_disk(self._workspace.read, path, offset, limit)

    async def write(self, path: str, data: bytes | None, expect: str | None = None) -> bool:
        await self._check_room(data)
        return await self._on_disk(self._workspace.write, path, data, expect)

    async def append(self, path: str, data: bytes) -> None:
        await self._check_room(data)
        await self._on_disk(self._workspace.append, path, data)

    async def entries(self, path: str) -> list[Entry]:
        return await self._on_disk(self._workspace.entries, path)

    async def survey(self, query: Query) -> Findings:
        request = json.dumps({"workspace": asdict(self._workspace), "query": asdict(query)})
        child = Child(Command((), SURVEY_SECONDS, request), MAX_FILE_BYTES)
        with _explained(query.path):
            self._folder.mkdir(parents=True, exist_ok=True)
            await child.launch(_own_program(["entities.capabilities.execution.survey"]), "/", {})
        try:
            outcome = await child.wait()
        finally:
            await child.kill()
        if outcome.stopped:
            raise ToolError(
                f"The search took over {SURVEY_SECONDS} s. Narrow the path or simplify the pattern."
            )
        if outcome.exit_code:
            raise ToolError(f"The search failed: {outcome.stderr[-300:]}")
        reply = json.loads(outcome.stdout)
        if "found" not in reply:
            raise Refused(reply["refused"]) if "refused" in reply else ToolError(reply["error"])
        return Findings([Found(**found) for found in reply["found"]], reply["truncated"], reply["unread"])

    async def _check_room(self, data: bytes | None) -> None:
        check_size(data)
        if data is not None and (personal := self._machine.personal):
            free = await asyncio.to_thread(free_bytes, self._folder, personal)
            if len(data) > free:
                raise ToolError(
                    f"The workspace has no room for that: it holds {personal.disk_mb} MB at most."
                )

    def _with_packages(self, terms: CommandSettings, names: Sequence[str]) -> CommandSettings:
        env, mounts = dict(terms.env), list(terms.reach.mounts)
        for name in names:
            if name.isidentifier() and (spec := find_spec(name)) and spec.submodule_search_locations:
                folder = Path(next(iter(spec.submodule_search_locations))).resolve()
                if not folder.is_relative_to(self._folder):
                    mounts.append(str(folder))
                env[f"PACKAGE_{name}"] = str(folder)
        return replace(terms, env=env, reach=replace(terms.reach, mounts=mounts))

    async def _join_desktop(self, child: Child, command: Command, env: Mapping[str, str]) -> None:
        if self._machine.confined or command.isolated:
            raise ToolError(
                "The execution host is sandboxed, so its desktop is out of reach. "
                "On the desktop's machine, run `populace executor --unconfined`."
            )
        environ = self._machine.environ
        session = {name: environ[name] for name in _SESSION if name in environ}
        await child.launch(_own_program(command.argv), "/", {**_users_own(environ), **session, **env})

    async def _confine(
        self, child: Child, argv: Sequence[str], workspace: Path | None, reach: Reach, env: Mapping[str, str]
    ) -> None:
        sandbox = find_bubblewrap(self._machine.environ)
        if not isinstance(sandbox, Bubblewrap):
            raise ToolError(f"This runs only in the sandbox, and {sandbox}.")
        attached, personal = self._machine.attached if workspace else {}, self._machine.personal
        env, in_place = {**_UNATTENDED, **env}, bool(workspace and not personal)
        options = sandbox.options(workspace, reach, env, self._private, attached, in_place=in_place)
        free = await asyncio.to_thread(free_bytes, self._folder, personal) if personal else 0
        limits = ulimits(free, personal.max_processes) if personal else ""
        if any("\0" in option for option in options):
            raise ValueError("a variable or a mount holds a NUL character")
        with tempfile.TemporaryFile() as file:
            file.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            file.seek(0)
            await child.launch(sandbox.argv(file.fileno(), reach, argv, limits), "/", {}, [file.fileno()])
        if personal:
            Meter.of(self._folder).watch(child, personal, free)

    async def _on_disk(self, operation: Callable[..., T], path: str, *arguments: Any) -> T:
        def operate() -> T:
            self._folder.mkdir(parents=True, exist_ok=True)
            return operation(path, *arguments)

        with _explained(path):
            return await asyncio.to_thread(operate)


def fleet_paths(home: Home, start_folder: Path, environ: Mapping[str, str]) -> list[Path]:
    """Where a fleet keeps its data and its secrets."""
    secrets_dir = environ.get("POPULACE_SECRETS_DIR")
    return [home.root, start_folder / ".env", *([Path(secrets_dir)] if secrets_dir else [])]


def check_size(data: bytes | None) -> None:
    if data and len(data) > MAX_FILE_BYTES:
        raise ToolError(f"That is {len(data):,} bytes, and one write takes at most {MAX_FILE_BYTES:,}.")


def _own_program(argv: Sequence[str]) -> list[str]:
    """Runs the `main` of one of populace's modules. Nothing in a workspace is on its import path."""
    packages = [str(Path(__file__).parents[3]), *(path for path in sys.path if os.path.isabs(path))]
    return [sys.executable, "-I", "-c", _OWN_MAIN, json.dumps(packages), *argv]


def _users_own(environ: Mapping[str, str]) -> dict[str, str]:
    """A list of what is known to be harmless, since any other variable may be somebody's key."""
    return {
        name: value
        for name, value in environ.items()
        if name.upper() in _INHERITED or name.startswith(("LC_", "XDG_"))
    }


@contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except Forbidden as error:
        raise Refused(str(error)) from None
    except OSError as error:
        raise ToolError(f"{subject}: {error.strerror}.") from None
    except (ValueError, OverflowError) as error:
        raise ToolError(f"{subject}: {error}.") from None
