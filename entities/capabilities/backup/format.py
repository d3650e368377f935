"""A backup is a ZIP file: `backup.json`, `tables/<name>.jsonl` with one row a line, and `home/`."""

import os
import string
from urllib.parse import quote, unquote_to_bytes

from pydantic import BaseModel

from entities.capabilities.archive.format import Contents

FORMAT = 1
MANIFEST, HOME = "backup.json", "home/"
KEY_CHECK = "backup"
"""The purpose of the value that shows whether a key is the backup's."""

_PLAIN = string.punctuation.replace("%", "").replace("\\", "") + " "


class Backup(BaseModel):
    format: int
    release: str
    fleet: str
    home: str
    """Where it was."""
    taken_at: float
    migrations: list[int]
    capabilities: dict[str, int]
    """The last migration of each capability that has its own."""
    tables: dict[str, Contents] = {}
    files: int = 0
    key_check: str | None = None
    notes: list[str] = []

    def line(self) -> str:
        entities, events = (self.tables[name].rows for name in ("entities", "events"))
        return f"Entities: {entities:,}, events: {events:,}, files: {self.files:,}"


def entry_name(path: str) -> str:
    """A file's name may be any bytes."""
    return HOME + quote(os.fsencode(path), safe=_PLAIN)


def path_in_home(entry: str) -> str:
    return os.fsdecode(unquote_to_bytes(entry.removeprefix(HOME)))
