"""File operations that stay inside one folder, even while a command rearranges it.

No path is ever handed to the kernel whole. Each step opens one name in a folder that is already open, and
refuses to follow a link; links are read and resolved here. So a check and its use are the same act.
"""

import errno
import os
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from hashlib import file_digest
from io import BufferedReader
from pathlib import PurePosixPath
from typing import Literal

MAX_FILE_BYTES = 64 * 2**20

_MAX_STEPS = 256
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_CREDENTIALS = (
    "/.ssh/",
    "/.gnupg/",
    "/.aws/credentials/",
    "/.netrc/",
    "/.git-credentials/",
    "/.kube/config/",
)


class Forbidden(Exception):
    """The path leaves the workspace, or names what no tool may touch."""


@dataclass(frozen=True, slots=True)
class Chunk:
    data: bytes
    size: int
    """Of the whole file."""


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int


@dataclass(frozen=True, slots=True)
class Place:
    """A name in an open folder. It was no link when it was found, and need not exist."""

    folder: int
    name: str
    parts: tuple[str, ...]
    """The way to it from the workspace, with no links."""

    def open(self) -> BufferedReader:
        return open(self.descriptor(os.O_RDONLY), "rb")

    def descriptor(self, flags: int) -> int:
        # Without O_NONBLOCK, a named pipe would hold this thread for ever.
        descriptor = os.open(self.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=self.folder)
        if not stat.S_ISREG(kind := os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "Is a folder" if stat.S_ISDIR(kind) else "Is not a regular file")
        return descriptor

    @contextmanager
    def enter(self) -> Iterator[int]:
        descriptor = os.open(self.name, _FOLDER, dir_fd=self.folder)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def list_folder(descriptor: int) -> list[Entry]:
    entries = []
    for name in sorted(os.listdir(descriptor)):
        with suppress(FileNotFoundError):
            status = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
            match stat.S_IFMT(status.st_mode):
                case stat.S_IFREG:
                    entries.append(Entry(name, "file", status.st_size))
                case stat.S_IFDIR:
                    entries.append(Entry(name, "folder", 0))
                case other:
                    entries.append(Entry(name, "link" if other == stat.S_IFLNK else "other", 0))
    return entries


def printable(name: str) -> str:
    """A file's name as valid text, which a name on disk need not be."""
    return os.fsencode(name).decode(errors="replace")


def names_credentials(parts: Sequence[str]) -> bool:
    path = f"/{'/'.join(parts)}/".casefold()
    return any(known in path for known in _CREDENTIALS)


@dataclass(frozen=True, slots=True)
class Workspace:
    root: str
    aliases: Sequence[str] = ()
    """Other absolute paths that mean `root`."""
    hidden: Sequence[str] = ()
    """Paths inside it that belong to the fleet."""

    def read(self, path: str, offset: int, limit: int) -> Chunk | None:
        with suppress(FileNotFoundError), self.find(path) as place, place.open() as file:
            file.seek(offset)
            return Chunk(file.read(min(limit, MAX_FILE_BYTES)), os.fstat(file.fileno()).st_size)
        return None

    def write(self, path: str, data: bytes | None, expect: str | None) -> bool:
        with self.find(path, make_folders=data is not None) as place:
            status, digest = None, ""
            with suppress(FileNotFoundError), place.open() as old:
                status = os.fstat(old.fileno())
                digest = file_digest(old, "sha256").hexdigest() if expect else "any"
            if expect not in (None, digest):
                return False
            if status and not status.st_mode & 0o222:
                raise OSError(errno.EACCES, "Is read-only")
            if data is None:
                os.unlink(place.name, dir_fd=place.folder)
            else:
                _replace(place, data, status)
        return True

    def append(self, path: str, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with self.find(path, make_folders=True) as place, open(place.descriptor(flags), "ab", 0) as file:
            size = os.fstat(file.fileno()).st_size
            if file.write(data) < len(data):
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.fsync(file.fileno())

    def entries(self, path: str) -> list[Entry]:
        with self.find(path) as place, place.enter() as folder:
            return [Entry(printable(entry.name), entry.kind, entry.size) for entry in list_folder(folder)]

    def protects(self, parts: Sequence[str]) -> bool:
        path = f"{'/'.join(parts)}/".casefold()  # macOS ignores letter case
        return names_credentials(parts) or any(path.startswith(f"{h}/".casefold()) for h in self.hidden)

    @contextmanager
    def find(self, path: str, make_folders: bool = False) -> Iterator[Place]:
        with ExitStack() as opened:
            folders = [os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)]
            opened.callback(os.close, folders[0])
            parts: list[str] = []
            ahead = self._steps(path, path)
            for _ in range(_MAX_STEPS):
                if not ahead:
                    yield Place(folders[-1], ".", tuple(parts))
                    return
                name = ahead.pop(0)
                if name == "..":
                    if not parts:
                        raise Forbidden(f"{path} is outside the workspace.")
                    del folders[-1], parts[-1]
                elif self.protects([*parts, name]):
                    raise Forbidden(f"{path} holds credentials or the fleet's own data.")
                elif (target := _link_target(folders[-1], name)) is not None:
                    if target.startswith("/"):
                        del folders[1:], parts[:]
                    ahead[:0] = self._steps(target, path)
                elif not ahead:
                    yield Place(folders[-1], name, (*parts, name))
                    return
                else:
                    if make_folders and ".." not in ahead:
                        with suppress(FileExistsError):
                            os.mkdir(name, dir_fd=folders[-1])
                    folders.append(os.open(name, _FOLDER, dir_fd=folders[-1]))
                    opened.callback(os.close, folders[-1])
                    parts.append(name)
            raise OSError(errno.ELOOP, "Too many links or folders on the way")

    def _steps(self, path: str, asked: str) -> list[str]:
        pure = PurePosixPath(path)
        if not pure.is_absolute():
            return list(pure.parts)
        for root in (self.root, *self.aliases):
            if pure.is_relative_to(root):
                return list(pure.relative_to(root).parts)
        raise Forbidden(f"{asked} is outside the workspace.")


def _link_target(folder: int, name: str) -> str | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT):
            return None
        raise


def _replace(place: Place, data: bytes, old: os.stat_result | None) -> None:
    staged = f".staged-{uuid.uuid4().hex}"
    descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=place.folder)
    try:
        with open(descriptor, "wb") as file:
            if old:
                with suppress(OSError):  # only root may give a file away
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, old.st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(staged, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(staged, dir_fd=place.folder)
        raise
