"""What Entities told each other on account of a conversation goes with that conversation."""

import json
from collections import defaultdict

from entities.interface import Origin, Place, Selection, Tx


def places(tx: Tx, it: Selection) -> list[Place]:
    turns = defaultdict(set)
    sql = "SELECT actor, owner, conversation, id, body FROM inbox WHERE entity = ? AND conversation LIKE 'entity:%'"
    for row in tx.all(sql, it.entity) if it.conversation else ():
        if (exchange := json.loads(row["body"]).get("exchange")) and it.covers(Origin(**exchange["origin"])):
            turns[row["actor"], row["owner"], row["conversation"]].add(row["id"])
    return [Place(*key, frozenset(ids)) for key, ids in turns.items()]
