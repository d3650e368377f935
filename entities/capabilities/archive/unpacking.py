"""Takes an archive's files out into a new folder. Nothing lands outside it, and no link leads out of it."""

import calendar
import errno
import os
import shutil
import stat
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from entities.capabilities.archive.format import FILES, BadArchive
from entities.interface import TooLarge

MAX_LINK_BYTES = 4096
MAX_DEPTH = 200


def unpack(archive: ZipFile, folder: Path) -> None:
    folder.mkdir()
    folder = folder.resolve()
    needed, free = sum(entry.file_size for entry in archive.infolist()), shutil.disk_usage(folder).free
    if needed > free:
        raise TooLarge(f"The archive unpacks to {needed // 2**20:,} MiB, and {free // 2**20:,} MiB are free.")
    entries = [
        entry for entry in archive.infolist() if entry.filename.startswith(FILES) and entry.filename != FILES
    ]
    # Links come last, when every folder is a real one and there is nothing left to write through them.
    for entry in sorted(entries, key=_is_link):
        parts = entry.filename.removeprefix(FILES).removesuffix("/").split("/")
        if {"", ".", ".."} & set(parts) or len(parts) > MAX_DEPTH:
            raise _refusal(entry, "is not a path inside the Entity's folder")
        try:
            _place(archive, entry, folder.joinpath(*parts), folder)
        except (FileExistsError, NotADirectoryError):
            raise _refusal(entry, "clashes with another entry, if only by letter case") from None
        except ValueError:
            raise _refusal(entry, "is damaged") from None
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise _refusal(entry, "has a name that is too long for this disk") from None
            raise


def _place(archive: ZipFile, entry: ZipInfo, path: Path, folder: Path) -> None:
    if _is_link(entry):
        if entry.file_size > MAX_LINK_BYTES or os.path.realpath(path.parent) != str(path.parent):
            raise _refusal(entry, "is a link that no export makes")
        target = os.fsdecode(archive.read(entry))
        # With `..` at the start only, it climbs through real folders, so no chain of such links can get out.
        above = target.split("/").count("..")
        if (
            os.path.isabs(target)
            or os.path.normpath(target) != target
            or above >= len(path.relative_to(folder).parts)
        ):
            raise _refusal(entry, "is a link that leads outside the Entity's folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.symlink_to(target)
    if entry.is_dir():
        return path.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(entry) as packed, path.open("xb") as file:
        shutil.copyfileobj(packed, file)
    path.chmod(entry.external_attr >> 16 & 0o755 | 0o600)
    changed = calendar.timegm(entry.date_time)
    os.utime(path, (changed, changed))


def _is_link(entry: ZipInfo) -> bool:
    return stat.S_ISLNK(entry.external_attr >> 16)


def _refusal(entry: ZipInfo, fault: str) -> BadArchive:
    return BadArchive(f"In the archive, {entry.filename[:200]!a} {fault}.")
