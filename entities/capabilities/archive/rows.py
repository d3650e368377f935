"""An Entity's rows, into an archive and out of one."""

import json
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from zipfile import ZipFile

from entities.capabilities.archive.format import MAX_ROW_BYTES, TABLES, BadArchive, Contents, Manifest
from entities.capabilities.archive.secrets import KnownSecrets
from entities.capabilities.archive.tables import Table, next_serials, rows_of, travelling
from entities.interface import Item, Tx, actors, to_json

BYTES_PER_INSERT = 256 * 1024
_BY_ACTOR = ("events", "inbox", "checkpoints")
"""These are looked up by `actor` alone, so a row with another's name would become part of another Entity."""


def dump(tx: Tx, archive: ZipFile, entity: str, secrets: KnownSecrets) -> dict[str, Contents]:
    tables = travelling(tx).items()
    return {name: dump_table(tx, archive, table, secrets, entity) for name, table in tables}


def dump_table(tx: Tx, archive: ZipFile, table: Table, secrets: KnownSecrets, *entity: str) -> Contents:
    """One Entity's rows, without that column, or all."""
    contents = Contents(columns=[key for key in table.columns if key != "entity" or not entity], rows=0)
    with archive.open(f"{TABLES}{table.name}.jsonl", "w", force_zip64=True) as file:
        for row in rows_of(tx, table, *entity):
            file.write(
                to_json([_written(key, row[key], secrets) for key in contents.columns]).encode() + b"\n"
            )
            contents.rows += 1
    return contents


def restore(tx: Tx, archive: ZipFile, manifest: Manifest, pace: Callable[[], None]) -> None:
    """`pace` is called between statements, and may raise."""
    tables = travelling(tx)
    for name, contents in manifest.tables.items():
        if contents.rows and (
            name not in tables or {*contents.columns} - (tables[name].columns.keys() - {"entity"})
        ):
            raise BadArchive(f"The archive's table {name[:80]!a} does not fit this release's.")
    serials: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for name, table in tables.items():
        if not (given := manifest.tables.get(name)) or not given.rows:
            continue
        columns = ", ".join(f'"{key}"' for key in given.columns)
        insert = f'INSERT INTO "{name}" (entity, {columns}) VALUES (?{", ?" * len(given.columns)})'
        try:
            for batch in read_batches(archive, table, given):
                _renumber(tx, table, batch, serials)
                for row in batch if name in _BY_ACTOR else ():
                    _check_work(name, row, manifest)
                tx.many(insert, [(manifest.entity, *row.values()) for row in batch])
                pace()
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise BadArchive(f"The archive's table {name} is damaged.") from None
    _carry_on(tx, manifest)


def _written(column: str, value: Any, secrets: KnownSecrets) -> Any:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return secrets.masked(value) if isinstance(value, str) and column != "actor" else value


def _read(value: Any, kind: type) -> Any:
    """SQLite would store a value of any type."""
    if value is None or type(value) is kind:
        return value
    if kind is bytes:
        return b64decode(value, validate=True)
    if kind is float and type(value) is int:
        return float(value)
    raise TypeError(kind)


def read_batches(archive: ZipFile, table: Table, contents: Contents) -> Iterator[list[dict[str, Any]]]:
    kinds = {key: table.columns[key] for key in contents.columns}
    batch, size, count = [], 0, 0
    with archive.open(f"{TABLES}{table.name}.jsonl") as file:
        while line := file.readline(MAX_ROW_BYTES):
            pairs = zip(kinds.items(), json.loads(line), strict=True)
            batch.append({key: _read(value, kind) for (key, kind), value in pairs})
            size, count = size + len(line), count + 1
            if size >= BYTES_PER_INSERT:
                yield batch
                batch, size = [], 0
    if count != contents.rows:
        raise ValueError("rows are missing")
    yield batch


def _renumber(
    tx: Tx, table: Table, batch: list[dict[str, Any]], serials: Mapping[str, dict[int, int]]
) -> None:
    """New keys keep the order of the old, which is the order in which an inbox is answered."""
    if key := table.serial:
        for row, number in zip(batch, next_serials(tx, table, len(batch)), strict=True):
            serials[table.name][row[key]] = number
            row[key] = number
    for key, parent in table.renumbered.items():
        for row in batch:
            if row.get(key) is not None:
                row[key] = serials[parent][row[key]]


def _check_work(table: str, row: dict[str, Any], manifest: Manifest) -> None:
    if row["actor"] not in actors.of_entity(manifest.entity):
        raise ValueError("another's actor")
    if table == "events" and row["seq"] > manifest.actors[row["actor"]].seq:
        raise ValueError("an event from the future")
    if table == "inbox" and row["due_at"] is not None:
        Item.of(row)  # one that can't be read would end the actor at every wake


def _carry_on(tx: Tx, manifest: Manifest) -> None:
    """Neither an epoch nor a seq goes back, whether the archive's or this store's was further on."""
    for name in actors.of_entity(manifest.entity):
        if theirs := manifest.actors.get(name):
            actors.lock(tx, name)
            (ours,) = tx.all("SELECT epoch, seq FROM actors WHERE name = ?", name)
            epoch, seq = max(ours["epoch"], theirs.epoch) + 1, max(ours["seq"], theirs.seq)
            tx.run("UPDATE actors SET epoch = ?, seq = ? WHERE name = ?", epoch, seq, name)
    tx.run("UPDATE inbox SET held = 0 WHERE entity = ? AND held = 1", manifest.entity)
