"""Finds a person's data, or what is old. Everything here only reads."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from entities.capabilities.archive.tables import Table, every_table
from entities.interface import Conflict, Home, NotFound, Origin, Place, Selection, Tx, to_json
from entities.store import people
from entities.store.patterns import like

GUEST = "guest:"
EVENTS_AT_ONCE = 200
PARKED = 1e18
"""When an item is due that is being erased. It never runs again, and until it is gone nothing after it does."""

IN_PLACE = "entity = ? AND owner = ? AND conversation = ? AND actor || '' = ?"
_HOLD_ORIGINS = ("origin", "heading", "body")


@dataclass(slots=True)
class Found:
    """What a place has to erase."""

    place: Place
    seqs: list[int] = field(default_factory=list)
    items: list[int] = field(default_factory=list)


def marks(values: Collection[object]) -> str:
    return f"({', '.join('?' * len(values)) or 'NULL'})"


def key_of(entity: str, place: Place) -> tuple[str, str, str, str]:
    """For `IN_PLACE`."""
    return entity, place.owner, place.conversation, place.actor


def entity_tables(tx: Tx) -> dict[str, Table]:
    return {name: each for name, each in every_table(tx).items() if each.parents.get("entity") == "entities"}


def theirs(table: Table, ids: Sequence[str]) -> tuple[str, list[str]]:
    """The condition for the rows whose `owner` or `person` is one of these, and its parameters."""
    columns = [name for name in ("owner", "person") if table.columns.get(name) is str]
    return " OR ".join(f"{name} IN {marks(ids)}" for name in columns), [*ids] * len(columns)


def entities_of(tx: Tx, ids: Sequence[str]) -> set[str]:
    """Those with a row of theirs, or one that holds an origin that names them."""
    found: set[str] = set()
    for name, table in entity_tables(tx).items():
        condition, given = theirs(table, ids)
        if name != "events" and (
            column := next((each for each in _HOLD_ORIGINS if each in table.columns), None)
        ):
            condition = " OR ".join([*filter(None, [condition]), *[f"{column} LIKE ? ESCAPE '!'"] * len(ids)])
            given += [_as_person(id) for id in ids]
        if condition:
            found.update(tx.column(f'SELECT DISTINCT entity FROM "{name}" WHERE {condition}', *given))
    return found & set(tx.column("SELECT id FROM entities"))


def _as_person(id: str) -> str:
    return f'%"person":{like(to_json(id))}%'


def with_folders(home: Home) -> set[str]:
    return {path.name for path in home.root.glob("entities/*/")}


def identify(tx: Tx, wanted: str) -> tuple[list[str], set[str]]:
    """Their ids, and `entities_of` those. An id that has left no trace is refused, since it may be a slip."""
    if wanted.startswith(GUEST) and people.find(tx, wanted.removeprefix(GUEST)):
        wanted = wanted.removeprefix(GUEST)
    elif (named := people.find(tx, wanted)) and wanted not in (named.id, *named.accounts):
        raise Conflict(
            f"{wanted!r} is a name, so nothing was done. Give their id, {named.id}, "
            f"or {GUEST}{wanted} for a guest whose id is {wanted!r}."
        )
    ids = people.ids_of(tx, wanted)
    entities = entities_of(tx, ids)
    outside = [name for name, table in every_table(tx).items() if "person" in table.columns]
    if not (
        entities
        or people.get(tx, wanted)
        or any(
            tx.one(f'SELECT 1 FROM "{name}" WHERE CAST(person AS TEXT) = ? LIMIT 1', wanted)
            for name in outside
        )
    ):
        raise NotFound(f"Nothing is known of {wanted[:80]!r}. `populace people` lists the ids.")
    return ids, entities


def places(tx: Tx, it: Selection) -> list[Place]:
    """Their own conversations, and their turns in those of rooms. For retention, the turns that are old."""
    turns: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    select = "SELECT actor, owner, conversation, id, origin FROM inbox WHERE entity = ?"
    if it.ids:
        named = " OR ".join(["origin LIKE ? ESCAPE '!'"] * len(it.ids))
        sql = f"{select} AND owner NOT IN {marks(it.ids)} AND ({named})"
        rows = tx.all(sql, it.entity, *it.ids, *(f"%{like(to_json(id))}%" for id in it.ids))
        rows = [row for row in rows if it.covers(Origin(**json.loads(row["origin"])))]
    else:
        rows = tx.all(f"{select} AND due_at IS NULL AND accepted_at < ?", it.entity, it.before)
    for row in rows:
        turns[row["actor"], row["owner"], row["conversation"]].add(row["id"])
    own = f"WHERE entity = ? AND owner IN {marks(it.ids)} AND conversation = COALESCE(?, conversation)"
    whole = tx.all(
        " UNION ".join(
            f"SELECT actor, owner, conversation FROM {name} {own}" for name in ("events", "inbox")
        ),
        *[it.entity, *it.ids, it.conversation] * 2,
    )
    return [*(Place(**row) for row in whole), *(Place(*key, frozenset(ids)) for key, ids in turns.items())]


def events_in(tx: Tx, entity: str, place: Place) -> Iterator[dict[str, Any]]:
    sql = f"SELECT seq, body FROM events WHERE {IN_PLACE} AND seq > ? ORDER BY seq LIMIT {EVENTS_AT_ONCE}"
    after = 0
    while page := tx.all(sql, *key_of(entity, place), after):
        after = page[-1]["seq"]
        events = (json.loads(row["body"]) for row in page)
        yield from (event for event in events if place.turns is None or event["turn"] in place.turns)


def resolve(tx: Tx, it: Selection, place: Place) -> Found:
    """A turn goes whole or not at all. One that has begun since the erasure did is left for its next round."""
    items = tx.all(f"SELECT number, id, due_at FROM inbox WHERE {IN_PLACE}", *key_of(it.entity, place))
    kept = {row["id"] for row in items if row["due_at"] not in (None, PARKED)}
    turn_of = {}
    for event in events_in(tx, it.entity, place):
        if not it.ids and event["at"] >= it.before:
            kept.add(event["turn"])
        if not (it.ids and place.turns and is_reset(event)):  # the room's own, whoever asked for it
            turn_of[event["seq"]] = event["turn"]
    numbers = [
        row["number"]
        for row in items
        if row["id"] not in kept and (place.turns is None or row["id"] in place.turns)
    ]
    return Found(place, [seq for seq, turn in turn_of.items() if turn not in kept], numbers)


def is_reset(event: Mapping[str, Any]) -> bool:
    return bool(event["type"] == "compacted" and not event["summary"])


def files_of(tx: Tx, entity: str, found: Sequence[Found]) -> tuple[dict[str, str], set[str]]:
    """The names of the files that these events and items have, by id, and the ids that others have."""
    chosen = {(each.place.actor, seq) for each in found for seq in each.seqs}
    chosen |= {("", number) for each in found for number in each.items}
    own, others, where = {}, set(), "WHERE entity = ? AND body LIKE '%\"files\":[{%'"
    keys = f"SELECT actor, seq FROM events {where} UNION ALL SELECT '', number FROM inbox {where}"
    for actor, number in [row.values() for row in tx.all(keys, entity, entity)] if chosen else ():
        if actor:
            body = tx.value("SELECT body FROM events WHERE actor = ? AND seq = ?", actor, number)
        else:
            body = tx.value("SELECT body FROM inbox WHERE number = ?", number)
        for file in json.loads(body).get("files", ()):
            if (actor, number) in chosen:
                own[file["id"]] = file["name"]
            else:
                others.add(file["id"])
    return own, others
