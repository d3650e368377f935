"""Restores a backup into an empty home and an empty store of either kind: all of it, or nothing."""

import calendar
import os
import shutil
import stat
import zlib
from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from pydantic import ValidationError

from entities.base.errors import CapabilityError
from entities.base.manifests import registry
from entities.capabilities.archive.rows import read_batches
from entities.capabilities.archive.tables import every_table, parents_first
from entities.capabilities.backup.format import FORMAT, HOME, KEY_CHECK, MANIFEST, Backup, path_in_home
from entities.interface import ConfigError, Conflict, Home, Tx, UserError, to_json
from entities.services.vault import Vault
from entities.store import audit, schema
from entities.store.connecting import connect

MAY_BE_THERE = {".env", "database_url", "lost+found"}


def restore(home: Home, environ: Mapping[str, str], path: Path) -> Backup:
    """The store commits last. Until then the home names a fleet whose store is empty, which nothing starts."""
    home.create()
    if there := {each.name for each in home.root.iterdir() if not each.samefile(path)} - MAY_BE_THERE:
        raise Conflict(f"{home.root} is not empty: it has {min(there)}. Set POPULACE_HOME to a new folder.")
    before = set(home.root.iterdir())
    store = connect(home.root, home.database_url(environ))
    try:
        with ZipFile(path) as archive:
            backup = _read_manifest(archive)
            with store.transaction(write=False) as tx:
                _require_empty(tx)
            home.write("fleet", backup.fleet)
            _unpack(archive, home.root.resolve(), backup)
            _check_key(backup, environ.get("POPULACE_SECRET_KEY") or home.read("secret_key"))
            with store.transaction(write=True) as tx:
                _create_tables(tx, backup)
                _load(tx, archive, backup)
                _settle(tx, backup, home)
    except BaseException as error:
        for made in set(home.root.iterdir()) - before:
            shutil.rmtree(made) if made.is_dir() and not made.is_symlink() else made.unlink()
        if isinstance(error, BadZipFile | zlib.error | EOFError | KeyError | TypeError | ValueError):
            raise UserError(
                f"{path} is not a whole backup from `populace backup`. Nothing was restored."
            ) from None
        raise
    finally:
        store.disconnect()
    return backup


def _read_manifest(archive: ZipFile) -> Backup:
    try:
        backup = Backup.model_validate_json(archive.read(MANIFEST))
    except ValidationError:
        raise UserError(f"The backup's {MANIFEST} is damaged, or is from a newer populace.") from None
    if backup.format > FORMAT or set(backup.migrations) - schema.migrations("sqlite").keys():
        raise UserError(f"This backup is from a newer populace ({backup.release[:40]!a}). Upgrade first.")
    for name, number in backup.capabilities.items():
        if not (each := registry().usable.get(name)) or number not in schema.migrations(
            "sqlite", each.folder
        ):
            raise CapabilityError(name[:40], "has data in this backup, and is missing or older here")
    return backup


def _require_empty(tx: Tx) -> None:
    if every_table(tx):
        raise Conflict("The database of POPULACE_DATABASE_URL is not empty. Name a new database or `schema`.")


def _unpack(archive: ZipFile, root: Path, backup: Backup) -> None:
    """Links come last, so that nothing is written through one."""
    entries = [entry for entry in archive.infolist() if entry.filename.startswith(HOME)]
    for entry in sorted(entries, key=_is_link):
        parts = path_in_home(entry.filename).removesuffix("/").split("/")
        path = root.joinpath(*parts)
        if {"", ".", ".."} & set(parts) or os.path.realpath(path.parent) != str(path.parent):
            raise ValueError("a path outside the home")
        if parts in (["fleet"], ["database_url"]):
            continue
        if parts == [".env"] and path.exists():
            backup.notes.append("This home has a .env of its own, which is kept in place of the backup's.")
        elif _is_link(entry):
            path.symlink_to(os.fsdecode(archive.read(entry)))
        elif entry.is_dir():
            path.mkdir(entry.external_attr >> 16 & 0o777 | 0o700, exist_ok=True)
        else:
            with archive.open(entry) as packed, path.open("xb") as file:
                os.fchmod(file.fileno(), entry.external_attr >> 16 & 0o777)
                shutil.copyfileobj(packed, file)
            os.utime(path, (changed := calendar.timegm(entry.date_time), changed))


def _is_link(entry: ZipInfo) -> bool:
    return stat.S_ISLNK(entry.external_attr >> 16)


def _check_key(backup: Backup, key: str | None) -> None:
    try:
        if backup.key_check:
            Vault(key or "").open(backup.key_check, KEY_CHECK)
    except ConfigError:
        backup.notes.append(
            "The key here is not the fleet's, so its stored secrets won't open. Set POPULACE_SECRET_KEY as it was."
        )


def _create_tables(tx: Tx, backup: Backup) -> None:
    """As they were then."""
    tx.lock("migrations")
    schema.create_if_named(tx)
    _require_empty(tx)
    tx.run("CREATE TABLE migrations (number INTEGER PRIMARY KEY)")
    scripts = [sql for number, sql in schema.migrations(tx.dialect).items() if number in backup.migrations]
    for name, capability in registry().usable.items():
        own = schema.migrations(tx.dialect, capability.folder)
        scripts += [sql for number, sql in own.items() if number <= backup.capabilities.get(name, 0)]
    for sql in scripts:
        tx.script(sql)


def _load(tx: Tx, archive: ZipFile, backup: Backup) -> None:
    tables = parents_first(every_table(tx))
    if others := sorted(
        name for name, contents in backup.tables.items() if name not in tables and contents.rows
    ):
        backup.notes.append(f"Left out, as tables that populace did not make: {', '.join(others)[:1000]}.")
    for name in reversed(tables):
        tx.run(f'DELETE FROM "{name}"')  # a migration may have put rows there
    for name, table in tables.items():
        columns = ", ".join(f'"{key}"' for key in backup.tables[name].columns)
        insert = (
            f'INSERT INTO "{name}" ({columns}) VALUES ({", ".join("?" * len(backup.tables[name].columns))})'
        )
        for batch in read_batches(archive, table, backup.tables[name]):
            tx.many(insert, [list(row.values()) for row in batch])
        if table.serial and tx.dialect == "postgres":
            newest = f'(SELECT MAX("{table.serial}") FROM "{name}")'
            tx.run(f"SELECT setval(pg_get_serial_sequence(?, ?), {newest})", name, table.serial)


def _settle(tx: Tx, backup: Backup, home: Home) -> None:
    """Bring it up to this release, with nobody awake, and with no path that leads into the old home."""
    schema.prepare(tx, home)
    tx.run("UPDATE actors SET awake = 0, pid = NULL, node_ip = NULL, host = NULL")
    tx.run("UPDATE inbox SET held = 0 WHERE held = 1")
    old, new = f"{backup.home}/", f"{home.root}/"
    for table in ("entities", "servers"):
        tx.run(f"UPDATE {table} SET base_dir = ? WHERE base_dir = ?", str(home.root), backup.home)
        sql = f"UPDATE {table} SET base_dir = ? || substr(base_dir, ?) WHERE substr(base_dir, 1, ?) = ?"
        tx.run(sql, new, len(old) + 1, len(old), old)
    for table, column in (("entities", "declaration"), ("revisions", "declaration"), ("documents", "body")):
        tx.run(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", to_json(old)[:-1], to_json(new)[:-1])
    audit.record(tx, "fleet.restored", "fleet", after={"taken_at": backup.taken_at})
