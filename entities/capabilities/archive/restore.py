"""Imports an archive: all of it, or nothing."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

from entities.base.errors import CapabilityError
from entities.capabilities.archive import blueprints, rows
from entities.capabilities.archive.format import (
    BadArchive,
    Manifest,
    Summary,
    from_a_newer_release,
    opened,
    read_manifest,
)
from entities.capabilities.archive.packing import WORKSPACE
from entities.capabilities.archive.unpacking import unpack
from entities.catalog.grants import announce_change
from entities.catalog.layout import layout
from entities.interface import Conflict, Home, Secrets, TooLarge, Tx, UserError, actors
from entities.services.scratch import scratch
from entities.store import audit
from entities.store.database import Database
from entities.store.declarations import LOCK


async def restore(
    store: Database,
    home: Home,
    secrets: Secrets,
    path: Path,
    *,
    replace: bool,
    sqlite_seconds: float = math.inf,
) -> Summary:
    """SQLite has one writer at a time, so a running fleet gives the transaction only `sqlite_seconds`."""
    with _explained(), opened(path) as archive, scratch(home) as work:
        manifest = read_manifest(archive)
        folder, fresh, old = home.folder(manifest.entity), work / "new", work / "replaced"
        await store.read(_admit, manifest, folder, replace)

        def commit(tx: Tx) -> list[str]:
            deadline = time.monotonic() + (sqlite_seconds if tx.dialect == "sqlite" else math.inf)

            def pace() -> None:
                if called_off.is_set():
                    raise UserError("The import was called off.")
                if time.monotonic() > deadline:
                    raise TooLarge(
                        f"This archive would hold up the fleet's SQLite store for over {sqlite_seconds:.0f} s. "
                        "Stop the fleet and import it again: the command then opens the store itself."
                    )

            tx.lock(LOCK)
            _admit(tx, manifest, folder, replace)
            notes = _write(tx, archive, manifest, folder, secrets, pace)
            folder.parent.mkdir(exist_ok=True)
            if folder.exists():
                folder.rename(old)
            fresh.rename(folder)
            return notes

        async def all_or_nothing() -> Summary:
            await asyncio.to_thread(unpack, archive, fresh)
            await asyncio.to_thread(layout)  # it imports every family, which is too slow for a transaction
            try:
                return Summary.of(manifest, await store.write(commit))
            except Exception:
                if not fresh.exists():
                    folder.rename(fresh)
                if old.exists():
                    old.rename(folder)
                raise

        called_off, importing = threading.Event(), asyncio.ensure_future(all_or_nothing())
        try:
            return await asyncio.shield(importing)
        finally:  # a thread can't be cancelled, and must not lose its folders half way
            called_off.set()
            await asyncio.gather(importing, return_exceptions=True)


def _admit(tx: Tx, manifest: Manifest, folder: Path, replace: bool) -> None:
    if set(manifest.migrations) - set(tx.column("SELECT number FROM migrations")):
        raise from_a_newer_release(manifest.release)
    ours = {row["name"]: row["migration"] for row in tx.all("SELECT name, migration FROM capabilities")}
    for name, migration in manifest.capabilities.items():
        if migration > ours.get(name, 0):
            raise CapabilityError(
                name[:40], "has data in this archive, and is missing or older in this fleet"
            )
    row = tx.one("SELECT declaration FROM entities WHERE id = ?", manifest.entity)
    if not replace and (row or (folder.is_dir() and any(folder.iterdir()))):
        holder = "an Entity" if row and row["declaration"] else "the data of a deleted Entity"
        raise Conflict(
            f"This fleet already has {holder} with the id {manifest.entity}. "
            "With --replace, the archive takes the place of its history, memory and files."
        )


def _write(
    tx: Tx, archive: ZipFile, manifest: Manifest, folder: Path, secrets: Secrets, pace: Callable[[], None]
) -> list[str]:
    id = manifest.entity
    old = tx.one("SELECT source, base_dir, revision FROM entities WHERE id = ?", id)
    old = old or {"source": "api", "base_dir": str(folder), "revision": 0}
    actors.fence_all(tx, id)
    is_replaced = bool(tx.run("DELETE FROM entities WHERE id = ?", id))
    notes = blueprints.declare(tx, manifest, old["base_dir"], old["source"], folder / WORKSPACE, secrets)
    tx.run("UPDATE entities SET revision = ? WHERE id = ?", old["revision"] + 1, id)
    rows.restore(tx, archive, manifest, pace)
    audit.record(tx, "entity.imported", id, after={"replaced": is_replaced}, entity=id)
    announce_change(tx, [id])
    return notes


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"The archive can't be unpacked: {error.strerror}.") from None
    except Exception as error:
        if {"IntegrityError", "DataError"} & {
            kind.__name__ for kind in type(error).__mro__
        }:  # of either driver
            raise BadArchive(f"The store refused the archive's rows: {str(error).splitlines()[0]}") from None
        raise
