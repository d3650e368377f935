"""Forgetting erases a memory, and takes the turns that told it out of the search over past conversations."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import and_

from entities.memory import memories, past
from entities.memory.index import newest_first
from entities.memory.memories import Memory
from entities.memory.past import Line
from entities.memory.words import terms
from entities.origin import Origin
from entities.store.database import Tx

MAX_TURNS = 2000
"""Of each kind, newest first, so that the transaction stays short."""


def forget(tx: Tx, entity: str, memory: Memory, asked_by: Origin | None = None) -> None:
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


def _tellings(tx: Tx, entity: str, memory: Memory) -> Iterator[Line]:
    words = terms(memory.text)
    results, *holders = past.index(tx, entity).read(
        [f":memory {memory.id}", f":owner {memory.owner}", *words]
    )
    yield from _lines(tx, entity, reduce(and_, holders) if words else 0)
    yield from _lines(tx, entity, results & -results)  # the oldest saved it, however many came after
    for result in _lines(tx, entity, results):
        if result.tool == "remember" or _passed_on(tx, entity, memory, result):
            yield result


def _passed_on(tx: Tx, entity: str, memory: Memory, recalled: Line) -> bool:
    """Whether the Entity then used a word that only this memory, of those recalled with it, could have given it."""
    own = set(terms(memory.text))
    for other in memories.load(tx, entity, set(recalled.memories) - {memory.id}):
        own.difference_update(terms(other.text))
    said = _lines(tx, entity, past.said_in(tx, entity, recalled.owner, recalled.turn))
    return any(line.seq > recalled.seq and own.intersection(terms(line.text)) for line in said)


def _lines(tx: Tx, entity: str, seqs: int) -> list[Line]:
    return past.load(tx, entity, islice(newest_first(seqs), MAX_TURNS))
