"""The folder that is deployed, and its copy in the home, which outlives the job."""

import filecmp
import json
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from entities.base.errors import ConfigError, UserError
from entities.base.home import Home
from entities.catalog.files import Bundle, load

MAX_BYTES = 512 * 2**20
MAX_FILES = 200_000
LEFT_OUT = frozenset({".git", ".venv", "__pycache__"})
_LISTING = "deployed.json"
_DOTENV = re.compile(r".*\.env|\.env\.(?!(example|sample|template)$).+", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Folder:
    root: Path
    files: list[str]
    """Relative to the root."""
    bundle: Bundle

    @classmethod
    def read(cls, paths: Sequence[Path], start: Path, home: Home) -> "Folder":
        """The folder is `start` if it holds all the paths, else the innermost that does."""
        paths = [Path(os.path.abspath(start / path.expanduser())) for path in paths]
        root = start
        if start in (Path.home(), Path(start.anchor)) or not all(
            path.is_relative_to(start) for path in paths
        ):
            root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
        bundle = load(paths, root).moved(
            lambda folder: home.deployed / (folder.relative_to(root) if folder.is_relative_to(root) else "")
        )
        return cls(root, _list(root, home), bundle)

    def differing(self, home: Home) -> list[str]:
        try:
            return [name for name in self.files if not _same(self.root / name, home.deployed / name)]
        except OSError as error:
            raise UserError(f"Can't compare the folder with {home.deployed}: {error}") from None

    def dropped(self, home: Home) -> list[str]:
        """What earlier deployments copied and this one lacks."""
        return sorted(set(_copied(home)) - set(self.files))

    def copy(self, home: Home) -> list[str]:
        """Replace each file that differs, whole, and name them. What commands have made in the copy stays."""
        differing = self.differing(home)
        home.write(_LISTING, json.dumps(sorted({*_copied(home), *self.files})))
        try:
            home.deployed.mkdir(exist_ok=True)
            for name in differing:
                _replace(self.root / name, home.deployed, name)
        except OSError as error:
            raise UserError(f"Can't copy the folder to {home.deployed}: {error}") from None
        return differing

    def prune(self, home: Home) -> None:
        for name in self.dropped(home):
            file = home.deployed / name
            if file.parent.resolve() == (home.deployed.resolve() / name).parent:  # not through a link
                with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                    file.unlink()
        home.write(_LISTING, json.dumps(self.files))


def _list(root: Path, home: Home) -> list[str]:
    found, size = [], 0
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in LEFT_OUT and Path(parent, name) != home.root]
        for name in files + [name for name in folders if Path(parent, name).is_symlink()]:
            path = Path(parent, name)
            if _DOTENV.fullmatch(name):
                raise ConfigError(
                    f"The folder holds {path.relative_to(root)}, and all of {root} would be copied. Take the "
                    "file out. If it came through `ray job submit`, everyone on the cluster could read it, so "
                    "replace its keys. Secrets belong in each node's environment, $POPULACE_SECRETS_DIR or "
                    f"{home.root / '.env'}."
                )
            if path.is_symlink() or path.is_file():
                found.append(str(path.relative_to(root)))
                size += path.lstat().st_size
        if size > MAX_BYTES or len(found) > MAX_FILES:
            raise ConfigError(
                f"{root} holds more than {MAX_BYTES // 2**20} MiB or {MAX_FILES:,} files, and would be copied "
                "into the home. Deploy from a folder with only the fleet's files."
            )
    return sorted(found)


def _copied(home: Home) -> list[str]:
    return list(json.loads(home.read(_LISTING) or "[]"))


def _same(source: Path, copy: Path) -> bool:
    if source.is_symlink() or copy.is_symlink():
        return source.is_symlink() and copy.is_symlink() and source.readlink() == copy.readlink()
    return (
        copy.is_file()
        and source.stat().st_mode & 0o100 == copy.stat().st_mode & 0o100
        and filecmp.cmp(source, copy, shallow=False)
    )


def _replace(source: Path, root: Path, name: str) -> None:
    copy = root / name
    for parent in (root / parent for parent in reversed(Path(name).parents[:-1])):
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
        parent.mkdir(exist_ok=True)
    staged = shutil.copy(source, copy.with_name(f".staged-{uuid.uuid4().hex}"), follow_symlinks=False)
    if copy.is_dir() and not copy.is_symlink():
        shutil.rmtree(copy)
    os.replace(staged, copy)
