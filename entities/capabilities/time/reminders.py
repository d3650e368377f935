"""A reminder is a timer whose text is delivered as it is. That takes no model, so no budget or outage stops it."""

import json
import secrets
from dataclasses import dataclass
from datetime import tzinfo

from entities.base.errors import TooMany
from entities.base.times import spell
from entities.interface import (
    FencedTx,
    Item,
    NotFound,
    Noticed,
    Origin,
    Tx,
    actors,
    entity_actor,
    inbox,
    to_json,
)

FAMILY = "reminders"
MAX_PER_PERSON = 100
MAX_PER_ENTITY = 2000
MAX_MESSAGE_CHARS = 4000
LATE_AFTER_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Reminder:
    id: str
    message: str
    due_at: float
    origin: Origin


def pending(tx: Tx, entity: str) -> list[Reminder]:
    """Soonest first."""
    rows = tx.all(
        "SELECT id, body, origin, due_at FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND kind = ? "
        "AND id LIKE 'rem!_%' ESCAPE '!' ORDER BY due_at, number",
        *(entity_actor(entity), inbox.TIMER),
    )
    return [
        Reminder(
            row["id"], json.loads(row["body"])["text"], row["due_at"], Origin(**json.loads(row["origin"]))
        )
        for row in rows
    ]


def find(tx: Tx, entity: str, id: str) -> Reminder:
    """For a change: it can't fire until the transaction ends."""
    actors.lock(tx, entity_actor(entity))
    for reminder in pending(tx, entity):
        if reminder.id == id:
            return reminder
    raise no_such_reminder(id)


def made(tx: Tx, entity: str, origin: Origin, id: str) -> Reminder | None:
    """Whether it is pending or was delivered."""
    sql = "SELECT body FROM inbox WHERE actor = ? AND owner = ? AND id = ?"
    body = json.loads(tx.value(sql, entity_actor(entity), origin.owner, id) or "null")
    return Reminder(id, body["text"], body["due_at"], origin) if body else None


def no_such_reminder(id: str) -> NotFound:
    return NotFound(f"There is no reminder {id[:80]!r}. It may have been delivered already.")


def add(
    tx: Tx, entity: str, message: str, due_at: float, origin: Origin, now: float, id: str = ""
) -> Reminder:
    others = pending(tx, entity)
    if sum(other.origin.person == origin.person for other in others) >= MAX_PER_PERSON:
        raise TooMany(f"A person may have {MAX_PER_PERSON} reminders. Cancel one first.")
    if len(others) >= MAX_PER_ENTITY:
        raise TooMany(f"An Entity may hold {MAX_PER_ENTITY:,} reminders, and this one does.")
    reminder = Reminder(id or f"rem_{secrets.token_hex(6)}", message, due_at, origin)
    inbox.enqueue(
        tx, entity_actor(entity), reminder.id, inbox.TIMER, _body(reminder), origin, now=now, due_at=due_at
    )
    return reminder


def change(tx: Tx, entity: str, reminder: Reminder) -> None:
    tx.run(
        "UPDATE inbox SET body = ?, due_at = ? WHERE actor = ? AND id = ? AND owner = ?",
        *(
            to_json(_body(reminder)),
            reminder.due_at,
            entity_actor(entity),
            reminder.id,
            reminder.origin.owner,
        ),
    )


def cancel(tx: Tx, entity: str, reminder: Reminder) -> None:
    inbox.drop_timer(tx, entity_actor(entity), reminder.origin.owner, reminder.id)


def deliver(fenced: FencedTx, item: Item, zone: tzinfo) -> None:
    due_at = item.body["due_at"]
    late = f" (late: it was due {spell(due_at, zone)})" if fenced.now - due_at > LATE_AFTER_SECONDS else ""
    fenced.append(item, Noticed(text=f"Reminder{late}: {item.body['text']}"))


def _body(reminder: Reminder) -> dict[str, object]:
    return {"family": FAMILY, "text": reminder.message, "due_at": reminder.due_at}
