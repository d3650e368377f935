"""Questions that wait for an Operator, or for a member who may approve."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from entities.base.errors import Conflict, NotFound, NotOperator
from entities.base.events import ApprovalAsked, to_json
from entities.base.origin import Origin, Role
from entities.store import actors, audit, inbox, people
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
    name: str
    role: Role
    owner: str
    """Of the conversation: the person, or their room."""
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
    return [_question(tx, row) for row in rows]


def _question(tx: Tx, row: Row) -> Question:
    origin = Origin(**json.loads(row["origin"]))
    name = people.name_for(tx, origin.person)
    return Question(
        *(row["id"], row["entity"], row["tool"], json.loads(row["arguments"]), row["reason"]),
        *(origin.person, origin.name or name if name == origin.person else name, origin.role, origin.owner),
        *(row["conversation"], row["asked_at"], row["expires_at"]),
    )


def decide(tx: Tx, id: str, decision: Decision, by: Origin, now: float) -> str:
    """Record the decision and return the actor to nudge. The same decision again changes nothing."""
    joined = "FROM approvals a JOIN inbox i ON i.number = a.turn WHERE a.id = ?"
    if (actor := tx.value(f"SELECT i.actor {joined}", id)) is None:
        raise NotFound(f"There is no approval {id!r}.")
    actors.lock(tx, actor)
    (row,) = tx.all(f"SELECT a.*, i.cancelling, i.origin {joined}", id)
    asker = json.loads(row["origin"])["person"]
    if not people.may_approve(tx, by, row["entity"], asker):
        raise NotOperator(
            "Only an Operator or this Entity's approver decides this, and no member their own call."
        )
    status = row["status"]
    if status == "pending" and (row["cancelling"] or row["expires_at"] <= now):
        status = "withdrawn" if row["cancelling"] else "expired"
    if status == "pending":
        tx.run("UPDATE approvals SET status = ?, decided_by = ? WHERE id = ?", decision, by.person, id)
        with tx.by(by.person):
            audit.record(
                tx,
                f"approval.{decision}",
                id,
                after={"tool": row["tool"], "asker": asker},
                entity=row["entity"],
            )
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
