"""The events of all Entities in one order, which a reader can follow without missing any.

An event's position is given as it is written, and a reader takes only positions that no later commit can fall before.

On SQLite, commits follow each other, so any rising number will do. It is the time in microseconds where that is
larger, so that it does not fall when the newest events are purged.

On PostgreSQL, a transaction may commit after one that began later. So the position is the transaction's id, and a
reader stops before the oldest that is still running. A transaction writes the events of one actor, in order of seq.
"""

import time
from typing import NamedTuple

from entities.store.database import Row, Tx

NEXT_POSITION = {
    "sqlite": "(SELECT MAX(COALESCE(MAX(position), 0) + 1, CAST((julianday('now') - 2440587.5) * 864e8 AS INTEGER))"
    " FROM events WHERE position IS NOT NULL)",
    "postgres": "(SELECT stream_offset + pg_current_xact_id()::text::bigint FROM fleet)",
}
_NEWEST = "SELECT COALESCE(MAX(position), 0) FROM events WHERE position IS NOT NULL"
_CLOCK_SLACK_SECONDS = 86_400


class Cursor(NamedTuple):
    position: int
    seq: int

    def __str__(self) -> str:
        return f"{self.position}-{self.seq}"


def end(tx: Tx) -> Cursor:
    """Every event that is committed from now on comes after this."""
    if tx.dialect == "sqlite":
        return Cursor(tx.value(_NEWEST) + 1, 0)
    oldest_running = "pg_snapshot_xmin(pg_current_snapshot())::text::bigint"
    return Cursor(tx.value(f"SELECT stream_offset + {oldest_running} FROM fleet"), 0)


def is_possible(tx: Tx, cursor: Cursor) -> bool:
    """False for one that is ahead of this store, such as another fleet's."""
    by_clock = int((time.time() + _CLOCK_SLACK_SECONDS) * 1e6) if tx.dialect == "sqlite" else 0
    return cursor.position <= max(end(tx).position, by_clock)


def read(tx: Tx, after: Cursor, limit: int, max_chars: int) -> list[Row]:
    """With `max_chars`, they end with the one that brings their bodies to that size."""
    rest = "FROM events WHERE position < ? AND (position, seq) > (?, ?) ORDER BY position, seq LIMIT ?"
    given, size, count = (end(tx).position, *after), 0, 0
    for length in tx.column(f"SELECT LENGTH(body) {rest}", *given, limit):
        count, size = count + (size < max_chars), size + length
    columns = "position, seq, actor, entity, owner, conversation, type, body"
    return tx.all(f"SELECT {columns} {rest}", *given, count) if count else []


def carry_on(tx: Tx) -> None:
    """A dump that is loaded into another PostgreSQL meets lower transaction ids than its own."""
    if tx.dialect == "postgres":
        newest, now = tx.value(_NEWEST), "pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
        if newest >= tx.value(f"SELECT stream_offset + {now} FROM fleet"):
            tx.run("UPDATE fleet SET stream_offset = ?", newest + 1)
