"""What the bots hold of a person: unsent posts, contacts, and their words around others' messages in a group."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from entities.interface import Place, Selection, Tx, to_json
from entities.store.patterns import like

ROWS_AT_ONCE = 200


def erase_events(tx: Tx, it: Selection, place: Place, events: Sequence[Mapping[str, Any]]) -> None:
    """A post is made from an event, and a question for approval also goes to others' chats."""
    said = {event.get(key) for event in events for key in ("text", "approval")} - {None, ""}
    for row in tx.all("SELECT number, body FROM outbox WHERE entity = ?", it.entity) if it.ids else ():
        if {(post := json.loads(row["body"]))["text"], post.get("approval")} & said:
            tx.run("DELETE FROM outbox WHERE number = ?", row["number"])


def erase(tx: Tx, it: Selection) -> bool:
    """In a group, a message's context quotes what it answers and the talk before it, and does not say whose that is."""
    for room in {place.owner for place in it.places if it.ids and ":room:" in place.owner}:
        for table, key in (("events", "seq"), ("inbox", "number")):
            where = f"WHERE entity = ? AND owner = ? AND (body LIKE ? OR body LIKE ?) AND {key} > ?"
            given, after = (it.entity, room, '%"context":"%', '%"Context":"%'), 0
            select = (
                f"SELECT actor, {key} AS key, body FROM {table} {where} ORDER BY {key} LIMIT {ROWS_AT_ONCE}"
            )
            while found := tx.all(select, *given, after):
                changed = [(new, row) for row in found if (new := _without_context(row["body"]))]
                for new, row in changed:
                    tx.run(
                        f"UPDATE {table} SET body = ? WHERE actor = ? AND {key} = ?",
                        new,
                        row["actor"],
                        row["key"],
                    )
                    tx.run("UPDATE actors SET rewrites = rewrites + 1 WHERE name = ?", row["actor"])
                if changed:
                    return True
                after = found[-1]["key"]
    return False


def _without_context(text: str) -> str | None:
    body = json.loads(text)
    removed = [body.pop("context", None), body.get("notes", {}).pop("Context", None)]
    return to_json(body) if any(each is not None for each in removed) else None


def erase_person(tx: Tx, ids: Sequence[str]) -> None:
    for id in ids:
        platform, _, user = id.partition(":")
        chat = user.removeprefix("room:") if user.startswith("room:") else f"@{user}"
        where = "WHERE surface LIKE ? ESCAPE '!' AND (address = ? OR address LIKE ? ESCAPE '!')"
        for table in ("outbox", "contacts", "chat_drafts"):
            tx.run(f"DELETE FROM {table} {where}", f"surface/{like(platform)}/%", chat, f"{like(chat)}/%")
        tx.run("DELETE FROM strangers WHERE person = ?", id)
