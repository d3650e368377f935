"""Questions that wait for an Operator."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from entities.base.errors import Conflict, NotFound
from entities.base.events import ApprovalAsked, to_json
from entities.store import actors, inbox
from entities.store.database import Row, Tx

Decision = Literal["approved", "denied"]


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    entity: str
    tool: str
    arguments: dict[str, Any]
    reason: str
    person: str
    conversation: str
    asked_at: float
    expires_at: float


def ask(tx: Tx, entity: str, turn: int, asked: ApprovalAsked, now: float) -> None:
    tx.run(
        "INSERT INTO approvals (id, entity, turn, tool, arguments, reason, asked_at, expires_at) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(
            asked.approval,
            entity,
            turn,
            asked.tool,
            to_json(asked.arguments),
            asked.reason,
            now,
            asked.expires_at,
        ),
    )


def pending(tx: Tx, now: float, limit: int = 1000, entity: str | None = None) -> list[Question]:
    rows = tx.all(
        "SELECT a.*, i.origin, i.conversation FROM approvals a JOIN inbox i ON i.number = a.turn "
        "WHERE a.status = 'pending' AND a.expires_at > ? AND i.cancelling = 0 "
        "AND a.entity = COALESCE(?, a.entity) ORDER BY a.asked_at LIMIT ?",
        *(now, entity, limit),
    )
    return [
        Question(
            *(row["id"], row["entity"], row["tool"], json.loads(row["arguments"]), row["reason"]),
            *(json.loads(row["origin"])["person"], row["conversation"], row["asked_at"], row["expires_at"]),
        )
        for row in rows
    ]


def decide(tx: Tx, id: str, decision: Decision, by: str, now: float) -> str:
    """Record the decision and return the actor to nudge. The same decision again changes nothing."""
    joined = "FROM approvals a JOIN inbox i ON i.number = a.turn WHERE a.id = ?"
    if (actor := tx.value(f"SELECT i.actor {joined}", id)) is None:
        raise NotFound(f"There is no approval {id!r}.")
    actors.lock(tx, actor)
    (row,) = tx.all(f"SELECT a.status, a.expires_at, a.turn, i.cancelling {joined}", id)
    status = row["status"]
    if status == "pending" and (row["cancelling"] or row["expires_at"] <= now):
        status = "withdrawn" if row["cancelling"] else "expired"
    if status == "pending":
        tx.run("UPDATE approvals SET status = ?, decided_by = ? WHERE id = ?", decision, by, id)
        inbox.make_due(tx, row["turn"], now)
    elif status != decision:
        raise Conflict(f"Approval {id} is already {status}.")
    return str(actor)


def settle(tx: Tx, id: str, now: float) -> Row:
    """Expire the question if its time is up, and return its `status` and `decided_by`."""
    sql = "UPDATE approvals SET status = 'expired' WHERE id = ? AND status = 'pending' AND expires_at <= ?"
    tx.run(sql, id, now)
    (row,) = tx.all("SELECT status, decided_by FROM approvals WHERE id = ?", id)
    return row


def next_change(tx: Tx, ids: list[str], now: float) -> list[float]:
    """When the turn that waits on these should look again: at each expiry, or now if one is decided."""
    rows = [tx.all("SELECT status, expires_at FROM approvals WHERE id = ?", id)[0] for id in ids]
    return [row["expires_at"] if row["status"] == "pending" else now for row in rows]


def withdraw(tx: Tx, turn: int) -> None:
    tx.run("UPDATE approvals SET status = 'withdrawn' WHERE turn = ? AND status = 'pending'", turn)
