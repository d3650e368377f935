"""Each actor's event log, and the checkpoints from which its conversations load."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from entities.base.events import Event, decode, encode
from entities.store.batches import batches
from entities.store.database import Tx
from entities.store.stream import NEXT_POSITION


class Entry(NamedTuple):
    """An event as it is stored and sent, with what is needed to tell who may read it."""

    seq: int
    owner: str
    conversation: str
    type: str
    body: str


def append(tx: Tx, actor: str, entity: str, event: Event) -> Entry:
    entry = Entry(event.seq, event.owner, event.conversation, event.type, encode(event))
    tx.run(
        "INSERT INTO events (actor, entity, seq, owner, conversation, type, body, position)"
        f" VALUES (?, ?, ?, ?, ?, ?, ?, {NEXT_POSITION[tx.dialect]})",
        *(actor, entity, *entry),
    )
    return entry


def read(
    tx: Tx,
    actor: str,
    *,
    after: int,
    limit: int,
    owner: str | None = None,
    conversation: str | None = None,
    newest: bool = False,
    without: str | None = None,
    bodies: bool = True,
    max_chars: int | None = None,
) -> list[Entry]:
    """The first `limit` events after `after`, or with `newest` the last, in order either way, `without` one type.

    With `max_chars` they end with the one that brings their bodies to that size.
    """
    wanted = {"actor = ?": actor, "seq > ?": after, "owner = ?": owner, "conversation = ?": conversation}
    wanted["type <> ?"] = without
    if owner is not None and conversation is not None:
        wanted["entity = ?"] = actor.partition("/")[2]  # opens the conversation's index
    given = {clause: value for clause, value in wanted.items() if value is not None}
    rest = f"FROM events WHERE {' AND '.join(given)} ORDER BY seq {'DESC' if newest else 'ASC'} LIMIT ?"
    if max_chars:
        sizes = accumulate(tx.column(f"SELECT LENGTH(body) {rest}", *given.values(), limit))
        limit = min(limit, 1 + sum(size < max_chars for size in sizes))
    body = "body" if bodies else "'' AS body"
    rows = tx.all(f"SELECT seq, owner, conversation, type, {body} {rest}", *given.values(), limit)
    return sorted(Entry(**row) for row in rows)


def last_seq(tx: Tx, actor: str) -> int:
    return int(tx.value("SELECT seq FROM actors WHERE name = ?", actor) or 0)


def last_seqs(tx: Tx, actors: Sequence[str]) -> dict[str, int]:
    sql = "SELECT name, seq FROM actors WHERE name IN"
    return {
        row["name"]: row["seq"]
        for marks, some in batches(actors)
        for row in tx.all(f"{sql} ({marks})", *some)
    }


def since_checkpoint(tx: Tx, actor: str, entity: str, owner: str, conversation: str) -> list[Event]:
    where = "WHERE entity = ? AND owner = ? AND conversation = ?"
    key = (entity, owner, conversation, actor)
    start = f"COALESCE((SELECT seq FROM checkpoints {where} AND actor = ?), 0)"
    # `|| ''` keeps the planner on the conversation's index; the primary key would scan the whole log.
    bodies = tx.column(
        f"SELECT body FROM events {where} AND actor || '' = ? AND seq >= {start} ORDER BY seq", *key, *key
    )
    return [decode(body) for body in bodies]


def set_checkpoint(tx: Tx, actor: str, entity: str, owner: str, conversation: str, seq: int) -> None:
    tx.run(
        "INSERT INTO checkpoints (entity, actor, owner, conversation, seq) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (entity, actor, owner, conversation) DO UPDATE SET seq = excluded.seq",
        *(entity, actor, owner, conversation, seq),
    )
