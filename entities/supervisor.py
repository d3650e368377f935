"""The supervisor: it compares the store with the live actors, and converges.

It keeps nothing that a successor could not find out again, and is not on the path to an awake Entity.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from entities.budget import refusals
from entities.catalog.read import load_settings
from entities.config.declaration import Runtime
from entities.goals.discovery import recover_fleet
from entities.placement import (
    BRIDGES,
    HEAD_BRIDGE,
    NO_LABELS,
    Labels,
    Node,
    Plan,
    WantedLabels,
    connections_allowed,
    shown,
    takes_a_place,
    write_bridges,
)
from entities.recording.saving import save_ended
from entities.site import Site, Unreachable
from entities.store import actors, inbox
from entities.store.database import Row, StoreUnavailable, Tx

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0
CROWDED_SWEEP_SECONDS = 0.1
BACKGROUND_DELAY_SECONDS = 30.0
"""In the queue for a place, background work counts as this much younger than it is."""
PATIENCE_SECONDS = 10.0
"""Once work has waited this long for a place, the longest-awake Entity gives up its own between steps."""
MOVE_SECONDS = 15.0
"""How long an actor has to finish its step and leave a node that is draining, or no longer fits it."""
FROZEN_AFTER_SECONDS = 30.0
START_TIMEOUT_SECONDS = 120.0
STOP_SECONDS = 5.0
SHORT_LIFE_SECONDS = 5.0
RESTART_WAITS_SECONDS = (0, 0, 0, 1, 2, 4)
"""By the number of short lives in a row that ended in a crash."""


class Host(Protocol):
    """Where actors run."""

    async def nodes(self) -> list[Node]:
        """The live nodes that can run the fleet's actors."""

    async def adopt(self) -> dict[str, str]:
        """Take over the live actors of an earlier supervisor. Return the id of each one's node."""

    async def start(self, name: str, node: Node, memory: int) -> None:
        """Create the actor there, unless it exists."""

    async def outlive(self, name: str) -> bool:
        """Return once the actor is gone and its name is free. True if it left in good order."""

    async def kill(self, name: str) -> None: ...

    async def ask_for(self, places: Sequence[Labels], memory: int) -> None:
        """While Entities wait, say which places the fleet needs in all, so that nodes may be added."""


class Occupant(Protocol):
    """An actor that has an inbox and takes a place."""

    async def nudge(self) -> None: ...

    async def make_room(self, urgent: bool) -> bool: ...

    async def stop(self) -> None: ...


@dataclass(slots=True)
class Life:
    began: float
    node: str
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    woke: bool = False
    leaving: bool = False
    misplaced_at: float | None = None
    called: bool = False
    """A call to it is under way, or was made within the last sweep."""


@dataclass(frozen=True, slots=True)
class Survey:
    ready: dict[str, float]
    awake: dict[str, Row]
    surfaces: list[str]
    seen: set[str]
    """The actors whose labels were looked up."""
    labels: dict[str, Labels]
    budget_renewed: bool
    """Some work waits on a limit that has since changed."""


