"""The supervisor: it compares the store with the live actors, and converges.

It keeps nothing that a successor could not find out again, and is not on the path to an awake Entity.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from entities.base.errors import StoreUnavailable
from entities.config.declaration import Runtime
from entities.runtime.live_actors import (
    START_TIMEOUT_SECONDS,
    Activation,
    ActorLauncher,
    InboxActor,
    LiveActors,
)
from entities.runtime.placement import (
    BRIDGES,
    HEAD_BRIDGE,
    NO_LABELS,
    Labels,
    Node,
    Plan,
    WantedLabels,
    connections_allowed,
    is_runnable,
    shown,
    takes_a_place,
    write_bridges,
)
from entities.runtime.revoking import end_lapsed_work
from entities.services.site import Services, Unreachable
from entities.store import actors, inbox, tokens
from entities.store.database import Row, Tx
from entities.store.declarations import load_settings
from entities.tools.hooks import ON_FLEET_START, ON_FLEET_STOP, ON_SWEEP

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0
CROWDED_SWEEP_SECONDS = 0.1
BACKGROUND_DELAY_SECONDS = 30.0
"""In the queue for a place, background work counts as this much younger than it is."""
PATIENCE_SECONDS = 10.0
"""Once work has waited this long for a place, the longest-awake Entity gives up its own between steps."""
MOVE_SECONDS = 15.0
"""How long an actor has to finish its step and leave a node that is draining, or no longer fits it."""
STOP_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Survey:
    ready: dict[str, float]
    awake: dict[str, Row]
    surfaces: list[str]
    seen: set[str]
    """The actors whose labels were looked up."""
    labels: dict[str, Labels]
    token_expired: bool
    at: float


class Supervisor:
    def __init__(self, name: str, site: Services, launcher: ActorLauncher) -> None:
        self._site, self._launcher = site, launcher
        self._stirred = asyncio.Event()
        self._actors = LiveActors(site, launcher, on_end=self._stirred.set)
        self._wanted: dict[str, float] = {}
        self._revision: int | None = None
        self._runtime = Runtime()
        self._connections: int | None = None
        self._labels = WantedLabels()
        self._homeless: set[str] = set()
        self._swept_at: float | None = None
        self.closing = False

    async def serve(self) -> None:
        await self._actors.adopt()
        for hook in ON_FLEET_START.every():
            self._actors.spawn(hook(self._site))
        for hook in ON_SWEEP.every():
            self._actors.spawn(self._each_second(hook))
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
            self._actors.let_go()

    async def nudge(self) -> None:
        """Look at the store now."""
        self._stirred.set()

    async def answer(self) -> None:
        """Bridges call this to see that the supervisor has not frozen."""

    async def rouse(self, name: str) -> None:
        """Someone put work in this actor's inbox, and could not tell it so."""
        self._stirred.set()
        if (activation := self._actors.live.get(name)) and activation.started.is_set():
            with suppress(Unreachable):
                await self._site.fleet.peek(name, InboxActor).nudge()

    async def ensure(self, name: str) -> bool:
        """Start the actor for a caller, in its turn if it needs a place. False if that took too long."""
        if name not in self._actors.live:
            self._wanted.setdefault(name, self._site.clock())
            self._stirred.set()
        if not (live := await self.until_live(name, START_TIMEOUT_SECONDS)):
            self._wanted.pop(name, None)
        return live

    async def until_live(self, name: str, timeout: float) -> bool:
        return await self._actors.until_live(name, timeout)

    async def until_gone(self, name: str, timeout: float) -> bool:
        return await self._actors.until_gone(name, timeout)

    async def drain(self, timeout: float) -> None:
        """Like `close`, after Entities have had `timeout` to finish their steps, while bridges still serve."""
        self.closing = True

        async def finish(name: str) -> None:
            with suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(timeout):
                    while not await self._site.fleet.peek(name, InboxActor).make_room(True):
                        await asyncio.sleep(CROWDED_SWEEP_SECONDS)
                    await self.until_gone(name, timeout)

        await asyncio.gather(*map(finish, filter(takes_a_place, list(self._actors.live))))
        await self.close(STOP_SECONDS)

    async def close(self, timeout: float) -> None:
        """Start nothing more, let Entities put their work back, and end every other actor."""
        self.closing = True
        await asyncio.gather(*(self._actors.end(name, timeout) for name in list(self._actors.live)))
        await self._launcher.ask_for([], 0)
        for hook in ON_FLEET_STOP.every():
            await hook(self._site)

    async def _each_second(self, hook: Callable[[Services], Awaitable[None]]) -> None:
        while not self.closing:
            with suppress(StoreUnavailable):
                await hook(self._site)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _converge(self) -> bool:
        """Return whether anyone is left waiting for a place."""
        known = set(self._actors.live)
        nodes = await self._launcher.nodes()
        survey = await self._site.store.read(self._survey, known | self._wanted.keys())
        plan = Plan(nodes, self._runtime.max_awake, self._connections)
        await self._want_bridges(plan, survey)
        if self.closing:
            return False
        now = self._site.clock()
        if survey.token_expired or self._swept_at is None:
            for actor in await self._site.store.write(end_lapsed_work, now):
                self._site.fleet.nudge(actor)
        self._swept_at = survey.at
        for name in survey.awake.keys() - known - survey.ready.keys():
            await self._site.store.write(actors.mark_asleep, name, survey.awake[name]["epoch"], now)
        for name, activation in self._actors.live.items():
            row = survey.awake.get(name)
            activation.woke |= row is not None and row["since"] >= activation.began
            silent = now - (row["active_at"] if row else activation.began) > SWEEP_SECONDS
            if takes_a_place(name) and silent and (name in survey.ready or row is None):
                self._actors.call(name, activation, None)  # a nudge may have been lost, or it may be frozen
            elif name.startswith("surface/") and name not in survey.surfaces and not activation.leaving:
                activation.leaving = True
                self._actors.spawn(self._launcher.kill(name))
            elif name.startswith("surface/") and activation.started.is_set():
                self._actors.check(name, activation)
            self._move_if_misplaced(name, activation, plan, survey.labels.get(name, NO_LABELS), now)

        waiting = self._admit(survey, plan, known, now)
        for labels, queue in waiting.items():
            self._make_room(survey, plan.fitting(labels), queue, 0, now)
        for node in nodes:
            self._make_room(survey, [node], [], plan.awake[node.id] - plan.places(node), now)
        needed = [labels for labels, queue in waiting.items() for _ in queue]
        held = [survey.labels.get(name, NO_LABELS) for name in self._actors.live if takes_a_place(name)]
        await self._launcher.ask_for(held + needed if needed else [], plan.share_of_a_place())
        return any(map(plan.fitting, waiting))

    def _admit(self, survey: Survey, plan: Plan, known: set[str], now: float) -> dict[Labels, list[float]]:
        """Start whoever has work, in order. Return since when the rest wait, by the labels that they need."""
        self._actors.left_at = {name: at for name, at in self._actors.left_at.items() if name in survey.ready}
        since = dict.fromkeys(survey.surfaces, 0.0) | self._wanted
        # An Entity that has just had a place queues from when it left, however old its work is.
        since |= {name: max(at, self._actors.left_at.get(name, 0)) for name, at in survey.ready.items()}
        plan.awake = Counter(
            activation.node for name, activation in self._actors.live.items() if takes_a_place(name)
        )
        waiting: dict[Labels, list[float]] = {}
        homeless = set()
        for name in sorted(since, key=since.__getitem__):
            labels = survey.labels.get(name, NO_LABELS)
            if not self._actors.may_start(name, now):
                continue
            if (name in known and name not in self._wanted) or name not in survey.seen:
                self._stirred.set()  # it left or was asked for during the survey, which is out of date for it
            elif node := plan.place(name, labels):
                self._wanted.pop(name, None)
                self._actors.start(name, node, plan.memory_of_a_place(node) if takes_a_place(name) else 0)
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
        ready = {name: since for name, since in ready.items() if is_runnable(name)}
        surfaces = list(filter(is_runnable, tx.column("SELECT name FROM surfaces")))
        seen = {*others, *ready, *surfaces}
        awake = {row["name"]: row for row in actors.awake(tx)}
        labels = self._labels.read(tx, seen, revision)
        now = self._site.clock()
        expired = tokens.any_expired(tx, self._swept_at or now, now)
        return Survey(ready, awake, surfaces, seen, labels, expired, now)

    async def _want_bridges(self, plan: Plan, survey: Survey) -> None:
        wanted = {HEAD_BRIDGE, *(node.bridge for node in plan.bridges(self._runtime.bridges == "every_node"))}
        stored = {name for name in survey.surfaces if name.startswith(BRIDGES)}
        if HEAD_BRIDGE in stored and stored != wanted:
            await self._site.store.write(write_bridges, wanted)
            self._stirred.set()

    def _move_if_misplaced(
        self, name: str, activation: Activation, plan: Plan, labels: Labels, now: float
    ) -> None:
        """End its life on a node where it would not be put now. The next sweep finds it another."""
        listed = any(node.id == activation.node for node in plan.nodes)
        if (
            name.startswith(BRIDGES)
            or not listed
            or any(node.id == activation.node for node in plan.fitting(labels))
        ):
            activation.misplaced_at = None
            return
        activation.misplaced_at = activation.misplaced_at or now
        if now - activation.misplaced_at > MOVE_SECONDS or name.startswith("surface/"):
            activation.misplaced_at = float("inf")
            self._actors.spawn(self._actors.end(name, STOP_SECONDS))
        elif takes_a_place(name) and not activation.leaving:
            self._actors.call(name, activation, True)

    def _make_room(
        self, survey: Survey, nodes: list[Node], waiting: list[float], excess: int, now: float
    ) -> None:
        """On these nodes, ask the idle to leave, longest idle first; then, for those who have waited, the busy."""
        if not waiting and excess <= 0:
            return
        ids = {node.id for node in nodes}
        there = {
            name: activation
            for name, activation in self._actors.live.items()
            if takes_a_place(name) and activation.node in ids
        }
        leaving = sum(activation.leaving for activation in there.values())
        staying = {
            name: activation
            for name, activation in there.items()
            if name in survey.awake and not activation.leaving and not activation.called
        }
        idle = sorted(staying.keys() - survey.ready.keys(), key=lambda name: survey.awake[name]["active_at"])
        idle = idle[: max(len(waiting) + excess - leaving, 0)]
        for name in idle:
            self._actors.call(name, staying[name], False)

        busy = sorted(staying.keys() & survey.ready.keys(), key=lambda name: staying[name].began)
        for since in waiting[leaving + len(idle) :]:
            for name in busy:
                ahead_of_it = since <= now < survey.ready[name]  # a person, before background work
                overdue = min(now - since, now - staying[name].began) > PATIENCE_SECONDS
                if ahead_of_it or overdue:
                    self._actors.call(name, staying[name], overdue)
                    busy.remove(name)
                    break
