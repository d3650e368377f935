"""Each Entity's latest declarations and grants, with who made them."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from entities.store.batches import batches
from entities.store.database import Row, Tx

KEPT = 100


class State(NamedTuple):
    declaration: str | None = None
    grants: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Revision:
    number: int
    declaration: dict[str, Any] | None
    """None if the Entity was deleted."""
    grants: list[str]
    author: str | None
    at: float | None

    @classmethod
    def of(cls, row: Row) -> "Revision":
        declaration = row["declaration"] and json.loads(row["declaration"])
        return cls(row["number"], declaration, sorted(_state(row).grants), row["author"], row["at"])


def latest(tx: Tx, entity: str) -> int:
    return int(tx.value("SELECT MAX(number) FROM revisions WHERE entity = ?", entity) or 0)


def every(tx: Tx, entity: str) -> list[Row]:
    return tx.all("SELECT * FROM revisions WHERE entity = ? ORDER BY number", entity)


def record(tx: Tx, ids: Sequence[str] | None) -> Iterator[tuple[str, State, State]]:
    """Add a revision for each of these, or of all, that differs from its last. Yield each before and after."""
    now = time.time()
    for marks, some in batches(tx.column("SELECT id FROM entities ORDER BY id") if ids is None else ids):
        held: defaultdict[str, set[str]] = defaultdict(set)
        for grant in tx.all(f"SELECT entity, name FROM grants WHERE entity IN ({marks})", *some):
            held[grant["entity"]].add(grant["name"])
        new, old = [], []
        for row in tx.all(
            "SELECT e.id, e.declaration AS current, e.players_words, r.number, r.declaration, r.grants FROM entities e"
            " LEFT JOIN revisions r ON r.entity = e.id"
            f" AND r.number = (SELECT MAX(number) FROM revisions WHERE entity = e.id) WHERE e.id IN ({marks})",
            *some,
        ):
            id, number = row["id"], (row["number"] or 0) + 1
            if (before := _state(row)) != (after := State(row["current"], frozenset(held[id]))):
                grants = "\n".join(sorted(after.grants))
                new.append((id, number, after.declaration, grants, row["players_words"], tx.author, now))
                old += [(id, number - KEPT)] * (number > KEPT)
                yield id, before, after
        tx.many("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?)", new)
        tx.many("DELETE FROM revisions WHERE entity = ? AND number <= ?", old)


def _state(row: Row) -> State:
    return State(row["declaration"], frozenset(filter(None, (row["grants"] or "").split("\n"))))