class Supervisor:
    def __init__(self, name: str, site: Site, host: Host) -> None:
        self._site, self._host = site, host
        self._lives: dict[str, Life] = {}
        self._wanted: dict[str, float] = {}
        self._left_at: dict[str, float] = {}
        self._crashes: dict[str, tuple[int, float]] = {}
        self._births: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stirred = asyncio.Event()
        self._revision: int | None = None
        self._runtime = Runtime()
        self._connections: int | None = None
        self._labels = WantedLabels()
        self._homeless: set[str] = set()
        self.closing = False

    async def serve(self) -> None:
        for name, node in (await self._host.adopt()).items():
            life = self._lives[name] = Life(self._site.clock(), node, woke=True)
            self._spawn(self._follow(name, life))
        self._spawn(recover_fleet(self._site))
        self._spawn(save_ended(self._site))
        try:
            while True:
                self._stirred.clear()
                crowded = False
                try:
                    crowded = not self.closing and await self._converge()
                except StoreUnavailable as error:
                    log.warning("the store is unavailable: %s", error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(CROWDED_SWEEP_SECONDS if crowded else SWEEP_SECONDS):
                        await self._stirred.wait()
        finally:
            for task in self._tasks:
                task.cancel()

    async def nudge(self) -> None:
        """Look at the store now."""
        self._stirred.set()

    async def rouse(self, name: str) -> None:
        """Someone put work in this actor's inbox, and could not tell it so."""
        self._stirred.set()
        if (life := self._lives.get(name)) and life.started.is_set():
            with suppress(Unreachable):
                await self._site.fleet.peek(name, Occupant).nudge()

    async def ensure(self, name: str) -> bool:
        """Start the actor for a caller, in its turn if it needs a place. False if that took too long."""
        if name not in self._lives:
            self._wanted.setdefault(name, self._site.clock())
            self._stirred.set()
        if not (live := await self.until_live(name, START_TIMEOUT_SECONDS)):
            self._wanted.pop(name, None)
        return live

    async def until_live(self, name: str, timeout: float) -> bool:
        """Wait for the actor without starting it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not ((life := self._lives.get(name)) and life.started.is_set()):
                    await self._births.setdefault(name, asyncio.Event()).wait()
                return True
        return False

    async def until_gone(self, name: str, timeout: float) -> bool:
        """Wait for the end of the actor's present life, if it has one."""
        if life := self._lives.get(name):
            with suppress(TimeoutError):
                await asyncio.wait_for(life.ended.wait(), timeout)
        return life is None or life.ended.is_set()

    async def drain(self, timeout: float) -> None:
        """Like `close`, after Entities have had `timeout` to finish their steps, while bridges still serve."""
        self.closing = True

        async def finish(name: str) -> None:
            with suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(timeout):
                    while not await self._site.fleet.peek(name, Occupant).make_room(True):
                        await asyncio.sleep(CROWDED_SWEEP_SECONDS)
                    await self.until_gone(name, timeout)

        await asyncio.gather(*map(finish, filter(takes_a_place, list(self._lives))))
        await self.close(STOP_SECONDS)

    async def close(self, timeout: float) -> None:
        """Start nothing more, let Entities put their work back, and end every other actor."""
        self.closing = True
        await asyncio.gather(*(self._end(name, timeout) for name in list(self._lives)))
        await self._host.ask_for([], 0)
        await save_ended(self._site, cut=True)

    async def _end(self, name: str, timeout: float) -> None:
        if (life := self._lives.get(name)) is None:
            return
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(timeout):
                await life.started.wait()
                if takes_a_place(name):
                    await self._site.fleet.peek(name, Occupant).stop()
                    await life.ended.wait()
        if self._lives.get(name) is life:
            await self._host.kill(name)
        with suppress(TimeoutError):
            await asyncio.wait_for(life.ended.wait(), timeout)

    async def _converge(self) -> bool:
        """Return whether anyone is left waiting for a place."""
        known = set(self._lives)
        nodes = await self._host.nodes()
        survey = await self._site.store.read(self._survey, known | self._wanted.keys())
        plan = Plan(nodes, self._runtime.max_awake, self._connections)
        await self._want_bridges(plan, survey)
        if self.closing:
            return False
        now = self._site.clock()
        if survey.budget_renewed:
            await self._site.store.write(refusals.wake_lapsed, now)
            self._stirred.set()
        for name in survey.awake.keys() - known - survey.ready.keys():
            await self._site.store.write(actors.mark_asleep, name, survey.awake[name]["epoch"], now)
        for name, life in self._lives.items():
            row = survey.awake.get(name)
            life.woke |= row is not None and row["since"] >= life.began
            silent = now - (row["active_at"] if row else life.began) > SWEEP_SECONDS
            if takes_a_place(name) and silent and (name in survey.ready or row is None):
                self._call(name, life, None)  # a nudge may have been lost, or it may be frozen
            elif name.startswith("surface/") and name not in survey.surfaces and not life.leaving:
                life.leaving = True
                self._spawn(self._host.kill(name))
            self._move_if_misplaced(name, life, plan, survey.labels.get(name, NO_LABELS), now)

        waiting = self._admit(survey, plan, known, now)
        for labels, queue in waiting.items():
            self._make_room(survey, plan.fitting(labels), queue, 0, now)
        for node in nodes:
            self._make_room(survey, [node], [], plan.awake[node.id] - plan.places(node), now)
        needed = [labels for labels, queue in waiting.items() for _ in queue]
        held = [survey.labels.get(name, NO_LABELS) for name in self._lives if takes_a_place(name)]
        await self._host.ask_for(held + needed if needed else [], plan.share_of_a_place())
        return any(map(plan.fitting, waiting))

    def _admit(self, survey: Survey, plan: Plan, known: set[str], now: float) -> dict[Labels, list[float]]:
        """Start whoever has work, in order. Return since when the rest wait, by the labels that they need."""
        self._left_at = {name: at for name, at in self._left_at.items() if name in survey.ready}
        since = dict.fromkeys(survey.surfaces, 0.0) | self._wanted
        # An Entity that has just had a place queues from when it left, however old its work is.
        since |= {name: max(at, self._left_at.get(name, 0)) for name, at in survey.ready.items()}
        plan.awake = Counter(life.node for name, life in self._lives.items() if takes_a_place(name))
        waiting: dict[Labels, list[float]] = {}
        homeless = set()
        for name in sorted(since, key=since.__getitem__):
            labels = survey.labels.get(name, NO_LABELS)
            if name in self._lives or self._crashes.get(name, (0, 0))[1] > now:
                continue
            if (name in known and name not in self._wanted) or name not in survey.seen:
                self._stirred.set()  # it left or was asked for during the survey, which is out of date for it
            elif node := plan.place(name, labels):
                self._start(name, node, plan.memory_of_a_place(node) if takes_a_place(name) else 0)
            elif takes_a_place(name):
                waiting.setdefault(labels, []).append(since[name])
                if labels and not plan.fitting(labels):
                    homeless.add(name)
        for name in homeless - self._homeless:
            log.warning("%s waits for a node with the labels %s", name, shown(survey.labels[name]))
        self._homeless = homeless
        return waiting

    def _survey(self, tx: Tx, others: set[str]) -> Survey:
        if (revision := tx.value("SELECT revision FROM fleet")) != self._revision:
            self._runtime, self._connections = load_settings(tx).runtime, connections_allowed(tx)
            self._revision = revision
        ready = inbox.ready_actors(tx, self._site.clock(), BACKGROUND_DELAY_SECONDS)
        surfaces = tx.column("SELECT name FROM surfaces")
        seen = {*others, *ready, *surfaces}
        awake = {row["name"]: row for row in actors.awake(tx)}
        labels = self._labels.read(tx, seen, revision)
        return Survey(ready, awake, surfaces, seen, labels, refusals.any_lapsed(tx, self._site.clock()))

    async def _want_bridges(self, plan: Plan, survey: Survey) -> None:
        wanted = {HEAD_BRIDGE, *(node.bridge for node in plan.bridges(self._runtime.bridges == "every_node"))}
        stored = {name for name in survey.surfaces if name.startswith(BRIDGES)}
        if HEAD_BRIDGE in stored and stored != wanted:
            await self._site.store.write(write_bridges, wanted)
            self._stirred.set()

    def _move_if_misplaced(self, name: str, life: Life, plan: Plan, labels: Labels, now: float) -> None:
        """End its life on a node where it would not be put now. The next sweep finds it another."""
        listed = any(node.id == life.node for node in plan.nodes)
        if (
            name.startswith(BRIDGES)
            or not listed
            or any(node.id == life.node for node in plan.fitting(labels))
        ):
            life.misplaced_at = None
            return
        life.misplaced_at = life.misplaced_at or now
        if now - life.misplaced_at > MOVE_SECONDS or name.startswith("surface/"):
            life.misplaced_at = float("inf")
            self._spawn(self._end(name, STOP_SECONDS))
        elif takes_a_place(name) and not life.leaving:
            self._call(name, life, True)

    def _make_room(
        self, survey: Survey, nodes: list[Node], waiting: list[float], excess: int, now: float
    ) -> None:
        """On these nodes, ask the idle to leave, longest idle first; then, for those who have waited, the busy."""
        if not waiting and excess <= 0:
            return
        ids = {node.id for node in nodes}
        there = {name: life for name, life in self._lives.items() if takes_a_place(name) and life.node in ids}
        leaving = sum(life.leaving for life in there.values())
        staying = {
            name: life
            for name, life in there.items()
            if name in survey.awake and not life.leaving and not life.called
        }
        idle = sorted(staying.keys() - survey.ready.keys(), key=lambda name: survey.awake[name]["active_at"])
        idle = idle[: max(len(waiting) + excess - leaving, 0)]
        for name in idle:
            self._call(name, staying[name], False)

        busy = sorted(staying.keys() & survey.ready.keys(), key=lambda name: staying[name].began)
        for since in waiting[leaving + len(idle) :]:
            for name in busy:
                ahead_of_it = since <= now < survey.ready[name]  # a person, before background work
                overdue = min(now - since, now - staying[name].began) > PATIENCE_SECONDS
                if ahead_of_it or overdue:
                    self._call(name, staying[name], overdue)
                    busy.remove(name)
                    break

    def _call(self, name: str, life: Life, urgent: bool | None) -> None:
        """Ask it to make room or, with None, only nudge it. One that does not answer is killed."""

        async def call() -> None:
            occupant = self._site.fleet.peek(name, Occupant)
            try:
                async with asyncio.timeout(FROZEN_AFTER_SECONDS if life.woke else START_TIMEOUT_SECONDS):
                    if urgent is None:
                        await occupant.nudge()
                    else:
                        life.leaving = await occupant.make_room(urgent)
            except TimeoutError:
                if self._lives.get(name) is life:
                    log.error("%s does not answer, and is killed", name)
                    await self._host.kill(name)
            except Unreachable:
                life.leaving = False
            await asyncio.sleep(SWEEP_SECONDS / 2)
            life.called = False

        if not life.called:
            life.called = True
            life.leaving |= urgent is not None
            self._spawn(call())

    def _start(self, name: str, node: Node, memory: int) -> None:
        life = self._lives[name] = Life(self._site.clock(), node.id)
        self._wanted.pop(name, None)
        self._spawn(self._follow(name, life, partial(self._host.start, name, node, memory)))

    async def _follow(
        self, name: str, life: Life, start: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        in_good_order = False
        try:
            if start:
                await start()
            life.started.set()
            self._births.pop(name, asyncio.Event()).set()
            in_good_order = await self._host.outlive(name)
        except Exception:
            log.exception("%s could not be started", name)
        now = self._left_at[name] = self._site.clock()
        in_a_row, _ = self._crashes.pop(name, (0, 0))
        if not in_good_order and now - life.began < SHORT_LIFE_SECONDS:
            wait = RESTART_WAITS_SECONDS[min(in_a_row, len(RESTART_WAITS_SECONDS) - 1)]
            self._crashes[name] = (in_a_row + 1, now + wait)
        del self._lives[name]
        life.ended.set()
        self._stirred.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
