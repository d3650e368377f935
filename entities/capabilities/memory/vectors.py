"""Memories' embeddings in the store, and the search for the nearest.

The signs of a vector's dimensions pick the candidates, by Hamming distance. Their whole vectors then rank them.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import mul

from entities.capabilities.memory import memories
from entities.capabilities.memory.hamming import Planes
from entities.capabilities.memory.index import lock, newest_first
from entities.capabilities.memory.memories import ALL, EMBEDDED, Memory
from entities.interface import Row, Tx
from entities.store.batches import batches

CANDIDATES = 100
NEAREST = 20


def embedded(tx: Tx, entity: str, model: str) -> int:
    """The memories that have a vector from this model."""
    current, by_model = memories.index(tx, entity).read([EMBEDDED, f":model {model}"])
    return current & by_model


def lacking(tx: Tx, entity: str, model: str, limit: int) -> list[Memory]:
    (every,) = memories.index(tx, entity).read([ALL])
    return memories.load(tx, entity, islice(newest_first(every & ~embedded(tx, entity, model)), limit))


def keep(tx: Tx, entity: str, model: str, made: Sequence[tuple[Memory, Sequence[float]]]) -> None:
    """A memory that was changed or forgotten while it was being embedded is passed over."""
    lock(tx, entity)
    unchanged = set(memories.load(tx, entity, [memory.id for memory, _ in made]))
    fresh = {memory.id: vector for memory, vector in made if memory in unchanged}
    select = "SELECT number, model FROM memory_vectors WHERE entity = ? AND number IN"
    old = [
        row for marks, some in batches(list(fresh)) for row in tx.all(f"{select} ({marks})", entity, *some)
    ]
    tx.many(
        "INSERT INTO memory_vectors (entity, number, model, signs, vector) VALUES (?, ?, ?, ?, ?) ON CONFLICT "
        "(entity, number) DO UPDATE SET model = excluded.model, signs = excluded.signs, vector = excluded.vector",
        [(entity, number, model, _signs(vector), _rounded(vector)) for number, vector in fresh.items()],
    )
    memories.index(tx, entity).remove({row["number"]: [f":model {row['model']}"] for row in old})
    memories.index(tx, entity).add(dict.fromkeys(fresh, (EMBEDDED, f":model {model}")))


class VectorCache:
    """What an awake Entity keeps at hand of its vectors. Only that Entity writes them, and it calls `drop`."""

    def __init__(self) -> None:
        self._planes = Planes()
        self._known = 0

    def drop(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._known &= ~(1 << number)

    def nearest(self, tx: Tx, entity: str, query: Sequence[float], among: int, floor: float) -> list[int]:
        rows = _rows(tx, entity, "signs", list(newest_first(among & ~self._known)))
        self._planes.put({row["number"]: row["signs"] for row in rows})
        self._known |= among
        candidates = self._planes.closest(_signs(query), among, CANDIDATES)
        cosines = {
            row["number"]: _cosine(query, array("b", row["vector"]))
            for row in _rows(tx, entity, "vector", candidates)
        }
        near = (number for number, cosine in cosines.items() if cosine >= floor)
        return sorted(near, key=lambda number: (-cosines[number], -number))[:NEAREST]


def _rows(tx: Tx, entity: str, column: str, numbers: Sequence[int]) -> Iterator[Row]:
    select = f"SELECT number, {column} FROM memory_vectors WHERE entity = ? AND number IN"
    for marks, some in batches(numbers):
        yield from tx.all(f"{select} ({marks})", entity, *some)


def _signs(vector: Sequence[float]) -> bytes:
    return int("".join("01"[value > 0] for value in vector), 2).to_bytes((len(vector) + 7) // 8)


def _rounded(vector: Sequence[float]) -> bytes:
    largest = max(map(abs, vector)) or 1
    return array("b", [round(value / largest * 127) for value in vector]).tobytes()


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    lengths = math.hypot(*one) * math.hypot(*other)
    return sum(map(mul, one, other)) / lengths if lengths and len(one) == len(other) else -1.0
