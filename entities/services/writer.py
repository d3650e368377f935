"""The one writer: every write of an activation is fenced by its epoch and goes through here."""

import asyncio
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from entities.base.events import Event
from entities.base.origin import Origin
from entities.services.history import History
from entities.services.site import Services
from entities.store import actors, inbox, log
from entities.store.database import Tx
from entities.store.inbox import Item
from entities.store.outages import through_outages

T = TypeVar("T")
E = TypeVar("E", bound=Event)

IDLE_HISTORIES_KEPT = 16


Reaction = Callable[["FencedTx", Item, Event], None]
Observer = Callable[[Item, Event, log.Entry], None]


class FencedTx:
    """One fenced transaction."""

    def __init__(self, tx: Tx, writer: "FencedWriter", seq: int, now: float) -> None:
        self.tx, self.actor, self.entity, self.seq, self.now = tx, writer.actor, writer.entity, seq, now
        self.written: list[tuple[Item, Event, log.Entry]] = []
        self.to_nudge: set[str] = set()
        self.rewrites = 0
        self._reactions, self._epoch = writer.reactions, writer.epoch

    def append(self, item: Item, event: E) -> E:
        """Add an event to the item's conversation. Any event counts as progress for the item."""
        self.seq += 1
        owner, conversation = item.origin.owner, item.origin.conversation
        event = replace(
            event,
            seq=self.seq,
            epoch=self._epoch,
            at=self.now,
            owner=owner,
            conversation=conversation,
            turn=item.id,
        )
        self.written.append((item, event, log.append(self.tx, self.actor, self.entity, event)))
        if item.crashes:
            inbox.note_progress(self.tx, item.number)
        for react in self._reactions:
            react(self, item, event)
        return event

    def enqueue(
        self,
        actor: str,
        id: str,
        kind: str,
        body: Mapping[str, Any],
        origin: Origin,
        *,
        background: bool = False,
        due_at: float | None = None,
    ) -> None:
        """Give work to any actor, this one included. It is nudged after the commit."""
        inbox.enqueue(
            self.tx, actor, id, kind, body, origin, now=self.now, background=background, due_at=due_at
        )
        if actor != self.actor:
            self.to_nudge.add(actor)


class FencedWriter:
    def __init__(self, site: Services, actor: str) -> None:
        self.site, self.actor, self.entity = site.patient(), actor, actor.partition("/")[2]
        self.epoch = 0
        self.reactions: list[Reaction] = []
        """Called with each event, inside its transaction."""
        self.observers: list[Observer] = []
        """Called with each event, after its commit."""
        self._writes = self._rewrites = 0
        self._one_at_a_time = asyncio.Lock()
        self._histories: OrderedDict[tuple[str, str], History] = OrderedDict()

    async def open(self) -> int:
        """Take the next epoch, and return the seq of the last event."""

        def activate(tx: Tx) -> tuple[int, int]:
            site, now = self.site, self.site.clock()
            taken = actors.activate(tx, self.actor, os.getpid(), site.node_ip, now, site.host)
            inbox.count_crash(tx, self.actor, now)
            return taken

        self.epoch, seq = await through_outages(lambda: self.site.store.write(activate))
        return seq

    async def read(self, work: Callable[[Tx], T]) -> T:
        return await self.site.store.read(work)

    async def write(self, work: Callable[[FencedTx], T], events: int | None = None) -> T:
        """Commit `work` exactly once, or raise. A write that has begun is finished even if its caller is not.

        Work that changes no stored event saves a statement by saying how many `events` it appends, at least.
        """
        await self._one_at_a_time.acquire()
        writing = asyncio.ensure_future(self._write(work, events))
        writing.add_done_callback(self._written)
        return await asyncio.shield(writing)

    async def append(self, item: Item, *events: Event) -> None:
        await self.write(lambda fenced: [fenced.append(item, event) for event in events], len(events))

    async def history(self, item: Item) -> History:
        """The item's conversation. It is kept up to date for as long as a turn is under way in it."""
        key = (item.origin.owner, item.origin.conversation)
        if key not in self._histories:
            async with self._one_at_a_time:
                self._histories.setdefault(key, await self._load(key))
        self._histories.move_to_end(key)
        idle = [other for other, history in self._histories.items() if history.progress is None]
        for other in idle[:-IDLE_HISTORIES_KEPT]:
            del self._histories[other]
        return self._histories[key]

    async def _load(self, key: tuple[str, str]) -> History:
        history = History()
        for event in await self.read(lambda tx: log.since_checkpoint(tx, self.actor, self.entity, *key)):
            history.apply(event)
        return history

    async def _write(self, work: Callable[[FencedTx], T], events: int | None) -> T:
        tried: list[tuple[FencedTx, T]] = []

        def commit(tx: Tx) -> tuple[FencedTx, T]:
            now, expected = self.site.clock(), events or 0
            if tried and actors.fence(tx, self.actor, self.epoch, now)["writes"] > self._writes:
                return tried[-1]  # the commit that seemed to fail went through
            row = actors.fence(tx, self.actor, self.epoch, now, 1, expected)
            fenced = FencedTx(tx, self, row["seq"] - expected, now)
            tried.append((fenced, work(fenced)))
            as_said = len(fenced.written) == events
            fenced.rewrites = row["rewrites"] if as_said else actors.advance(tx, self.actor, fenced.seq)
            return tried[-1]

        fenced, result = await through_outages(lambda: self.site.store.write(commit))
        self._writes += 1
        for item, event, entry in fenced.written:
            if history := self._histories.get((event.owner, event.conversation)):
                history.apply(event)
            for observe in self.observers:
                observe(item, event, entry)
        if fenced.rewrites != self._rewrites:
            self._rewrites = fenced.rewrites
            if self._writes > 1:  # at the first, it is only the count from before this activation
                await self.site.store.erase_remains()
            for key, history in list(self._histories.items()):
                history.take_texts(await self._load(key))
        for actor in fenced.to_nudge:
            self.site.fleet.nudge(actor, asleep=not actor.startswith("surface/"))
        return result

    def _written(self, writing: "asyncio.Future[T]") -> None:
        self._one_at_a_time.release()
        if not writing.cancelled():
            writing.exception()  # seen by the caller, unless the caller was cancelled
