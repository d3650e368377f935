"""Goals and their receipts in the store. A writer holds the coder's row, by its fence or by `actors.lock`."""

import json
from collections.abc import Callable, Iterable, Sequence

from entities.capabilities.goals.record import RECEIPTS_KEPT, Goal, Heading, Receipt, Status
from entities.interface import Conflict, NotFound, Tx, to_json


def coder_actor(entity: str) -> str:
    return f"coder/{entity}"


def find(tx: Tx, entity: str, task_id: str) -> Goal | None:
    return _goal(tx.value("SELECT record FROM goals WHERE entity = ? AND task_id = ?", entity, task_id))


def load(tx: Tx, entity: str, task_id: str) -> Goal:
    if (goal := find(tx, entity, task_id)) is None:
        raise no_such_goal(task_id)
    return goal


def under_way(tx: Tx, entity: str) -> Goal | None:
    """The one goal that has a step."""
    return _goal(tx.value("SELECT record FROM goals WHERE entity = ? AND step IS NOT NULL", entity))


def locate(tx: Tx, start: str, entity: str | None, visible: Callable[[Heading], bool]) -> Goal:
    """The goal whose id is or starts with `start`."""
    start = start.strip().lower()
    if len(start) < 4 or not (start.isascii() and start.isalnum()):
        raise no_such_goal(start)
    sql = "SELECT heading FROM goals WHERE task_id BETWEEN ? AND ? AND entity = COALESCE(?, entity)"
    texts = tx.column(sql, start.ljust(32, "0"), start.ljust(32, "f"), entity)
    found = list(filter(visible, (Heading.model_validate(json.loads(text)) for text in texts)))
    if len(found) > 1:
        raise Conflict(f"More than one goal has the id {start!r}. Give the whole id, and its Entity.")
    if not found:
        raise no_such_goal(start)
    return load(tx, found[0].entity, found[0].task_id)


def no_such_goal(task_id: str) -> NotFound:
    hint = " Give at least four characters of its id." if len(task_id) < 4 else ""
    return NotFound(f"There is no goal {task_id[:80]!a}.{hint}")


def headings(
    tx: Tx, entity: str | None, statuses: Sequence[Status] = (), limit: int = 10_000
) -> list[Heading]:
    """The latest goals, in the order in which they were queued."""
    where = "WHERE entity = ?" if entity else "WHERE 1 = 1"
    where += f" AND status IN ({', '.join('?' * len(statuses))})" if statuses else ""
    sql = f"SELECT heading FROM goals {where} ORDER BY queued_at DESC LIMIT ?"
    found = tx.column(sql, *([entity] if entity else []), *statuses, limit)
    return [Heading.model_validate(json.loads(heading)) for heading in reversed(found)]


def revisions(tx: Tx, entity: str) -> dict[str, int]:
    rows = tx.all("SELECT task_id, revision FROM goals WHERE entity = ?", entity)
    return {row["task_id"]: row["revision"] for row in rows}


def progress_files(tx: Tx, entity: str) -> list[str]:
    return tx.column("SELECT task_record FROM goals WHERE entity = ?", entity)


def end_of_queue(tx: Tx, entity: str, now: float) -> float:
    """Later than every other goal's `queued_at`, even if clocks differ."""
    return max(now, float(tx.value("SELECT MAX(queued_at) FROM goals WHERE entity = ?", entity) or 0) + 0.001)


def save(tx: Tx, goal: Goal, now: float) -> None:
    goal.revision += 1
    goal.updated_at = now
    record = goal.model_dump()
    tx.run(
        "INSERT INTO goals (entity, task_id, revision, status, step, queued_at, task_record, heading, record) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (entity, task_id) DO UPDATE SET "
        "revision = excluded.revision, status = excluded.status, step = excluded.step, "
        "queued_at = excluded.queued_at, task_record = excluded.task_record, heading = excluded.heading, "
        "record = excluded.record",
        *(goal.entity, goal.task_id, goal.revision, goal.status, goal.step and goal.step.id, goal.queued_at),
        *(goal.task_record, to_json({key: record[key] for key in Heading.model_fields}), to_json(record)),
    )


def add_receipt(tx: Tx, goal: Goal, receipt: Receipt) -> bool:
    """Return whether it tells anything new."""
    sql = "SELECT 1 FROM receipts WHERE entity = ? AND task_id = ? AND signature = ? LIMIT 1"
    new = bool(receipt.signature) and not tx.one(sql, goal.entity, goal.task_id, receipt.signature)
    keep_receipts(tx, goal, [receipt])
    goal.sequence, goal.receipts = receipt.number, [*goal.receipts, receipt][-RECEIPTS_KEPT:]
    return new


def keep_receipts(tx: Tx, goal: Goal, receipts: Iterable[Receipt]) -> None:
    tx.many(
        "INSERT INTO receipts (entity, task_id, number, signature, body) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (entity, task_id, number) DO UPDATE SET signature = excluded.signature, body = excluded.body",
        [
            (goal.entity, goal.task_id, one.number, one.signature, to_json(one.model_dump()))
            for one in receipts
        ],
    )


def receipts(tx: Tx, goal: Heading, after: int, limit: int) -> list[Receipt]:
    sql = "SELECT body FROM receipts WHERE entity = ? AND task_id = ? AND number > ? ORDER BY number LIMIT ?"
    bodies = tx.column(sql, goal.entity, goal.task_id, after, limit)
    return [Receipt.model_validate(json.loads(body)) for body in bodies]


def receipt(tx: Tx, goal: Goal, id: str) -> Receipt | None:
    number = int(id[1:]) if id[1:].isdecimal() and len(id) < 10 else 0
    return next((found for found in receipts(tx, goal, number - 1, 1) if found.id == id), None)


def diff(tx: Tx, goal: Heading) -> str:
    sql = "SELECT diff FROM goals WHERE entity = ? AND task_id = ?"
    return str(json.loads(tx.value(sql, goal.entity, goal.task_id)))


def set_diff(tx: Tx, goal: Heading, text: str) -> None:
    sql = "UPDATE goals SET diff = ? WHERE entity = ? AND task_id = ?"
    tx.run(sql, to_json(text), goal.entity, goal.task_id)


def _goal(record: str | None) -> Goal | None:
    return Goal.model_validate(json.loads(record)) if record else None
