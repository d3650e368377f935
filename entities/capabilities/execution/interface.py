"""What every back end offers. Each failure is a `ToolError`, and a path that leaves the workspace is `Refused`."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Literal

from entities.capabilities.execution.survey import Findings, Query
from entities.capabilities.execution.workspace import MAX_FILE_BYTES, Chunk, Entry
from entities.interface import Result, ToolError

Stop = Literal["timeout", "killed", "flood", "abandoned", "disk", "memory", "processes"]

_STOPS: dict[Stop, str] = {
    "timeout": "It ran out of time and was killed.",
    "killed": "It was killed on request.",
    "flood": "It was killed for printing too much. Send its output to a file.",
    "abandoned": "The executor lost contact with this Entity and killed it.",
    "disk": "It was killed because the workspace is full. Delete some files.",
    "memory": "It was killed because this workspace's commands used too much memory.",
    "processes": "It was killed because too many processes ran in this workspace.",
}


@dataclass(frozen=True, slots=True)
class Command:
    argv: Sequence[str]
    timeout: float | None = None
    stdin: str = ""
    interactive: bool = False
    """Its stdin stays open for `send`, and its stdout goes to `receive` and not to the outcome."""
    isolated: bool = False
    """It gets an empty workspace, and no network, `env` or `mounts`. This needs bubblewrap on any back end."""
    packages: Sequence[str] = ()
    """Top-level Python packages that hold programs. `$PACKAGE_<name>` is the folder of each one that is
    installed beside populace on the machine that runs the command, and the sandbox shows it."""
    desktop: bool = False
    """`argv` is one of populace's own modules and its arguments. The host's Python runs it in the desktop
    session of the host's user, which only an unconfined host allows."""


def shell(line: str) -> list[str]:
    """The `argv` that runs a command line: in bash, or in sh where there is no bash."""
    return ["/bin/sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0"; exec /bin/sh -c "$0"', line]


@dataclass(frozen=True, slots=True)
class Outcome:
    exit_code: int | None
    """None while it runs, and 128 + n after signal n."""
    stdout: str
    stderr: str
    stopped: Stop | None = None

    def result(self, process_id: str | None = None) -> Result:
        """As the model reads it. A command that ran to its end is no error, whatever its exit code."""
        state = "Still running." if self.exit_code is None else f"Exit code {self.exit_code}."
        parts = [
            f"Process {process_id}: " * bool(process_id)
            + state
            + (f" {_STOPS[self.stopped]}" if self.stopped else ""),
            self.stdout and f"Output:\n{self.stdout.removesuffix(chr(10))}",
            self.stderr and f"Errors:\n{self.stderr.removesuffix(chr(10))}",
        ]
        facts = {"process_id": process_id, "running": self.exit_code is None, **asdict(self)}
        return Result(
            "\n".join(filter(None, parts)), is_error=self.stopped not in (None, "killed"), facts=facts
        )


class Process(ABC):
    """Whoever starts one kills it. Failing that, it dies with the actor."""

    @property
    @abstractmethod
    def running(self) -> bool: ...

    @abstractmethod
    async def wait(self, seconds: float | None = None) -> Outcome:
        """Wait for its end, or for this long, and return all there is so far."""

    @abstractmethod
    async def kill(self) -> Outcome:
        """End its whole tree. Harmless if it has ended."""

    @abstractmethod
    async def send(self, data: bytes) -> None: ...

    @abstractmethod
    async def receive(self) -> bytes:
        """The next bytes of its stdout, or none once it has ended. For one reader."""


class Execution(ABC):
    """A workspace and the processes in it. Paths start at the workspace."""

    def __init__(self, updating: asyncio.Lock) -> None:
        self._updating = updating

    @abstractmethod
    async def root(self) -> str:
        """The workspace's path as commands see it. They start there."""

    @abstractmethod
    async def start(self, command: Command) -> Process: ...

    @abstractmethod
    async def read_chunk(self, path: str, offset: int, limit: int) -> Chunk | None:
        """None if there is no such file."""

    @abstractmethod
    async def write(self, path: str, data: bytes | None, expect: str | None = None) -> bool:
        """Replace the file all at once, making its folders, or with None remove it.

        Given `expect`, the SHA-256 of the file ("" for no file), do nothing and return False if it differs.
        """

    @abstractmethod
    async def append(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    async def entries(self, path: str) -> list[Entry]: ...

    @abstractmethod
    async def survey(self, query: Query) -> Findings: ...

    async def run(self, command: Command) -> Outcome:
        """Run to the end. Cancelling kills the tree."""
        process = await self.start(command)
        try:
            return await process.wait()
        finally:
            if process.running:
                await process.kill()

    async def read(self, path: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
        if (data := await self._read_whole(path, max_bytes)) is None:
            raise ToolError(f"{path}: no such file.")
        return data

    async def update(self, path: str, change: Callable[[bytes | None], bytes | None]) -> bytes | None:
        """Replace a file with `change` of it, losing no write that comes between. None stands for no file."""
        async with self._updating:
            for _ in range(3):
                old = await self._read_whole(path, MAX_FILE_BYTES)
                new = await asyncio.to_thread(change, old)
                if await self.write(path, new, "" if old is None else sha256(old).hexdigest()):
                    return new
        raise ToolError(f"{path} keeps changing, so it was left alone. Stop what writes to it and try again.")

    async def fingerprint(self, skip: Sequence[str] = ()) -> dict[str, str]:
        """A digest of each source file: all that git would not ignore, less the .gitignore patterns in `skip`."""
        findings = await self.survey(Query("digests", skip=list(skip), limit=200_000))
        if findings.truncated:
            raise ToolError(
                "The workspace has too many files to compare. List the generated ones in .gitignore."
            )
        return {found.path: found.text for found in findings.found}

    async def _read_whole(self, path: str, max_bytes: int) -> bytes | None:
        chunk = await self.read_chunk(path, 0, max_bytes)
        if chunk and chunk.size > max_bytes:
            raise ToolError(f"{path} has {chunk.size:,} bytes, and the limit here is {max_bytes:,}.")
        return chunk.data if chunk else None
