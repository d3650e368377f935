from dataclasses import replace

from entities.capabilities.memory import memories
from entities.capabilities.memory.index import lock
from entities.interface import Tx


def on_link(tx: Tx, account: str, person: str) -> None:
    """What was remembered with the account is the person's from now on."""
    theirs = "FROM memories WHERE (owner = ? OR person = ?)"
    for entity in tx.column(f"SELECT DISTINCT entity {theirs} ORDER BY entity", account, account):
        lock(tx, entity)
        old = memories.load(
            tx, entity, tx.column(f"SELECT number {theirs} AND entity = ?", account, account, entity)
        )
        now = {account: person}
        new = [replace(m, owner=now.get(m.owner, m.owner), person=now.get(m.person, m.person)) for m in old]
        memories.retag(tx, entity, old, new)
        for column in ("owner", "person"):
            tx.run(
                f"UPDATE memories SET {column} = ? WHERE entity = ? AND {column} = ?", person, entity, account
            )
