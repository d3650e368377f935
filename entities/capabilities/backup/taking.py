"""Writes a backup while the fleet runs. It migrates nothing, so a newer release can back up an older fleet."""

import os
import shutil
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from entities.capabilities.archive import rows
from entities.capabilities.archive.packing import COMPRESSION_LEVEL, changed_at
from entities.capabilities.archive.secrets import KnownSecrets
from entities.capabilities.archive.tables import every_table
from entities.capabilities.backup.format import FORMAT, KEY_CHECK, MANIFEST, Backup, entry_name
from entities.catalog.problems import listed
from entities.interface import Home, Tx, UserError
from entities.services.vault import Vault
from entities.store import audit, schema
from entities.store.database import Database
from entities.tools.personal_data import TRASH

LEFT_BEHIND = (
    *("populace.db", "populace.db-wal", "populace.db-shm", "populace.writer"),
    *("up.lock", "url", "namespace", "database_url", "ray", "moving", TRASH),
)
"""The store's own files, and what says where this fleet runs: a restored one must not reach for the old."""


def take(store: Database, home: Home, environ: Mapping[str, str], path: Path) -> Backup:
    """Rows first, as one snapshot. Files that are newer than the rows are what a crash leaves too."""
    with store.transaction(write=True) as tx:
        _check_pair(tx, home)
        if "audit" in every_table(tx):
            audit.record(tx, "fleet.backed_up", "fleet")
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive:
        with store.transaction(write=False) as tx:
            backup = _dump(tx, archive, home)
        if key := environ.get("POPULACE_SECRET_KEY") or home.read("secret_key"):
            backup.key_check = Vault(key).seal(True, KEY_CHECK)
        if environ.get("POPULACE_SECRET_KEY") and key != home.read("secret_key"):
            backup.notes.append(
                "POPULACE_SECRET_KEY is not in the backup. The restored fleet needs the same."
            )
        root = home.root.resolve()
        _pack(archive, root, {root / name for name in LEFT_BEHIND}, backup)
        archive.writestr(MANIFEST, backup.model_dump_json(indent=2))
    with path.open("rb") as file:
        os.fsync(file.fileno())
    return backup


def _check_pair(tx: Tx, home: Home) -> None:
    if "fleet" not in every_table(tx) or tx.value("SELECT id FROM fleet") != home.read("fleet"):
        raise UserError(
            f"This store is not that of {home.root}. Check POPULACE_HOME and POPULACE_DATABASE_URL."
        )
    schema.pending(tx)


def _dump(tx: Tx, archive: ZipFile, home: Home) -> Backup:
    tables = every_table(tx)
    migrated = tx.all("SELECT * FROM capabilities WHERE migration > 0") if "capabilities" in tables else []
    backup = Backup(
        format=FORMAT,
        release=version("populace"),
        fleet=tx.value("SELECT id FROM fleet"),
        home=str(home.root),
        taken_at=time.time(),
        migrations=tx.column("SELECT number FROM migrations ORDER BY number"),
        capabilities={row["name"]: row["migration"] for row in migrated},
        tables={name: rows.dump_table(tx, archive, table, KnownSecrets()) for name, table in tables.items()},
    )
    sql = "SELECT 1 FROM entities WHERE declaration LIKE ? UNION SELECT 1 FROM documents WHERE body LIKE ?"
    if tx.one(sql, *['%"workspace_dir":%'] * 2):
        backup.notes.append("A `workspace_dir` that lies outside the home is not in the backup.")
    return backup


def _pack(archive: ZipFile, root: Path, left_behind: Collection[Path], backup: Backup) -> None:
    """No link is followed, even one that appears meanwhile."""
    unreadable: list[str] = []

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            unreadable.append(ascii(error.filename))

    for top, folders, files, parent in os.fwalk(root, onerror=note):
        folders[:] = [name for name in folders if Path(top, name) not in left_behind]
        for name in sorted([*folders, *(name for name in files if Path(top, name) not in left_behind)]):
            try:
                status = os.lstat(name, dir_fd=parent)
                path = str(Path(top, name).relative_to(root)) + "/" * stat.S_ISDIR(status.st_mode)
                entry = ZipInfo(entry_name(path), changed_at(status))
                entry.external_attr = status.st_mode << 16
                backup.files += _add(archive, entry, name, parent)
            except (FileNotFoundError, PermissionError) as error:
                note(error)
    if unreadable:
        backup.notes.append(f"Left out, as unreadable: {listed(unreadable, 30)}.")


def _add(archive: ZipFile, entry: ZipInfo, name: str, parent: int) -> bool:
    """Return whether it is a file. Sockets and pipes are left out."""
    if stat.S_ISDIR(mode := entry.external_attr >> 16):
        archive.writestr(entry, b"")
    elif stat.S_ISLNK(mode):
        with suppress(FileNotFoundError):
            archive.writestr(entry, os.fsencode(os.readlink(name, dir_fd=parent)))
    elif stat.S_ISREG(mode):
        entry.compress_type = ZIP_DEFLATED
        entry._compresslevel = COMPRESSION_LEVEL  # type: ignore[attr-defined]  # public from Python 3.13
        with (
            open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent), "rb") as file,
            archive.open(entry, "w", force_zip64=True) as packed,
        ):
            shutil.copyfileobj(file, packed)
    return stat.S_ISREG(mode)
