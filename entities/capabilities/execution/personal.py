"""The workspace of someone whose calls run only because they are trusted, and the limits on it."""

import asyncio
import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from pydantic import Field

from entities.capabilities.execution.child import Child
from entities.capabilities.execution.interface import Stop
from entities.interface import ToolError

FOLDER = "workspaces"
MAX_COMMANDS = 8
MEASURE_EVERY_SECONDS = 0.1
_LEAST_BYTES = 4096
"""What an empty file counts as, which bounds their number."""


@dataclass(frozen=True, slots=True)
class Personal:
    name: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    disk_mb: int
    memory_mb: int
    max_processes: int
    max_seconds: float


def personal_workspace(entity_folder: Path, owner: str) -> Path:
    return entity_folder / FOLDER / sha256(owner.encode(errors="replace")).hexdigest()[:16]


def remove(folder: Path) -> None:
    """`shutil.rmtree` fails on a folder that a command made read-only, or nested deeply."""
    if folder.exists():
        subprocess.run(["chmod", "-R", "u+rwx", folder], capture_output=True)
        if subprocess.run(["rm", "-rf", folder], capture_output=True).returncode:
            raise ToolError(f"{folder} could not be removed.")


def free_bytes(folder: Path, limits: Personal) -> int:
    """Below zero if it holds too much. A folder that can't be looked into counts as the whole allowance."""
    allowed = limits.disk_mb * 2**20
    free, ahead = allowed, [str(folder)]
    while ahead:
        try:
            with os.scandir(ahead.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        free -= max(entry.stat(follow_symlinks=False).st_blocks * 512, _LEAST_BYTES)
                        ahead += [entry.path] if entry.is_dir(follow_symlinks=False) else []
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            free -= allowed
    return free


class Meter:
    """Measures one workspace's commands together, and stops them all at a limit.

    The kernel's own limits hold for one file or one process, and its limit on processes does not bind root.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._children: list[Child] = []
        self._task: asyncio.Task[None] | None = None

    @classmethod
    def of(cls, folder: Path) -> "Meter":
        return _METERS.get(folder) or cls(folder)

    def watch(self, child: Child, limits: Personal, free: int) -> None:
        """A workspace that is already too full may stay so, or nothing could be deleted from it."""
        self._limits, self._least_free = limits, min(free, 0)
        self._children = [*(other for other in self._children if other.running), child]
        _METERS[self._folder] = self
        self._task = self._task or asyncio.create_task(self._measure())
        if len(self._children) > MAX_COMMANDS:
            child.stop("processes")

    async def _measure(self) -> None:
        try:
            while running := [child for child in self._children if child.running]:
                if passed := await asyncio.to_thread(self._passed, [child.pid for child in running]):
                    for child in running:
                        child.stop(passed)
                await asyncio.sleep(MEASURE_EVERY_SECONDS)
        finally:
            del _METERS[self._folder]

    def _passed(self, pids: Iterable[int]) -> Stop | None:
        import psutil

        processes = []
        for pid in pids:
            with suppress(psutil.Error):
                processes += psutil.Process(pid).children(recursive=True)
        threads = memory = 0
        unlinked: dict[tuple[int, int], int] = {}
        for process in processes:
            with suppress(psutil.Error, OSError):
                threads += process.num_threads()
                memory += process.memory_info().rss
                unlinked |= _unlinked_files(process.pid)
            if threads > self._limits.max_processes:
                return "processes"
        if memory > self._limits.memory_mb * 2**20:
            return "memory"
        free = free_bytes(self._folder, self._limits) - sum(unlinked.values())
        return "disk" if free < self._least_free else None


_METERS: dict[Path, Meter] = {}


def _unlinked_files(pid: int) -> dict[tuple[int, int], int]:
    """The sizes of the files that it holds open, and that no folder shows."""
    sizes = {}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if not (status := descriptor.stat()).st_nlink:
                sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sizes
