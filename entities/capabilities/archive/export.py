"""Writes an Entity's archive. The Entity is left as it is, and may be at work meanwhile."""

import asyncio
import os
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from entities.capabilities.archive import blueprints, rows
from entities.capabilities.archive.format import FORMAT, MANIFEST, Blueprint, Counters, Manifest, check_size
from entities.capabilities.archive.packing import COMPRESSION_LEVEL, Packer
from entities.capabilities.archive.secrets import KnownSecrets
from entities.capabilities.execution.local import fleet_paths
from entities.capabilities.execution.settings import ExecutionSettings
from entities.interface import Declaration, Home, Secrets, Tx, actors, require_declaration
from entities.store import audit
from entities.store.database import Database

_MIGRATED = "SELECT name, migration FROM capabilities WHERE migration > 0"


async def export(
    store: Database, home: Home, secrets: Secrets, environ: Mapping[str, str], id: str, path: Path
) -> Manifest:
    known, notes = KnownSecrets.of_fleet(home, environ), list[str]()

    def describe(tx: Tx) -> tuple[Declaration, Blueprint]:
        entity = require_declaration(tx, id)
        return entity, blueprints.take(tx, id, known, secrets, notes)

    def snapshot(tx: Tx) -> Manifest:
        found = (actors.find(tx, name) for name in actors.of_entity(id))
        return Manifest(
            format=FORMAT,
            release=version("populace"),
            migrations=tx.column("SELECT number FROM migrations ORDER BY number"),
            capabilities={row["name"]: row["migration"] for row in tx.all(_MIGRATED)},
            entity=id,
            exported_at=time.time(),
            blueprint=blueprint,
            actors={row["name"]: Counters(epoch=row["epoch"], seq=row["seq"]) for row in found if row},
            tables=rows.dump(tx, archive, id, known),
            has_workspace=workspace is not None,
        )

    entity, blueprint = await store.read(describe)
    workspace = _workspace(entity, home, secrets, environ, notes)
    packer = Packer(home.folder(id), workspace, [*fleet_paths(home, entity.base_dir, environ), path], known)
    await asyncio.to_thread(packer.survey)
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive:
        # Rows first: files that are newer than the rows are what a crash leaves too, and goals recover from that.
        manifest = await store.read(snapshot)
        manifest.files = await asyncio.to_thread(packer.pack, archive)
        manifest.notes = notes + packer.notes()
        archive.writestr(MANIFEST, manifest.model_dump_json(indent=2))
        check_size(len(archive.infolist()), sum(entry.file_size for entry in archive.infolist()))
    await store.write(audit.record, "entity.exported", id, entity=id)
    return manifest


def _workspace(
    entity: Declaration, home: Home, secrets: Secrets, environ: Mapping[str, str], notes: list[str]
) -> Path | None:
    """Where it is, if the declaration puts it somewhere of its own."""
    settings = entity.section(ExecutionSettings)
    if settings.base_url:
        notes.append("Its workspace is on an executor, and stays there.")
    if settings.base_url or not settings.workspace_dir:
        return None
    text = secrets.expand(settings.workspace_dir)
    if text.partition("/")[0] == "~":
        text = environ.get("HOME", "~") + text[1:]
    start = home.folder(entity.id) if entity.base_dir == home.deployed else entity.base_dir
    path = Path(os.path.realpath(start / text))
    if path in (home.root.resolve(), home.folder(entity.id).parent.resolve()):
        notes.append("Left out: its workspace_dir, which is the fleet's home.")
        return None
    return path
