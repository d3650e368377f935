"""Search over what was said. It reads the log, which compaction leaves whole.

The log is indexed when it is searched, so a turn pays nothing for this. Tool calls and summaries are left out.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import or_

from entities.capabilities.memory.index import Index, lock
from entities.capabilities.memory.ranking import CANDIDATES, rank
from entities.capabilities.memory.words import terms
from entities.interface import Origin, Tx, entity_actor
from entities.store import log, people
from entities.store.batches import batches
from entities.store.database import Database

EVENTS_PER_WRITE = 500
CHARS_PER_WRITE = 100_000
MAX_INDEXED_CHARS = 100_000
EXCERPT_CHARS = 600
MAX_PAGES = 20

SPOKEN = ("message", "assistant", "said", "notice")
_MEMORY_ID = re.compile(r'(?:^Memory |^Saved as memory |\{"id": )(\d+)', re.MULTILINE)
"""A memory is shown on one line, so its text can't start one. Older stored results are JSON."""


@dataclass(frozen=True, slots=True)
class PastEvent:
    """One event."""

    seq: int
    type: str
    owner: str
    conversation: str
    turn: str
    at: float
    text: str
    speaker: str | None
    """A person's name, where the surface gave one."""
    tool: str | None

    @classmethod
    def of(cls, body: str) -> "PastEvent":
        event = json.loads(body)
        return cls(
            **{key: event[key] for key in ("seq", "type", "owner", "conversation", "turn", "at")},
            text=event.get("text", "\n".join(event.get("notes", ())))[:MAX_INDEXED_CHARS],
            speaker=event.get("name"),
            tool=event.get("tool"),
        )

    @property
    def memories(self) -> list[int]:
        """Those that a briefing, or a result of `remember` or `recall`, names."""
        names_some = self.type == "briefing" or self.tool in ("remember", "recall")
        return [int(id) for id in _MEMORY_ID.findall(self.text)] if names_some else []

    @property
    def terms(self) -> list[str]:
        """What it is indexed under."""
        if self.type in SPOKEN and self.text:
            return [*terms(self.text), f":owner {self.owner}", _turn_tag(self.owner, self.turn)]
        return [f":memory {number}" for number in self.memories]


def index(tx: Tx, entity: str) -> Index:
    return Index(tx, entity, "past")


async def catch_up(store: Database, entity: str) -> None:
    """Index what has been said since the last search, in short transactions."""
    until = await store.read(log.last_seq, entity_actor(entity))
    while await store.read(progress, entity) < until:
        await store.write(index_more, entity)


def index_more(tx: Tx, entity: str) -> None:
    """This derives from the log alone, so it needs no fence: any process would write the same."""
    lock(tx, entity)
    actor, documents, chars = entity_actor(entity), {}, 0
    reached = log.last_seq(tx, actor)
    for entry in log.read(tx, actor, after=progress(tx, entity), limit=EVENTS_PER_WRITE):
        line, reached = PastEvent.of(entry.body), entry.seq
        documents[line.seq] = line.terms
        if line.type in SPOKEN and (chars := chars + len(line.text)) > CHARS_PER_WRITE:
            break
    index(tx, entity).add(documents)
    tx.run(
        "INSERT INTO search_progress (entity, seq) VALUES (?, ?) ON CONFLICT (entity) DO UPDATE SET seq = excluded.seq",
        *(entity, reached),
    )


def search(tx: Tx, entity: str, origin: Origin, query: str, limit: int) -> list[PastEvent]:
    """Among the conversations of this person or room, without the turn that asks."""
    owners = owners_of(tx, origin)
    asking, *own = index(tx, entity).read(
        [_turn_tag(origin.owner, current_turn(tx, entity, origin)), *(f":owner {id}" for id in owners)]
    )
    best = index(tx, entity).best(terms(query), reduce(or_, own) & ~asking)
    weights: dict[int, int] = {}
    lines: dict[int, PastEvent] = {}
    for _ in range(MAX_PAGES):
        weights |= (page := dict(islice(best, CANDIDATES)))
        found = load(tx, entity, page)
        for owner in owners:
            hidden = _forgotten(tx, entity, owner, [line.turn for line in found])
            lines |= {line.seq: line for line in found if line.owner == owner and line.turn not in hidden}
        if len(lines) >= limit or not page:
            break
    return [
        lines[seq] for seq in rank(query, weights, {seq: line.text for seq, line in lines.items()})[:limit]
    ]


def owners_of(tx: Tx, origin: Origin) -> list[str]:
    """A person's past includes what their accounts said before they were linked."""
    ids = people.ids_of(tx, origin.owner)
    return ids if ids[0] == origin.owner else [origin.owner]


def load(tx: Tx, entity: str, seqs: Iterable[int]) -> list[PastEvent]:
    select = "SELECT body FROM events WHERE actor = ? AND seq IN"
    return [
        PastEvent.of(body)
        for marks, some in batches(list(seqs))
        for body in tx.column(f"{select} ({marks})", entity_actor(entity), *some)
    ]


def said_in(tx: Tx, entity: str, owner: str, turn: str) -> int:
    return index(tx, entity).read([_turn_tag(owner, turn)])[0]


def current_turn(tx: Tx, entity: str, origin: Origin) -> str:
    """A conversation runs one turn at a time, so it is the last to have begun there."""
    body = tx.value(
        "SELECT body FROM events WHERE entity = ? AND owner = ? AND conversation = ? AND type = 'message' "
        "ORDER BY seq DESC LIMIT 1",
        *(entity, origin.owner, origin.conversation),
    )
    return PastEvent.of(body).turn if body else ""


def excerpt(text: str, query: str) -> str:
    """The part of a long text that has the most of the query."""
    wanted = set(terms(query))
    starts = range(0, max(len(text) - EXCERPT_CHARS // 2, 1), EXCERPT_CHARS // 2)
    start = max(starts, key=lambda at: len(wanted.intersection(terms(text[at : at + EXCERPT_CHARS]))))
    end = start + EXCERPT_CHARS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def progress(tx: Tx, entity: str) -> int:
    return int(tx.value("SELECT seq FROM search_progress WHERE entity = ?", entity) or 0)


def _turn_tag(owner: str, turn: str) -> str:
    return f":turn {(owner, turn)!a}"


def _forgotten(tx: Tx, entity: str, owner: str, turns: list[str]) -> set[str]:
    select = "SELECT turn FROM forgotten_turns WHERE entity = ? AND owner = ? AND turn IN"
    return {
        turn
        for marks, some in batches(turns)
        for turn in tx.column(f"{select} ({marks})", entity, owner, *some)
    }
