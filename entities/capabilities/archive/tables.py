"""Finds an Entity's tables in the store's own schema, so that a new one travels with no change here."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from entities.interface import Row, Tx

ROWS_AT_ONCE = 200

_LEFT_BEHIND = {
    "grants",
    "presences",
    "revisions",
    "mcp_listings",
    "world_viewers",
    "world_captures",
    "deliveries",
    "retention",
}
"""Grants, presences and retention follow from the declaration. Listings cache what this fleet's servers offer.

Viewers, and the captures that wait on them, are pages that are open on this fleet. Revisions draw on its templates,
and it sends its own webhooks.
"""
SECRET_COLUMN = "sealed"
_KINDS: dict[str, type] = {"int": int, "double": float, "real": float, "blob": bytes, "bytea": bytes}

_COLUMNS = {
    "sqlite": """
        SELECT t.name AS owner, c.name, c.type, c.pk = 1 AND t.sql LIKE '%KEY AUTOINCREMENT%' AS serial
        FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name <> 'sqlite_sequence'
        ORDER BY t.name, c.cid""",
    "postgres": """
        SELECT table_name AS owner, column_name AS name, data_type AS type, is_identity = 'YES' AS serial
        FROM information_schema.columns WHERE table_schema = current_schema() ORDER BY table_name, ordinal_position""",
}
# `target` is NULL where SQLite was left to assume the primary key.
_REFERENCES = {
    "sqlite": """
        SELECT t.name AS owner, k."from" AS name, k."table" AS parent, k."to" AS target
        FROM sqlite_master t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table'""",
    "postgres": """
        SELECT t.relname AS owner, c.attname AS name, p.relname AS parent, f.attname AS target
        FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) AS pair (own, other)
        JOIN pg_class t ON t.oid = k.conrelid JOIN pg_class p ON p.oid = k.confrelid
        JOIN pg_namespace n ON n.oid = t.relnamespace AND n.nspname = current_schema()
        JOIN pg_attribute c ON c.attrelid = k.conrelid AND c.attnum = pair.own
        JOIN pg_attribute f ON f.attrelid = k.confrelid AND f.attnum = pair.other WHERE k.contype = 'f'""",
}


@dataclass(slots=True)
class Table:
    name: str
    columns: dict[str, type] = field(default_factory=dict)
    serial: str | None = None
    """A key that the store hands out to the whole fleet, and so another store hands out anew."""
    parents: dict[str, str] = field(default_factory=dict)
    """For each column that refers to a table, that table."""
    renumbered: dict[str, str] = field(default_factory=dict)
    """Those of `parents` that refer to a serial key."""


def every_table(tx: Tx) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for row in tx.all(_COLUMNS[tx.dialect]):
        table = tables.setdefault(row["owner"], Table(row["owner"]))
        kinds = (kind for word, kind in _KINDS.items() if word in row["type"].lower())
        table.columns[row["name"]] = next(kinds, str)
        table.serial = row["name"] if row["serial"] else table.serial
    for row in tx.all(_REFERENCES[tx.dialect]):
        table, parent = tables[row["owner"]], tables[row["parent"]]
        if table.parents.get(row["name"]) != "entities":  # `entity` may also be part of a longer key
            table.parents[row["name"]] = parent.name
        if parent.serial and row["target"] in (None, parent.serial):
            table.renumbered[row["name"]] = parent.name
    return tables


def travelling(tx: Tx) -> dict[str, Table]:
    """The tables whose rows belong to an Entity and go with it, each after those it refers to."""
    owned = {
        name: table
        for name, table in every_table(tx).items()
        if table.parents.get("entity") == "entities" and name not in _LEFT_BEHIND
        if SECRET_COLUMN not in table.columns
    }
    del owned["events"].columns["position"]  # in this fleet's stream
    return parents_first(owned)


def parents_first(tables: dict[str, Table]) -> dict[str, Table]:
    before = {name: (set(table.parents.values()) & tables.keys()) - {name} for name, table in tables.items()}
    return {name: tables[name] for name in TopologicalSorter(before).static_order()}


def rows_of(tx: Tx, table: Table, *entity: str) -> Iterator[Row]:
    """One Entity's, or all. A few at a time, and in the order of the serial key."""
    rest = f'FROM "{table.name}"' + " WHERE entity = ?" * len(entity)
    if tx.dialect == "sqlite":
        rowids = tx.column(f"SELECT rowid {rest} ORDER BY rowid", *entity)
        for start in range(0, len(rowids), ROWS_AT_ONCE):
            some = ", ".join(map(str, rowids[start : start + ROWS_AT_ONCE]))
            yield from tx.all(f'SELECT * FROM "{table.name}" WHERE rowid IN ({some}) ORDER BY rowid')
        return
    order = f'ORDER BY "{table.serial}"' if table.serial else ""
    tx.run(f"DECLARE exported NO SCROLL CURSOR FOR SELECT * {rest} {order}", *entity)
    while rows := tx.all(f"FETCH {ROWS_AT_ONCE} FROM exported"):
        yield from rows
    tx.run("CLOSE exported")


def next_serials(tx: Tx, table: Table, count: int) -> list[int]:
    """Ascending. On SQLite, insert them before asking for more."""
    if tx.dialect == "sqlite":
        last = tx.value("SELECT seq FROM sqlite_sequence WHERE name = ?", table.name) or 0
        return list(range(last + 1, last + 1 + count))
    sql = "SELECT nextval(pg_get_serial_sequence(?, ?)) FROM generate_series(1, CAST(? AS INTEGER))"
    return sorted(tx.column(sql, table.name, table.serial, count))
