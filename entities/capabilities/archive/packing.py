"""Puts an Entity's files into an archive. No link is followed, even one that appears meanwhile."""

import io
import os
import re
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from entities.capabilities.archive.format import FILES, check_size
from entities.capabilities.archive.secrets import KnownSecrets
from entities.catalog.problems import listed

COMPRESSION_LEVEL = 1
MAX_DOTENV_BYTES = 2**20
MAX_NOTES_BYTES = 64 * 2**20
WORKSPACE = "workspace"

_DOTENV = re.compile(r"\.env(?:rc|\.(?!example$|sample$|template$|dist$).*)?|.*\.env", re.IGNORECASE)
_CREDENTIALS = re.compile(
    r"\.(?:ssh|aws|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|git-credentials)|id_(?:rsa|dsa|ecdsa|ed25519)"
    r"|.*\.(?:p12|pfx|keystore)",
    re.IGNORECASE,
)
_OWN_NOTES = re.compile(r"[^/]+\.md|logs/[^/]+")
"""In these, as in the log, a secret is masked. Any other file is either whole or left out."""
_PRIVATE_KEY = re.compile(rb'(?:^|"private_key": ")-----BEGIN [A-Z ]*PRIVATE KEY', re.MULTILINE)
_GIT_PASSWORD = re.compile(rb"https?://[^/@\s]+@|extraheader", re.IGNORECASE)
_ZIP_TIMES = (315_619_200, 4_354_732_800)  # 1980 to 2107


@dataclass(frozen=True, slots=True)
class Found:
    path: str
    """In the Entity's folder, as it will be."""
    root: Path
    place: Path
    parent: int
    """A descriptor of its folder, which lasts until the next is found."""
    status: os.stat_result

    def open(self) -> IO[bytes]:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        return open(os.open(self.place.name, flags, dir_fd=self.parent), "rb")


def changed_at(status: os.stat_result) -> tuple[int, int, int, int, int, int]:
    return time.gmtime(min(max(status.st_mtime, _ZIP_TIMES[0]), _ZIP_TIMES[1]))[:6]


class Packer:
    def __init__(
        self,
        folder: Path,
        workspace: Path | None,
        private: Collection[Path],
        known: KnownSecrets,
        into: str = FILES,
    ) -> None:
        """A `workspace` takes the place of the folder's own. What is `private` is the fleet's, and may lie in it."""
        self._roots: Mapping[str, Path] = {"": folder.resolve()} | (
            {WORKSPACE: workspace.resolve()} if workspace else {}
        )
        self._private = {path.resolve() for path in private} | set(self._roots.values())
        self._known, self._into = known, into
        self._left_out: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def survey(self) -> None:
        """Refuse early what is too large, and learn the secrets in `.env` files, which the log may quote."""
        from dotenv import dotenv_values

        size = 0
        for count, found in enumerate(self._walk(), 1):
            check_size(count, size := size + found.status.st_size)
            if stat.S_ISREG(found.status.st_mode) and _DOTENV.fullmatch(found.place.name):
                with suppress(OSError), found.open() as file:
                    text = file.read(MAX_DOTENV_BYTES).decode("utf-8-sig", errors="replace")
                    for name, value in dotenv_values(stream=io.StringIO(text), interpolate=False).items():
                        self._known.add_variable(name, value or "")

    def pack(self, archive: ZipFile) -> int:
        """Return the number of files."""
        count = 0
        for found in self._walk():
            with suppress(FileNotFoundError):  # the Entity may be at work
                if reason := self._add(archive, found):
                    self._leave_out(found.path, reason)
                else:
                    count += stat.S_ISREG(found.status.st_mode)
        return count

    def notes(self) -> list[str]:
        return [f"Left out, {reason}: {listed(list(paths), 30)}." for reason, paths in self._left_out.items()]

    def _walk(self) -> Iterator[Found]:
        for prefix, root in self._roots.items():
            if not root.is_dir():
                continue
            for top, folders, files, parent in os.fwalk(root, onerror=self._unreadable):
                for name in sorted([*folders, *files]):
                    place = Path(top, name)
                    path = Path(prefix, place.relative_to(root)).as_posix()
                    if reason := self._barred(path, place):
                        self._leave_out(path, reason)
                    if reason or place in self._private:
                        with suppress(ValueError):
                            folders.remove(name)
                        continue
                    with suppress(FileNotFoundError):
                        yield Found(path, root, place, parent, os.lstat(name, dir_fd=parent))

    def _unreadable(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            self._leave_out(str(error.filename), "as unreadable")

    def _leave_out(self, path: str, reason: str) -> None:
        self._left_out[reason][path.encode(errors="replace").decode()] = None

    def _barred(self, path: str, place: Path) -> str | None:
        if path != path.encode(errors="replace").decode():
            return "for a name that is not UTF-8"
        if _CREDENTIALS.fullmatch(place.name):
            return "as secrets"
        if path == WORKSPACE and self._roots.get(WORKSPACE, place) != place:
            return "as workspace_dir stands in its place"
        return None

    def _add(self, archive: ZipFile, found: Found) -> str | None:
        """Return the reason if it is left out."""
        mode, changed = found.status.st_mode, changed_at(found.status)
        entry = ZipInfo(self._into + found.path + "/" * stat.S_ISDIR(mode), changed)
        entry.external_attr, entry.file_size = mode << 16, found.status.st_size
        if stat.S_ISDIR(mode):
            archive.writestr(entry, b"")
        elif stat.S_ISLNK(mode):
            target = Path(os.path.realpath(found.place))
            if not target.is_relative_to(found.root):
                return "as links that lead outside"
            archive.writestr(entry, os.fsencode(os.path.relpath(target, found.place.parent)))
        elif not stat.S_ISREG(mode):
            return "as neither files nor folders"
        else:
            return self._copy(archive, found, entry)
        return None

    def _copy(self, archive: ZipFile, found: Found, entry: ZipInfo) -> str | None:
        try:
            file = found.open()
        except PermissionError:
            return "as unreadable"
        with file:
            head = file.read(64 * 1024)
            file.seek(0)
            if _OWN_NOTES.fullmatch(found.path) and found.status.st_size <= MAX_NOTES_BYTES:
                text = self._known.masked(file.read(MAX_NOTES_BYTES).decode(errors="surrogateescape"))
                archive.writestr(
                    entry, text.encode(errors="surrogateescape"), ZIP_DEFLATED, COMPRESSION_LEVEL
                )
                return None
            if (
                _DOTENV.fullmatch(found.place.name)
                or _PRIVATE_KEY.search(head)
                or (found.path.endswith(".git/config") and _GIT_PASSWORD.search(head))
                or self._known.are_in(file)
            ):
                return "as secrets"
            file.seek(0)
            entry.compress_type = ZIP_DEFLATED
            entry._compresslevel = COMPRESSION_LEVEL  # type: ignore[attr-defined]  # public from Python 3.13
            with archive.open(entry, "w", force_zip64=True) as packed:
                shutil.copyfileobj(file, packed)
        return None
