"""The life of an actor with an inbox: wake, take up what is ready, and sleep when there is nothing to do."""

import asyncio
import logging
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from entities.base.errors import ConfigError
from entities.base.events import Event
from entities.base.messages import Model
from entities.base.origin import Origin
from entities.config.declaration import Declaration, ModelServer, Runtime
from entities.gates.redaction import Redactor
from entities.models.connections import Connections
from entities.models.providers import Models
from entities.runtime.revoking import end_lapsed_work
from entities.services.history import BYTES_PER_TOKEN
from entities.services.live import Live, LiveSnapshot
from entities.services.site import Absent, Services
from entities.services.writer import FencedTx, FencedWriter
from entities.store import actors, inbox, revisions
from entities.store.database import Tx
from entities.store.declarations import granted, load_declaration, standing
from entities.store.inbox import Item
from entities.store.residents import ALONE_AFTER_CRASHES
from entities.tools.hooks import ON_EVENT, WRAP_MODEL, ModelUse
from entities.tools.rights import has_lapsed
from entities.tools.tool import Context, Resources
from entities.turn.ending import cancel_turn, end_turn

log = logging.getLogger(__name__)

MAX_STRIKES = 3
SET_ASIDE = (
    f"This message was set aside, because the Entity crashed {MAX_STRIKES} times while working on it alone."
)
BUSY_RECHECK_SECONDS = 1.0
RESULT_SHARE = 0.25
"""Of the context, at most, for one tool's result."""


@dataclass(slots=True)
class Running:
    item: Item
    task: "asyncio.Task[None]"
    cancelled: bool = False
    said: str = ""
    """What it had streamed of a reply when it was cancelled."""


