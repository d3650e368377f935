"""Where each recording begins and ends in its Entity's log."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from entities.capabilities.recording.settings import Recorder
from entities.interface import NotFound, Row, Tx, entity_actor
from entities.store.batches import batches
from entities.store.declarations import DEFAULTS, LOCK

_LOG_END = "COALESCE((SELECT seq FROM actors WHERE name = 'entity/' || recordings.entity), 0)"
_SELECT = f"SELECT recordings.*, COALESCE(last_seq, {_LOG_END}) AS reached FROM recordings"


@dataclass(frozen=True, slots=True)
class Recording:
    entity: str
    number: int
    began_at: float
    ended_at: float | None
    """None while it runs."""
    after_seq: int
    last_seq: int
    saved: bool

    @classmethod
    def of(cls, row: Row) -> "Recording":
        return cls(
            *(row["entity"], row["number"], row["began_at"], row["ended_at"]),
            *(row["after_seq"], row["reached"], bool(row["saved"])),
        )

    @property
    def actor(self) -> str:
        return entity_actor(self.entity)

    @property
    def file_name(self) -> str:
        return f"session-{datetime.fromtimestamp(self.began_at, UTC):%Y%m%d-%H%M%S}-{self.number}.zip"


def of_entity(tx: Tx, entity: str) -> list[Recording]:
    """The newest first."""
    return [Recording.of(row) for row in tx.all(f"{_SELECT} WHERE entity = ? ORDER BY number DESC", entity)]


def find(tx: Tx, entity: str, number: int) -> Recording:
    if (row := tx.one(f"{_SELECT} WHERE entity = ? AND number = ?", entity, number)) is None:
        raise NotFound(f"{entity} has no recording {number}. `populace recordings list {entity}` lists them.")
    return Recording.of(row)


def count_events(tx: Tx, recording: Recording) -> int:
    sql = "SELECT COUNT(*) FROM events WHERE actor = ? AND seq > ? AND seq <= ?"
    return int(tx.value(sql, recording.actor, recording.after_seq, recording.last_seq))


def unsaved(tx: Tx) -> list[Recording]:
    declared = "entity IN (SELECT id FROM entities WHERE declaration IS NOT NULL)"
    sql = f"{_SELECT} WHERE ended_at IS NOT NULL AND saved = 0 AND {declared} ORDER BY entity, number"
    return [Recording.of(row) for row in tx.all(sql)]


def mark_saved(tx: Tx, recording: Recording, kept: int) -> list[Recording]:
    """Drop all but the latest `kept` ended recordings of its Entity, and return those dropped."""
    where = "WHERE entity = ? AND number = ?"
    tx.run(f"UPDATE recordings SET saved = 1 {where}", recording.entity, recording.number)
    dropped = [other for other in of_entity(tx, recording.entity) if other.ended_at is not None][kept:]
    tx.many(f"DELETE FROM recordings {where}", [(other.entity, other.number) for other in dropped])
    return dropped


def cut(tx: Tx, entity: str | None = None) -> list[Recording]:
    """End the running recordings that hold events, of one Entity or of all. The next begins where each ended."""
    tx.lock(LOCK)
    running = f"{_SELECT} WHERE ended_at IS NULL AND {_LOG_END} > after_seq"
    rows = tx.all(f"{running} AND entity = ?", entity) if entity else tx.all(running)
    ended, now = [Recording.of(row) for row in rows], time.time()
    _end(tx, ended, now)
    tx.many(
        "INSERT INTO recordings (entity, number, began_at, after_seq) VALUES (?, ?, ?, ?)",
        [(last.entity, last.number + 1, now, last.last_seq) for last in ended],
    )
    return ended


def follow_settings(tx: Tx, ids: Sequence[str] | None) -> None:
    """Begin and end recordings as these Entities, or with None all, now have `session_recorder.enabled`."""
    running = {
        row["entity"]: Recording.of(row)
        for row in _among(tx, f"{_SELECT} WHERE ended_at IS NULL", "entity", ids)
    }
    wanted, now = _enabled(tx, ids), time.time()
    _end(tx, [recording for id, recording in running.items() if id not in wanted], now)
    tx.many(
        "INSERT INTO recordings (entity, number, began_at, after_seq) VALUES (?, "
        "(SELECT COALESCE(MAX(number), 0) + 1 FROM recordings WHERE entity = ?), ?, "
        "COALESCE((SELECT seq FROM actors WHERE name = ?), 0))",
        [(id, id, now, entity_actor(id)) for id in sorted(wanted - running.keys())],
    )


def _end(tx: Tx, recordings: Sequence[Recording], now: float) -> None:
    """One that holds nothing is dropped."""
    where = "WHERE entity = ? AND number = ?"
    tx.many(
        f"UPDATE recordings SET ended_at = ?, last_seq = ? {where}",
        [(now, each.last_seq, each.entity, each.number) for each in recordings],
    )
    tx.many(
        f"DELETE FROM recordings {where} AND last_seq = after_seq",
        [(each.entity, each.number) for each in recordings],
    )


def _enabled(tx: Tx, ids: Sequence[str] | None) -> set[str]:
    """Only the one key is looked up, since a change to `default.yaml` concerns every Entity of the fleet."""
    mentioned = f"%{Recorder.path}%"
    documents = {
        (row["kind"], row["name"]): row["body"]
        for row in tx.all("SELECT kind, name, body FROM documents WHERE kind <> 'skill'")
    }
    is_shared = any(Recorder.path in body for body in documents.values())
    layers = {key: json.loads(body) for key, body in documents.items()}

    def is_on(declaration: str) -> bool:
        layer = json.loads(declaration)
        while (enabled := layer.get(Recorder.path, {}).get("enabled")) is None and layer.get("extends"):
            layer = layers.get(("template", layer["extends"]), {})
        return bool(
            layers.get(DEFAULTS, {}).get(Recorder.path, {}).get("enabled") if enabled is None else enabled
        )

    sql = "SELECT id, declaration FROM entities WHERE declaration LIKE ?"
    return {
        row["id"]
        for row in _among(tx, sql, "id", ids, "%" if is_shared else mentioned)
        if is_on(row["declaration"])
    }


def _among(tx: Tx, sql: str, column: str, ids: Sequence[str] | None, *parameters: str) -> list[Row]:
    if ids is None:
        return tx.all(sql, *parameters)
    return [
        row
        for marks, some in batches(list(ids))
        for row in tx.all(f"{sql} AND {column} IN ({marks})", *parameters, *some)
    ]
