"""A person's own parts of a world go by their `owner`. This takes what still refers to them."""

import json

from entities.capabilities.spatial.world import rows
from entities.interface import Selection, Tx


def erase(tx: Tx, it: Selection) -> None:
    """Anyone's step of undo may hold a copy of their parts."""
    for id in it.everything_of:
        own = "WHERE entity = ? AND owner = ?"
        if not any(
            tx.one(f"SELECT 1 FROM {table} {own}", it.entity, id) for table in ("world_parts", "world_steps")
        ):
            continue
        rows.lock(tx, it.entity)
        gone = tx.column(f"DELETE FROM world_parts {own} RETURNING name", it.entity, id)
        for joint in tx.all(
            "SELECT name, body FROM world_parts WHERE entity = ? AND name LIKE 'joints/%'", it.entity
        ):
            if any(f"entities/{json.loads(joint['body'])[end]}" in gone for end in "ab"):
                tx.run("DELETE FROM world_parts WHERE entity = ? AND name = ?", it.entity, joint["name"])
        tx.run("DELETE FROM world_steps WHERE entity = ?", it.entity)
        rows.advance(tx, it.entity, is_edit=True)
