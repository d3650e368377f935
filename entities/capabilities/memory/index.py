"""An inverted index in plain SQL, so that both stores rank alike and neither needs an extension.

A term's documents are a set of numbers, held as the bits of one integer. Scores are added up for all
documents at once, in binary, so the commonest word costs little more than the rarest and none is dropped.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain, compress, count

from entities.interface import Tx
from entities.store.batches import batches

BLOCK_BITS = 16_384
"""A row holds this many documents' bits, so that a write does not grow with the index."""
MAX_QUERY_TERMS = 128
WEIGHT_STEPS = 16
"""Weights are whole numbers: this many steps to one unit of inverse document frequency."""

_RAW_DEFLATE = -9
_BITS_AS_BYTES = bytes.maketrans(b"01", b"\0\1")

Changes = dict[tuple[int, int], int]


@dataclass(frozen=True, slots=True)
class Index:
    """Besides words, terms may be tags, such as whose a document is. A tag starts with a colon."""

    tx: Tx
    entity: str
    shelf: str
    """Each shelf numbers its documents for itself."""

    def read(self, terms: Sequence[str]) -> list[int]:
        """Each term's documents."""
        keys = [self._key(term) for term in terms]
        found = dict.fromkeys(keys, 0)
        for (key, block), bits in self._rows(keys).items():
            found[key] |= bits << block * BLOCK_BITS
        return [found[key] for key in keys]

    def add(self, documents: Mapping[int, Iterable[str]]) -> None:
        self._change(documents, present=True)

    def remove(self, documents: Mapping[int, Iterable[str]]) -> None:
        self._change(documents, present=False)

    def best(self, terms: Sequence[str], among: int) -> Iterator[tuple[int, int]]:
        """Each document with a term, and the sum of its terms' weights: the best first, then the newest.

        A term's rarity is counted `among` these documents alone, so a ranking tells nothing of the others.
        """
        total, matching = among.bit_count(), 0
        digits: list[int] = []  # digits[i] holds bit i of every document's score
        for documents in self.read(terms[:MAX_QUERY_TERMS]):
            if documents := documents & among:
                matching |= documents
                _add_to_scores(digits, documents, _weight(documents.bit_count(), total))
        return _descending(digits, matching, 0)

    def _key(self, term: str) -> int:
        digest = blake2b(f"{self.shelf} {term}".encode(errors="replace"), digest_size=8).digest()
        return int.from_bytes(digest, signed=True)

    def _rows(self, keys: Collection[int], block: int | None = None) -> Changes:
        select = "SELECT term, block, bits FROM search_terms WHERE entity = ?"
        select += "" if block is None else f" AND block = {block:d}"
        return {
            (row["term"], row["block"]): int.from_bytes(zlib.decompress(row["bits"], _RAW_DEFLATE), "little")
            for marks, some in batches(list(keys))
            for row in self.tx.all(f"{select} AND term IN ({marks})", self.entity, *some)
        }

    def _change(self, documents: Mapping[int, Iterable[str]], *, present: bool) -> None:
        blocks: defaultdict[int, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        for number, terms in documents.items():
            block, bit = blocks[number // BLOCK_BITS], 1 << number % BLOCK_BITS
            for term in terms:
                block[term] |= bit
        lock(self.tx, self.entity)
        for place, block in blocks.items():
            changes = {self._key(term): bits for term, bits in block.items()}
            for _, keys in batches(sorted(changes)):
                old, kept, emptied = self._rows(keys, place), [], []
                for key in keys:
                    before = old.get((key, place), 0)
                    if bits := before | changes[key] if present else before & ~changes[key]:
                        kept.append((self.entity, key, place, _pack(bits)))
                    else:
                        emptied.append((self.entity, key, place))
                for marks, some in batches(kept, "(?, ?, ?, ?)"):
                    self.tx.run(
                        f"INSERT INTO search_terms (entity, term, block, bits) VALUES {marks} "
                        "ON CONFLICT (entity, term, block) DO UPDATE SET bits = excluded.bits",
                        *chain.from_iterable(some),
                    )
                self.tx.many("DELETE FROM search_terms WHERE entity = ? AND term = ? AND block = ?", emptied)


def lock(tx: Tx, entity: str) -> None:
    """Taken by whoever changes an Entity's memories: its actor, or the bridge for an Operator."""
    tx.lock(f"memory/{entity}")


def newest_first(documents: int) -> Iterator[int]:
    bits = f"{documents:b}".encode().translate(_BITS_AS_BYTES)
    return compress(count(len(bits) - 1, -1), bits)


def _pack(bits: int) -> bytes:
    return zlib.compress(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), 1, _RAW_DEFLATE)


def _weight(holders: int, total: int) -> int:
    """BM25's inverse document frequency."""
    return math.ceil(WEIGHT_STEPS * math.log(1 + (total - holders + 0.5) / (holders + 0.5)))


def _add_to_scores(digits: list[int], documents: int, weight: int) -> None:
    carry = place = 0
    while weight or carry:
        if place == len(digits):
            digits.append(0)
        digit, addend = digits[place], documents if weight & 1 else 0
        digits[place], carry = digit ^ addend ^ carry, (digit & addend) | (carry & (digit ^ addend))
        weight, place = weight >> 1, place + 1


def _descending(digits: Sequence[int], documents: int, score: int) -> Iterator[tuple[int, int]]:
    if digits and documents:
        higher = documents & digits[-1]
        yield from _descending(digits[:-1], higher, score * 2 + 1)
        yield from _descending(digits[:-1], documents ^ higher, score * 2)
    while not digits and documents:
        number = documents.bit_length() - 1
        documents ^= 1 << number
        yield number, score