class Worker(ABC):
    def __init__(
        self,
        name: str,
        site: Services,
        connections: Connections | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        self.writer = FencedWriter(site, name)
        self.name, self.site = name, self.writer.site
        self.live = Live()
        self.writer.observers += [self.live.publish, site.instrumentation.saw]
        self.writer.reactions.append(self._on_event)
        self.resources = Resources()
        self.redactor = redactor or Redactor()
        self.models = Models(site, shared=connections)
        self.declaration: Declaration | None = None
        self.grants: list[str] = []
        self.revision = 0
        """Of those two, as `populace history` numbers them."""
        self.paused = False
        self._revision: tuple[int, int] | None = None
        self._undeclared = "This Entity was deleted."
        self._running: dict[int, Running] = {}
        self._served_at: dict[str, int] = {}
        self._starts = count(1)
        self._opened = asyncio.Event()
        self._stirred = asyncio.Event()
        self._idle_since = site.clock()
        self._woke_at: float | None = self._idle_since
        """Until it takes up its first work."""
        self._resting = self._yielding = self._stopping = self._misplaced = self._gone = False

    @abstractmethod
    async def _work(self, item: Item, entity: Declaration) -> None:
        """Take up an item, and end it or put it back. Being cancelled leaves the ending to the caller."""

    @property
    def is_idle(self) -> bool:
        return self._opened.is_set() and not self._running

    async def serve(self) -> None:
        try:
            self.live.seq = self.live.ended_seq = await self.writer.open()
            log.info(
                "%s is awake in epoch %d, in %s", self.name, self.writer.epoch, self.site.host or "its actor"
            )
            await self._stay_awake()
            log.info("%s is asleep", self.name)
        except* actors.Stale:
            log.warning("%s is stale in epoch %d, and leaves", self.name, self.writer.epoch)
        finally:
            self._gone = True
            self._opened.set()
            await self._drop_work()
            self.live.flush_all()
            await self.resources.close()
            await self.models.close()

    async def nudge(self) -> None:
        """Look at the store: there is new work, a cancellation, a decision or a new declaration."""
        self._stirred.set()

    async def watch(self, epoch: int, after: int, version: int | None, timeout: float) -> LiveSnapshot:
        await self._opened.wait()
        known = version if epoch == self.writer.epoch or version is None else -1
        if self._gone and self.site.host:
            raise Absent(f"{self.name} has left")
        return await self.live.snapshot(self.writer.epoch, after, known, timeout)

    async def rest(self) -> None:
        """Sleep as soon as the inbox is empty."""
        self._resting = True
        self._stirred.set()

    async def make_room(self, urgent: bool) -> bool:
        """Give up the place if idle, or with only background work, or if `urgent`, after the current steps."""
        for_people = any(not running.item.background for running in self._running.values())
        if self._opened.is_set() and not self.resources.busy and (urgent or not for_people):
            self._yielding = True
            self._stirred.set()
        return self._yielding

    async def stop(self) -> None:
        """Leave now. Turns under way go on from their last event when a successor wakes."""
        self._stopping = True
        self._stirred.set()

    async def _stay_awake(self) -> None:
        while not self._stopping:
            self._stirred.clear()
            await self._take_up_work()
            self._opened.set()
            wait = self._seconds_to_sleep()
            if wait == 0 and await self.writer.write(self._fall_asleep):
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._stirred.wait()
        await self._drop_work()
        await self.writer.write(self._fall_asleep)

    @property
    def _max_turns(self) -> int:
        return (self.declaration.runtime if self.declaration else Runtime()).max_turns

    def _belongs_here(self, entity: Declaration, grants: list[str]) -> bool:
        return True

    def _should_yield(self) -> bool:
        return self.paused or self._yielding

    def _model(self, item: Item, entity: Declaration) -> Model:
        async def open(server: ModelServer) -> Model:
            model = await self.models.open(server, entity.base_dir)
            ctx, chosen = self._context(entity, item.origin), await self.models.chosen(server)
            for wrap_model in WRAP_MODEL.active(entity, self.grants).values():
                model = wrap_model(ModelUse(ctx, self.writer, item, chosen), model)
            return model

        return self.models.with_fallbacks(entity.inference, open)

    def _on_event(self, fenced: FencedTx, item: Item, event: Event) -> None:
        if entity := self.declaration:
            for on_event in ON_EVENT.active(entity, self.grants).values():
                on_event(fenced, item, event, entity)

    async def _hold(self, item: Item) -> None:
        """Mark it as under way, so that a crash counts against it."""
        await self.writer.write(lambda fenced: inbox.hold(fenced.tx, item.number))

    async def _within_window(self, entity: Declaration) -> Declaration:
        """The declaration, with its context and the cap on a tool's result brought within what the model holds."""
        declared, cap = entity.cognition.max_context_tokens, entity.performance.max_tool_output_chars
        window = min(declared, await self.models.window(entity.inference) or declared)
        chars = min(cap, int(RESULT_SHARE * BYTES_PER_TOKEN * window))
        if (window, chars) == (declared, cap):
            return entity
        smaller = {
            "cognition": entity.cognition.model_copy(update={"max_context_tokens": window}),
            "performance": entity.performance.model_copy(update={"max_tool_output_chars": chars}),
        }
        return entity.model_copy(update=smaller)

    def _context(self, entity: Declaration, origin: Origin) -> Context:
        return Context(self.site, entity, origin, self.name, self.writer.epoch, self.resources, self.redactor)

    async def _take_up_work(self) -> None:
        for number, running in list(self._running.items()):
            if running.task.done():
                del self._running[number]
                self._idle_since = self.site.clock()
                if not (running.cancelled and running.task.cancelled()):
                    running.task.result()  # a broken invariant ends the actor, and its successor recovers
                else:
                    self._start(running.item, cancelled=True, said=running.said)

        ready, cancelling, lapsed = await self.site.store.read_little(self._look)
        if lapsed:
            await self.writer.write(self._end_lapsed_work)
            ready, cancelling, _ = await self.writer.read(self._look)
        for number in cancelling:
            if (held := self._running.get(number)) and not held.cancelled:
                held.said = self.live.text_so_far(held.item)
                held.cancelled = held.task.cancel()
        if not ready:
            self._served_at.clear()
        while ready:
            ready.remove(item := min(ready, key=self._place_in_line))
            if item.number in self._running:
                continue
            items = [running.item for running in self._running.values()]
            suspects = any(other.crashes >= ALONE_AFTER_CRASHES for other in (item, *items))
            rivals = sum(item.background or not other.background for other in items)
            if self._misplaced and self.site.host and not item.cancelling:
                break
            if item.cancelling or item.kind in inbox.ERRANDS:
                self._start(item, cancelled=item.cancelling)
            elif (
                self._yielding
                or (self._misplaced and not self.resources.busy)
                or rivals >= self._max_turns
                or (suspects and items)
            ):
                break
            else:
                self._start(item, cancelled=False)

    def _place_in_line(self, item: Item) -> tuple[bool, bool, int, int]:
        """People take turns: whoever was served longest ago is next."""
        can_wait = not (item.cancelling or item.kind in inbox.ERRANDS)
        return can_wait, item.background, self._served_at.get(item.origin.owner, 0) * can_wait, item.number

    def _end_lapsed_work(self, fenced: FencedTx) -> None:
        fenced.to_nudge.update(end_lapsed_work(fenced.tx, fenced.now, fenced.entity))

    def _look(self, tx: Tx) -> tuple[list[Item], list[int], bool]:
        """Refresh what turns start from.

        Return the work that is ready, the running work to cancel, and whether any is for someone who is shut out.
        """
        entity = self.writer.entity
        current, self.paused = standing(tx, entity)
        if current != self._revision:
            try:
                declaration, grants = load_declaration(tx, entity), granted(tx, entity)
                self._misplaced = declaration is not None and not self._belongs_here(declaration, grants)
                if self._misplaced and self.site.host:
                    self._yielding = True  # and what it has just been given is not for use in this process
                else:
                    self.declaration, self.grants = declaration, grants
                    self.revision = revisions.latest(tx, entity)
                if declaration:
                    self.redactor.add_named_in(declaration.merged, self.site.secrets)
            except ConfigError as error:
                self.declaration, self._undeclared = None, str(error)
            self._revision = current
        now = self.site.clock()
        ready = inbox.ready(tx, self.name, now, self._max_turns + len(self._running) + 1)
        origins = {item.origin for item in ready if not item.cancelling and item.kind != inbox.NOTICE}
        lapsed = any(has_lapsed(tx, entity, origin, now) for origin in origins)
        return ready, inbox.being_cancelled(tx, self.name) if self._running else [], lapsed

    def _start(self, item: Item, *, cancelled: bool, said: str = "") -> None:
        if cancelled:
            work = cancel_turn(self.writer, item, self.redactor(said))
        elif item.strikes >= MAX_STRIKES:
            log.error("%s set message %r aside", self.name, item.id)
            work = end_turn(self.writer, item, "failed", SET_ASIDE, withheld=True)
        elif self.declaration is None:
            work = end_turn(self.writer, item, "failed", self._undeclared)
        else:
            work = self._work(item, self.declaration)
        self._served_at[item.origin.owner] = next(self._starts)
        if self._woke_at is not None:
            self.site.instrumentation.woke(item, self._woke_at)
            self._woke_at = None
        task = self.site.instrumentation.start(self.name, item, work)
        task.add_done_callback(lambda _: self._stirred.set())
        self._running[item.number] = Running(item, task, cancelled)

    def _seconds_to_sleep(self) -> float | None:
        if self._running:
            return None
        if self._misplaced and not self.resources.busy:
            self._yielding = True
        if self._resting or self._yielding or self.declaration is None:
            return 0
        if self.resources.busy:
            self._idle_since = self.site.clock()
            return BUSY_RECHECK_SECONDS
        return max(0, self._idle_since + self.declaration.runtime.sleep_after_seconds - self.site.clock())

    def _fall_asleep(self, fenced: FencedTx) -> bool:
        """Enqueueing locks the same row, so work that this does not see finds the actor asleep."""
        if not (self._yielding or self._stopping) and inbox.ready(fenced.tx, self.name, fenced.now, 1):
            return False
        inbox.release(fenced.tx, self.name)
        actors.mark_asleep(fenced.tx, self.name, self.writer.epoch, fenced.now)
        return True

    async def _drop_work(self) -> None:
        tasks = [running.task for running in self._running.values()]
        self._running.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
