"""Calls of a caller's own tools, which wait here for their results."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from entities.base.errors import Conflict, NotFound
from entities.base.events import CallerCall, ToolsRequested, decode, to_json
from entities.store import actors, inbox
from entities.store.database import Row, Tx

_JOINED = "FROM caller_calls c JOIN inbox i ON i.number = c.turn"
_PENDING = "c.status = 'pending' AND i.due_at IS NOT NULL AND i.cancelling = 0"


class CallerResult(NamedTuple):
    text: str
    is_error: bool = False


def request(tx: Tx, entity: str, turn: int, requested: ToolsRequested) -> None:
    tx.many(
        "INSERT INTO caller_calls (entity, id, turn, seq, expires_at) VALUES (?, ?, ?, ?, ?)",
        [(entity, call.id, turn, requested.seq, requested.expires_at) for call in requested.calls],
    )


def pending(tx: Tx, actor: str, owner: str, message: str) -> tuple[CallerCall, ...]:
    sql = f"SELECT c.id, c.seq {_JOINED} WHERE i.actor = ? AND i.owner = ? AND i.id = ? AND {_PENDING}"
    rows = tx.all(sql, actor, owner, message)
    ids, found = {row["id"] for row in rows}, list[CallerCall]()
    for seq in sorted({row["seq"] for row in rows}):
        event = decode(tx.value("SELECT body FROM events WHERE actor = ? AND seq = ?", actor, seq))
        assert isinstance(event, ToolsRequested)
        found += [call for call in event.calls if call.id in ids]
    return tuple(found)


def find(tx: Tx, entity: str, owner: str, id: str) -> Row:
    """With the id of its `message`."""
    columns = "c.*, i.id AS message, i.due_at IS NULL OR i.cancelling = 1 AS has_ended"
    sql = f"SELECT {columns} {_JOINED} WHERE c.entity = ? AND c.id = ? AND i.owner = ?"
    if row := id.isprintable() and tx.one(sql, entity, id, owner):
        return row
    raise NotFound(f"{entity} made no tool call {id[:80]!r} for you.")


def answer(
    tx: Tx, entity: str, owner: str, message: str, results: Mapping[str, CallerResult], now: float
) -> None:
    """The same result again changes nothing. After the commit, nudge the Entity."""
    actors.lock(tx, actors.entity_actor(entity))
    for id, result in results.items():
        row, digest = find(tx, entity, owner, id), sha256(to_json(result).encode()).hexdigest()[:32]
        if row["message"] != message:
            raise NotFound(f"The tool call {id!r} belongs to another message.")
        if row["status"] == "answered":
            if row["digest"] != digest:
                raise Conflict(f"The tool call {id!r} already has another result.")
        elif row["status"] == "expired" or row["has_ended"]:
            raise Conflict(f"The turn no longer waits for {id!r}: it timed out, or was cancelled.")
        else:
            sql = "UPDATE caller_calls SET status = 'answered', digest = ?, result = ? WHERE entity = ? AND id = ?"
            tx.run(sql, digest, to_json(result), entity, id)
            inbox.make_due(tx, row["turn"], now)


def is_settled(tx: Tx, entity: str, id: str, now: float) -> bool:
    sql = (
        "SELECT 1 FROM caller_calls WHERE entity = ? AND id = ? AND (status <> 'pending' OR expires_at <= ?)"
    )
    return bool(tx.one(sql, entity, id, now))


def take(tx: Tx, entity: str, id: str) -> CallerResult | None:
    """For a call that `is_settled`. None if its time ran out."""
    result = tx.value("SELECT result FROM caller_calls WHERE entity = ? AND id = ?", entity, id)
    sql = "UPDATE caller_calls SET status = ?, result = NULL WHERE entity = ? AND id = ?"
    tx.run(sql, "answered" if result else "expired", entity, id)
    return CallerResult(*json.loads(result)) if result else None


def next_change(tx: Tx, turn: int, now: float) -> list[float]:
    """When the turn should look again, for each call that it has not taken."""
    sql = "SELECT expires_at, result FROM caller_calls WHERE turn = ? AND (status = 'pending' OR result IS NOT NULL)"
    return [now if row["result"] else row["expires_at"] for row in tx.all(sql, turn)]


def withdraw(tx: Tx, turn: int) -> None:
    tx.run("UPDATE caller_calls SET result = NULL WHERE turn = ?", turn)


def cancel_waiting(tx: Tx, actor: str, owner: str, conversation: str, but: str) -> None:
    """Cancel a conversation's turn that waits for its caller, unless it is the message `but`."""
    sql = f"SELECT DISTINCT i.id {_JOINED} WHERE i.actor = ? AND i.owner = ? AND i.conversation = ? AND {_PENDING}"
    for id in set(tx.column(sql, actor, owner, conversation)) - {but}:
        inbox.cancel(tx, actor, owner, id)


def waiting(tx: Tx, actor: str, limit: int) -> list[Row]:
    columns = "DISTINCT i.id, i.conversation, c.expires_at"
    return tx.all(f"SELECT {columns} {_JOINED} WHERE i.actor = ? AND {_PENDING} LIMIT ?", actor, limit)
