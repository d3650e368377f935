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
MAX_JOURNAL_BYTES = 16 * 2**20
WITH = " · with "
"""In a journal's heading, between the time and the owner."""
_HEADING = re.compile(r"^## ", re.MULTILINE)
_LIKE_A_HEADING = re.compile(r"^(?=\\*## )", re.MULTILINE)
_ENTRY = re.compile(rb"(?ms)^## ([^\n]*)\n(.*?)(?=\n## |\Z)")
_ESCAPED = re.compile(r"^\\(?=\\*## )", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Entry:
    heading: str
    text: str

    @property
    def at(self) -> str:
        return self.heading.partition(WITH)[0]

    def is_with(self, owners: Collection[str]) -> bool:
        """For a journal's. "" stands for an entry that names nobody, which was typed into the file by hand."""
        return self.heading.strip().partition(WITH)[2] in map(spelled, owners)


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
    with suppress(FileNotFoundError), open(path, "r+b", opener=_without_links) as file:
        for found in _ENTRY.finditer(file.read()):
            entry = _entry(found)
            if (owners is None or entry.is_with(owners)) and (new := shorten(entry.text)) != entry.text:
                file.seek(found.start(2))
                file.write(new.encode(errors="surrogateescape").ljust(len(found[2])))


def blank(path: Path, is_wanted: Callable[[Entry], bool]) -> None:
    """Overwrite these entries with spaces, headings and all."""
    with suppress(FileNotFoundError), open(path, "r+b", opener=_without_links) as file:
        for found in _ENTRY.finditer(file.read()):
            if is_wanted(_entry(found)):
                file.seek(found.start())
                file.write(b" " * len(found[0]))
        file.flush()
        os.fsync(file.fileno())


def _entry(found: re.Match[bytes]) -> Entry:
    return Entry(*(each.decode(errors="surrogateescape") for each in found.groups()))


def spelled(owner: str) -> str:
    return quote(owner, safe=":@/", errors="replace")


def _without_links(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
