"""What a project needs from outside its workspace: its environment's Python, and its git worktree's repository.

A command can rewrite the files that name these. So each is shown only if the place itself proves what it is.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from entities.capabilities.execution.workspace import Forbidden, Workspace

ENVIRONMENTS = (".venv", "venv")


@dataclass(frozen=True, slots=True)
class Mount:
    source: Path
    shown: Path
    writable: bool = False


def project_mounts(workspace: Path, private: Sequence[Path]) -> list[Mount]:
    """For projects at the top of the workspace, or one folder down."""

    def named(pattern: str, key: str) -> Iterator[tuple[Path, Path]]:
        """Each such file, with the place outside that it names."""
        for file in (*workspace.glob(pattern), *workspace.glob(f"*/{pattern}")):
            if found := re.search(rf"^{key}\s*(.+?)\s*$", _text(workspace, file), re.M):
                place = Path(os.path.normpath(file.parent / found[1]))
                ways = (place, Path(os.path.realpath(place)))
                if not any(way.is_relative_to(top) for way in ways for top in (workspace, *private)):
                    yield file, place

    mounts: list[Mount] = []
    with suppress(OSError, ValueError):
        for name in ENVIRONMENTS:
            for _, programs in named(f"{name}/pyvenv.cfg", "home ="):
                mounts += _python(programs.parent)
        for file, place in named(".git", "gitdir:"):
            mounts += _repository(file, place.resolve())
    return list(dict.fromkeys(mounts))


def stands_alone(prefix: Path) -> bool:
    """Whether an installation has a folder to itself, and is not mixed with the system's or the user's files."""
    return not (prefix.is_relative_to("/usr") or prefix.name in ("", ".local") or prefix == Path.home())


def _python(prefix: Path) -> Iterator[Mount]:
    real = prefix.resolve()
    if stands_alone(real) and stands_alone(prefix) and any(real.glob("lib/python3*/os.py")):
        for name in ("bin", "lib", "include"):
            if (real / name).is_dir():
                yield from (Mount(real / name, top / name) for top in (real, prefix))


def _repository(link: Path, own: Path) -> Iterator[Mount]:
    """Git keeps the way back to each worktree. The repository's settings and hooks stay read-only."""
    shared = own.parent.parent
    if own.parent.name != "worktrees" or any((folder / "HEAD").exists() for folder in shared.parents):
        return
    if Path(os.path.normpath(own / _text(own, own / "gitdir").strip())) == link:
        yield Mount(shared, shared)
        for folder in (own, shared / "objects", shared / "refs", shared / "logs"):
            if folder.is_dir():
                yield Mount(folder, folder, writable=True)


def _text(top: Path, file: Path) -> str:
    with suppress(OSError, Forbidden):
        if chunk := Workspace(str(top)).read(str(file), 0, 8192):
            return os.fsdecode(chunk.data)
    return ""
