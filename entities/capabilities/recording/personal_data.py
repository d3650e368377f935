"""A saved ZIP, and a conversation that was resumed from a snapshot, are copies of events."""

import json

from entities.capabilities.recording import saving
from entities.interface import Place, Selection, Tx


def places(tx: Tx, it: Selection) -> list[Place]:
    touched, found = {place[:3] for place in it.places}, list[Place]()
    sql = "SELECT actor, owner, conversation, id, body FROM inbox WHERE entity = ? AND kind = 'fork' ORDER BY number"
    for fork in tx.all(sql, it.entity) if it.ids and touched else ():
        source = "SELECT actor, owner, conversation FROM events WHERE actor = ? AND seq = ?"
        row = tx.one(source, fork["actor"], json.loads(fork["body"])["snapshot"])
        place = Place(fork["actor"], fork["owner"], fork["conversation"], frozenset([fork["id"]]))
        if row and tuple(row.values()) in touched:
            found.insert(0, place)  # a copy of a copy goes first, while its source can still be told
            touched.add(place[:3])
    return found


def erase(tx: Tx, it: Selection) -> None:
    if it.places:
        saving.drop_saved(tx, it.folder, it.entity)
