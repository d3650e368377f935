"""A person's data from every Entity, as a ZIP of JSON lines and files."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from entities.base import attachments
from entities.capabilities.archive.packing import Packer
from entities.capabilities.archive.secrets import KnownSecrets
from entities.capabilities.archive.tables import SECRET_COLUMN, Table
from entities.capabilities.privacy import finding, parts
from entities.interface import Selection, Services, Tx, to_json
from entities.store import audit, people

_INTERNAL = {"events", "inbox", "checkpoints", "chat_replies", "diets"}


async def export(site: Services, person: str, path: Path, author: str) -> None:
    store, known = site.store, KnownSecrets.of_fleet(site.home, site.environ)
    ids, entities = await store.read(finding.identify, person)
    entities |= await asyncio.to_thread(finding.with_folders, site.home)
    tables, notes = await store.read(finding.entity_tables), []
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for entity in sorted(entities):
            it = Selection(site.home, entity, site.clock(), ids)
            for name, found in (await store.read(_write_rows, archive, it, tables, known)).items():
                if found.is_file():
                    await asyncio.to_thread(archive.write, found, f"{entity}/{name}")
                elif found.is_dir():
                    packer = Packer(found, None, [], known, into=f"{entity}/{name}/")
                    await asyncio.to_thread(packer.pack, archive)
                    notes += [f"{entity}/{name}: {note}" for note in packer.notes()]
        row = await store.read(people.get, ids[0])
        about = {"id": ids[0], **(asdict(row) if row else {}), "exported_at": site.clock(), "notes": notes}
        archive.writestr("person.json", to_json(about))

    def record(tx: Tx) -> None:
        with tx.by(author):
            audit.record(tx, "person.exported", ids[0])

    await store.write(record)


def _write_rows(
    tx: Tx, archive: ZipFile, it: Selection, tables: Mapping[str, Table], known: KnownSecrets
) -> dict[str, Path]:
    """Return the files and folders to add, by name."""

    def write(name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        if first := next(rows := iter(rows), None):
            with archive.open(f"{it.entity}/{name}.jsonl", "w", force_zip64=True) as file:
                for some in ([first], rows):
                    file.writelines(f"{to_json(known.masked_json(row))}\n".encode() for row in some)

    places = finding.places(tx, it)
    events = (event for place in places for event in finding.events_in(tx, it.entity, place))
    # A briefing holds the Entity's knowledge and others' shared memories, and a room's summary others' words.
    write(
        "events",
        (
            {key: value for key, value in event.items() if key != "opaque"}
            for event in events
            if event["type"] != "briefing" and (event["type"] != "compacted" or event["owner"] in it.ids)
        ),
    )
    found = [finding.resolve(tx, it, place) for place in places]
    waiting = (
        "SELECT conversation, id, kind, body, accepted_at, due_at FROM inbox WHERE {} AND due_at IS NOT NULL"
    )
    write(
        "waiting",
        (
            row
            for place in places
            for row in tx.all(waiting.format(finding.IN_PLACE), *finding.key_of(it.entity, place))
            if place.turns is None or row["id"] in place.turns
        ),
    )
    for name, table in tables.items():
        condition, given = finding.theirs(table, it.ids)
        if condition and name not in _INTERNAL and SECRET_COLUMN not in table.columns:
            columns = ", ".join(f'"{key}"' for key, kind in table.columns.items() if kind is not bytes)
            write(
                name,
                tx.all(
                    f'SELECT {columns} FROM "{name}" WHERE entity = ? AND ({condition})', it.entity, *given
                ),
            )
    paths = {
        f"files/{id}/{attachments.plain_name(name).lstrip('.') or 'file'}": path
        for id, name in finding.files_of(tx, it.entity, found)[0].items()
        if (path := attachments.path_of(it.folder, id))
    }
    for own in parts.call("export", tx, it):
        for name, value in own.items():
            if isinstance(value, Path):
                paths[name] = value
            else:
                write(name, value)
    return paths
