"""Forgetting erases a memory, and its words wherever the conversations that could see it left them."""

import json
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import and_, or_

from entities.capabilities.memory import memories, notebook, past
from entities.capabilities.memory.erasing import MARK, Eraser
from entities.capabilities.memory.index import newest_first
from entities.capabilities.memory.memories import Memory
from entities.capabilities.memory.past import PastEvent
from entities.capabilities.memory.words import terms
from entities.interface import Home, Origin, Row, Tx, entity_actor, to_json
from entities.store import people
from entities.tools.hooks import ON_FORGET

MAX_TURNS = 2000
"""Of each kind, newest first, so that the transaction stays short."""


def forget(tx: Tx, home: Home, entity: str, memory: Memory, asked_by: Origin | None = None) -> None:
    """Call `past.catch_up` first. The turn that asks goes too, since it tends to say what is to be forgotten."""
    past.index_more(tx, entity)
    turns = {(line.owner, line.turn) for line in _tellings(tx, entity, memory)}
    if asked_by:
        turns.add((asked_by.owner, past.current_turn(tx, entity, asked_by)))
    tx.many(
        "INSERT INTO forgotten_turns (entity, owner, turn) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(entity, *turn) for turn in turns],
    )
    memories.rewrite(tx, entity, memory, None)
    others = "SELECT text FROM memories WHERE entity = ? AND text IS NOT NULL AND (shared = 1 OR owner = ?)"
    eraser = Eraser(memory.text, tx.column(others, entity, memory.owner))
    own = {*people.ids_of(tx, memory.owner), *people.ids_of(tx, memory.person)}
    owners = None if memory.shared else own | {owner for owner, _ in turns}
    where = "entity = ?" + (f" AND owner IN ({', '.join('?' * len(owners))})" if owners else "")
    erase_events(tx, eraser, turns, where, [entity, *(owners or ())])
    _erase_rows(tx, eraser, turns, where, [entity, *(owners or ())])
    notebook.erase(
        home.folder(entity) / notebook.JOURNAL, owners, lambda text: eraser.text(text).replace(MARK, "_")
    )
    for on_forget in ON_FORGET.every():
        on_forget(tx, home.folder(entity), entity, owners, eraser)


def erase_events(tx: Tx, eraser: Eraser, turns: set[tuple[str, str]], where: str, given: list[str]) -> None:
    entity, index = given[0], past.index(tx, given[0])
    for actor in tx.column(f"SELECT DISTINCT actor FROM events WHERE {where}", *given):
        # This locks the actor's row, so it appends nothing meanwhile, and reads its conversations again afterwards.
        tx.run("UPDATE actors SET rewrites = rewrites + 1 WHERE name = ?", actor)
        select = (
            f"SELECT seq, body FROM events WHERE {where} AND actor = ? AND seq > ? ORDER BY seq LIMIT 200"
        )
        page: list[Row] = [{"seq": 0}]
        while page := tx.all(select, *given, actor, page[-1]["seq"]):
            for row in page:
                event = json.loads(row["body"])
                # These also list other memories.
                is_list = event["type"] == "briefing" or event.get("tool") == "recall"
                erased = eraser.record(event, told=(event["owner"], event["turn"]) in turns and not is_list)
                if erased == event:
                    continue
                tx.run(
                    "UPDATE events SET body = ? WHERE actor = ? AND seq = ?",
                    to_json(erased),
                    actor,
                    row["seq"],
                )
                if actor == entity_actor(entity) and event["type"] in past.SPOKEN:
                    index.remove({row["seq"]: set(terms(event["text"])) - set(terms(erased["text"]))})


def _erase_rows(tx: Tx, eraser: Eraser, turns: set[tuple[str, str]], where: str, given: list[str]) -> None:
    for row in tx.all(f"SELECT number, owner, id, body, reply, error FROM inbox WHERE {where}", *given):
        told, body = (row["owner"], row["id"]) in turns, json.loads(row["body"])
        old = [body, row["reply"], row["error"]]
        if (new := [eraser.record(body, told=told), *eraser.value(old[1:], told=told)]) != old:
            sql = "UPDATE inbox SET body = ?, reply = ?, error = ? WHERE number = ?"
            tx.run(sql, to_json(new[0]), *new[1:], row["number"])
    asked = f"SELECT id, arguments FROM approvals WHERE turn IN (SELECT number FROM inbox WHERE {where})"
    for row in tx.all(asked, *given):
        tx.run("UPDATE approvals SET arguments = ? WHERE id = ?", eraser.value(row["arguments"]), row["id"])
    for row in tx.all(f"SELECT seq, text FROM cut_results WHERE {where}", *given):
        if (text := to_json(eraser.text(json.loads(row["text"])))) != row["text"]:
            tx.run(
                f"UPDATE cut_results SET text = ? WHERE {where} AND seq = ? AND text = ?",
                text,
                *given,
                row["seq"],
                row["text"],
            )


def _tellings(tx: Tx, entity: str, memory: Memory) -> Iterator[PastEvent]:
    words = terms(memory.text)
    index = past.index(tx, entity)
    results, *holders = index.read([f":memory {memory.id}", *words])
    own = reduce(or_, index.read([f":owner {id}" for id in people.ids_of(tx, memory.owner)]))
    yield from _lines(tx, entity, reduce(and_, holders, own) if words else 0)
    yield from _lines(tx, entity, results & -results)  # the oldest saved it, however many came after
    for result in _lines(tx, entity, results):
        if result.tool == "remember" or _passed_on(tx, entity, memory, result):
            yield result


def _passed_on(tx: Tx, entity: str, memory: Memory, recalled: PastEvent) -> bool:
    """Whether the Entity then used a word that only this memory, of those recalled with it, could have given it."""
    own = set(terms(memory.text))
    for other in memories.load(tx, entity, set(recalled.memories) - {memory.id}):
        own.difference_update(terms(other.text))
    said = _lines(tx, entity, past.said_in(tx, entity, recalled.owner, recalled.turn))
    return any(line.seq > recalled.seq and own.intersection(terms(line.text)) for line in said)


def _lines(tx: Tx, entity: str, seqs: int) -> list[PastEvent]:
    return past.load(tx, entity, islice(newest_first(seqs), MAX_TURNS))
