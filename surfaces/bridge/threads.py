"""Finds the conversation that a client of /v1 means by the history that it sends."""

import hashlib
from collections.abc import Sequence

from entities.base.events import to_json
from entities.store.database import Tx

Transcript = Sequence[tuple[str, str]]
"""Each message's role and text, ending with a reply."""

_WHERE = "WHERE entity = ? AND owner = ? AND exchange = ?"


def note(tx: Tx, entity: str, owner: str, conversation: str, said: Transcript) -> None:
    tx.run(
        "INSERT INTO chat_replies (entity, owner, exchange, conversation, transcript) "
        "SELECT id, ?, ?, ?, ? FROM entities WHERE id = ? ON CONFLICT DO NOTHING",
        *(owner, _digest(said[-2:]), conversation, _digest(said), entity),
    )


def claim(tx: Tx, entity: str, owner: str, said: Transcript) -> str | None:
    """The conversation that gave the last reply, unless that could be one of several that have gone different ways.

    People behind one token may have had the same short exchange. Then each is given one of those conversations.
    """
    tx.lock(f"chat replies {entity} {owner}")
    key, whole = (entity, owner, _digest(said[-2:])), _digest(said)
    select = f"SELECT conversation FROM chat_replies {_WHERE}"
    if found := tx.value(f"{select} AND transcript = ? AND continued = 0 LIMIT 1", *key, whole):
        tx.run(f"UPDATE chat_replies SET continued = 1 {_WHERE} AND conversation = ?", *key, found)
        return str(found)
    others = tx.column(f"{select} AND transcript = ? LIMIT 2", *key, whole) or tx.column(
        f"{select} GROUP BY conversation LIMIT 2", *key
    )
    return others[0] if len(others) == 1 else None


def _digest(said: Transcript) -> str:
    plain = [(role, "".join(text.split())) for role, text in said]
    return hashlib.sha256(to_json(plain).encode()).hexdigest()[:32]
