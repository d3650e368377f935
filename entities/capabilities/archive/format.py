"""An archive is a ZIP file: `manifest.json`, `tables/<name>.jsonl` with one row a line, and `files/`."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, FileIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from pydantic import BaseModel, Field, ValidationError

from entities.base.json_size import check_values
from entities.config.declaration import ID_PATTERN
from entities.interface import TooLarge, UserError, explain

FORMAT = 1
MANIFEST, TABLES, FILES = "manifest.json", "tables/", "files/"

MAX_BYTES = 32 * 2**30
"""Packed or unpacked."""
MAX_ENTRIES = 500_000
LISTING_BYTES_PER_ENTRY = 1024
MAX_RATIO = 250
"""Above what export's own compression can reach, and below a bomb's."""
ANY_RATIO_BELOW_BYTES = 64 * 2**20
MAX_MANIFEST_BYTES = 64 * 2**20
MAX_MANIFEST_VALUES = 200_000
MAX_ROW_BYTES = 256 * 2**20

Body = dict[str, Any]


class BadArchive(UserError):
    code = "BAD_ARCHIVE"


class Blueprint(BaseModel):
    """What the Entity is declared to be, and the shared documents that this draws on."""

    declaration: Body
    templates: dict[str, Body] = {}
    """Those it extends, the furthest first."""
    defaults: Body = {}
    """The old fleet's `default.yaml`. It is only compared with the new one's."""
    skills: dict[str, Body] = {}
    grants: list[str] = []
    """As they stood, which may differ from those declared."""
    paused: bool = False


class Counters(BaseModel):
    epoch: int = Field(ge=0, lt=2**53)
    seq: int = Field(ge=0, lt=2**53)


class Contents(BaseModel):
    columns: list[str]
    rows: int


class Manifest(BaseModel):
    format: int
    release: str
    migrations: list[int]
    capabilities: dict[str, int] = {}
    """The last migration of each capability that has its own."""
    entity: str = Field(pattern=f"^{ID_PATTERN}$")
    exported_at: float
    blueprint: Blueprint
    actors: dict[str, Counters] = {}
    tables: dict[str, Contents] = {}
    files: int = 0
    has_workspace: bool = False
    """`files/workspace/` came from `tools.execution.workspace_dir`."""
    notes: list[str] = []
    """What was left out or changed."""


class Summary(BaseModel):
    id: str
    rows: dict[str, int]
    files: int
    notes: list[str]

    @classmethod
    def of(cls, manifest: Manifest, notes: list[str]) -> "Summary":
        rows = {name: contents.rows for name, contents in manifest.tables.items()}
        return cls(id=manifest.entity, rows=rows, files=manifest.files, notes=manifest.notes + notes)

    def line(self) -> str:
        return f"events: {self.rows.get('events', 0):,}, files: {self.files:,}"


class _ArchiveFile(BufferedReader):
    """Counts the entries as `ZipFile` reads their list, before it spends 500 bytes of memory on each."""

    is_listed = False

    def read(self, size: int | None = -1) -> bytes:
        if self.is_listed:
            return super().read(size)
        check_size((size or 0) // LISTING_BYTES_PER_ENTRY, 0)
        data = super().read(size)
        check_size(data.count(b"PK\1\2"), 0)
        return data


@contextmanager
def opened(path: Path) -> Iterator[ZipFile]:
    """An archive that is within the limits. No entry gives more than the size it states."""
    try:
        with _ArchiveFile(FileIO(path)) as file, ZipFile(file) as archive:
            file.is_listed = True
            entries = archive.infolist()
            unpacked = sum(entry.file_size for entry in entries)
            check_size(len(entries), unpacked)
            if unpacked > max(ANY_RATIO_BELOW_BYTES, MAX_RATIO * path.stat().st_size):
                raise TooLarge(
                    f"The archive unpacks to over {MAX_RATIO} times its size, which no export does."
                )
            for entry in entries:
                if not 0 <= entry.header_offset < archive.start_dir:
                    raise BadZipFile("an entry lies outside the file")
                if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or entry.flag_bits & 1:
                    raise BadArchive("The archive is encrypted, or packed with something other than deflate.")
            yield archive
    except (BadZipFile, zlib.error, EOFError, UnicodeDecodeError, NotImplementedError) as error:
        raise BadArchive(f"This is not a whole archive from `populace export`: {error}.") from None


def check_size(entries: int, size: int) -> None:
    if entries > MAX_ENTRIES or size > MAX_BYTES:
        raise TooLarge(f"An archive holds at most {MAX_ENTRIES:,} files and {MAX_BYTES // 2**30} GiB.")


def read_manifest(archive: ZipFile) -> Manifest:
    if MANIFEST not in archive.namelist() or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise BadArchive(f"This is not an archive from `populace export`: it has no usable {MANIFEST}.")
    check_values(text := archive.read(MANIFEST), MAX_MANIFEST_VALUES)
    try:
        if (written := json.loads(text))["format"] > FORMAT:
            raise from_a_newer_release(str(written.get("release")))
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise BadArchive(f"The archive's {MANIFEST} is damaged: {explain(error)}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadArchive(f"The archive's {MANIFEST} is damaged.") from None


def from_a_newer_release(release: str) -> BadArchive:
    return BadArchive(
        f"This archive was written by a newer populace ({release[:40]!a}). Upgrade this fleet first."
    )
