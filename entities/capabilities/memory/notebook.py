"""Markdown files in an Entity's folder that grow by whole entries.

Locks can't be trusted there, so no byte ever moves: an entry is one appending write, by the Entity's actor.
"""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from entities.interface import ToolError

JOURNAL = "journal.md"
WITH = " · with "
"""In a journal's heading, between the time and the owner."""
_HEADING = re.compile(r"^## ", re.MULTILINE)
_LIKE_A_HEADING = re.compile(r"^(?=\\*## )", re.MULTILINE)
_ESCAPED = re.compile(r"^\\(?=\\*## )", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Entry:
    heading: str
    text: str


def append(path: Path, entry: Entry, max_bytes: int) -> None:
    """No text can pass for a heading, and so for an entry of its own."""
    text = _LIKE_A_HEADING.sub(r"\\", entry.text.replace("\r", "\n"))
    data = f"\n## {' '.join(entry.heading.split())}\n\n{text}\n".encode(errors="replace")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", opener=_without_links) as file:
        if file.tell() + len(data) > max_bytes:
            raise ToolError(f"{path.name} is full at {max_bytes // 1024:,} KiB. An Operator must shorten it.")
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def entries(path: Path, max_bytes: int) -> list[Entry]:
    """Oldest first. Of a file that has grown past the limit by hand, only the end is read."""
    try:
        with open(path, "rb", opener=_without_links) as file:
            file.seek(max(os.fstat(file.fileno()).st_size - max_bytes, 0))
            text = re.sub(r"\r\n?", "\n", file.read(max_bytes).decode("utf-8-sig", errors="replace"))
    except FileNotFoundError:
        return []
    preface, *parts = _HEADING.split(text)
    split = (part.partition("\n") for part in ([f"\n{preface}"] if preface.strip() else []) + parts)
    return [Entry(heading.strip(), _ESCAPED.sub("", body).strip()) for heading, _, body in split]


def erase(path: Path, owners: Collection[str] | None, shorten: Callable[[str], str]) -> None:
    """Overwrite the entries of these owners, or all, where they stand."""
    endings = tuple(f"{WITH}{spelled(owner)}" for owner in owners or ())
    with suppress(FileNotFoundError), open(path, "r+b", opener=_without_links) as file:
        for entry in re.finditer(rb"(?ms)^## ([^\n]*)\n(.*?)(?=\n## |\Z)", file.read()):
            heading, text = (each.decode(errors="surrogateescape") for each in entry.groups())
            if (owners is None or heading.strip().endswith(endings)) and (new := shorten(text)) != text:
                file.seek(entry.start(2))
                file.write(new.encode(errors="surrogateescape").ljust(len(entry[2])))


def spelled(owner: str) -> str:
    return quote(owner, safe=":@/", errors="replace")


def _without_links(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
