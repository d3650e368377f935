"""An Entity's memories: saving, finding, changing and erasing them, and who may see which."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import or_

from entities.base.errors import TooMany
from entities.capabilities.memory.index import Index, lock, newest_first
from entities.capabilities.memory.ranking import CANDIDATES, blend, rank
from entities.capabilities.memory.words import terms
from entities.interface import NotFound, Origin, Tx
from entities.store.batches import batches

MAX_MEMORIES = 1_000_000

ALL, SHARED, EMBEDDED = ":all", ":shared", ":embedded"


@dataclass(frozen=True, slots=True)
class Memory:
    id: int
    text: str
    owner: str
    """Of the conversation in which it was saved: a person, or a room."""
    person: str
    """Who spoke in that turn."""
    shared: bool
    saved_at: float


def index(tx: Tx, entity: str) -> Index:
    return Index(tx, entity, "memories")


def visible(tx: Tx, entity: str, origin: Origin) -> int:
    return reduce(or_, index(tx, entity).read([SHARED, *_own_tags(origin)]))


def own(tx: Tx, entity: str, origin: Origin) -> int:
    """Those that are visible because they were saved here, or by this person."""
    return reduce(or_, index(tx, entity).read(_own_tags(origin)))


def _own_tags(origin: Origin) -> list[str]:
    """All in a room hear the answer, so there nobody's private memories are seen, not even the speaker's."""
    return [f":owner {origin.owner}", *([] if origin.room else [f":person {origin.person}"])]


def belonging_to(tx: Tx, entity: str, owner: str | None) -> int:
    """With None, everyone's."""
    return index(tx, entity).read([ALL if owner is None else f":owner {owner}"])[0]


def save(tx: Tx, entity: str, text: str, origin: Origin, *, shared: bool, now: float) -> Memory:
    """The same text saved again by the same person in the same place is the same memory."""
    lock(tx, entity)
    memory = Memory(0, text, origin.owner, origin.person, shared, now)
    for same in load(tx, entity, newest_first(index(tx, entity).read([_identity(memory)])[0])):
        return same
    last = tx.value("SELECT number FROM memories WHERE entity = ? ORDER BY number DESC LIMIT 1", entity) or 0
    if last >= MAX_MEMORIES and belonging_to(tx, entity, None).bit_count() >= MAX_MEMORIES:
        raise TooMany(f"An Entity holds at most {MAX_MEMORIES:,} memories. Forget some first.")
    memory = replace(memory, id=last + 1)
    insert(tx, entity, [memory])
    return memory


def insert(tx: Tx, entity: str, memories: Sequence[Memory]) -> None:
    tx.many(
        "INSERT INTO memories (entity, number, text, owner, person, shared, saved_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(entity, m.id, m.text, m.owner, m.person, int(m.shared), m.saved_at) for m in memories],
    )
    index(tx, entity).add({memory.id: _terms(memory) for memory in memories})


def load(tx: Tx, entity: str, numbers: Iterable[int]) -> list[Memory]:
    """In the order given, without the forgotten."""
    wanted = list(numbers)
    select = "SELECT * FROM memories WHERE entity = ? AND text IS NOT NULL AND number IN"
    found = {
        row["number"]: Memory(
            row["number"], row["text"], row["owner"], row["person"], bool(row["shared"]), row["saved_at"]
        )
        for marks, some in batches(wanted)
        for row in tx.all(f"{select} ({marks})", entity, *some)
    }
    return [found[number] for number in wanted if number in found]


def get(tx: Tx, entity: str, number: int, among: int) -> Memory:
    """One that is not `among` these is refused like one that does not exist."""
    for memory in load(tx, entity, [number] if among >> number & 1 else []):
        return memory
    raise NotFound(f"There is no memory {number}.")


def search(
    tx: Tx, entity: str, query: str, among: int, limit: int, similar: Sequence[int] = ()
) -> list[Memory]:
    """The best matches, blended with those that are `similar` in meaning. For no query, the newest."""
    if not query.strip():
        return load(tx, entity, islice(newest_first(among), limit))
    weights = dict(islice(index(tx, entity).best(terms(query), among), max(CANDIDATES, limit)))
    found = {memory.id: memory for memory in load(tx, entity, {*weights, *similar})}
    by_words = rank(query, weights, {number: found[number].text for number in weights})
    return [found[number] for number in blend(by_words, similar) if number in found][:limit]


def rewrite(tx: Tx, entity: str, old: Memory, new: Memory | None) -> None:
    """With None it is erased. The caller holds the lock under which it read `old`."""
    index(tx, entity).remove({old.id: [*_terms(old), EMBEDDED]})
    tx.run("DELETE FROM memory_vectors WHERE entity = ? AND number = ?", entity, old.id)
    tx.run(
        "UPDATE memories SET text = ?, shared = ? WHERE entity = ? AND number = ?",
        *(new.text if new else None, int((new or old).shared), entity, old.id),
    )
    if new:
        index(tx, entity).add({new.id: _terms(new)})


def retag(tx: Tx, entity: str, old: Sequence[Memory], new: Sequence[Memory]) -> None:
    """For memories that change hands, and keep their texts."""
    index(tx, entity).remove({memory.id: _tags(memory) for memory in old})
    index(tx, entity).add({memory.id: _tags(memory) for memory in new})


def _terms(memory: Memory) -> list[str]:
    return [*terms(memory.text), ALL, *_tags(memory), *([SHARED] if memory.shared else [])]


def _tags(memory: Memory) -> list[str]:
    return [f":owner {memory.owner}", f":person {memory.person}", _identity(memory)]


def _identity(memory: Memory) -> str:
    return f":is {(memory.owner, memory.person, memory.shared, memory.text)!a}"
