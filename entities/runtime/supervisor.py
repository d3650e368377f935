"""The supervisor: it compares the store with the live actors, and converges.

It keeps nothing that a successor could not find out again, and is not on the path to an awake Entity.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from entities.base.errors import StoreUnavailable
from entities.config.declaration import Runtime
from entities.runtime.hosts import Hosts
from entities.runtime.live_actors import (
    START_TIMEOUT_SECONDS,
    Activation,
    ActorLauncher,
    InboxActor,
    LiveActors,
    has_turns,
)
from entities.runtime.needs import Needs, NeedsReader
from entities.runtime.placement import (
    BRIDGES,
    HEAD_BRIDGE,
    HOSTS,
    MOVE_SECONDS,
    Labels,
    Node,
    Plan,
    connections_allowed,
    is_runnable,
    shown,
    takes_a_place,
    write_bridges,
)
from entities.runtime.revoking import end_lapsed_work
from entities.services.site import Services, Unreachable
from entities.store import actors, inbox, residents, tokens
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
STOP_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Survey:
    ready: dict[str, float]
    unstarted: set[str]
    """Those of them with work that they have not taken up."""
    awake: dict[str, Row]
    """In actors of their own."""
    hosts: list[str]
    surfaces: list[str]
    seen: set[str]
    """The actors whose needs were looked up."""
    needs: dict[str, Needs]
    token_expired: bool
    at: float

    def labels(self, name: str) -> Labels:
        return self.needs.get(name, Needs()).labels


class Supervisor:
    def __init__(self, name: str, site: Services, launcher: ActorLauncher) -> None:
        self._site, self._launcher = site, launcher
        self._stirred = asyncio.Event()
        self._actors = LiveActors(site, launcher, on_end=self._stirred.set)
        self._hosts = Hosts(site, self._actors, on_leave=self._consider)
        self._considered: set[str] = set()
        self._has_considered = asyncio.Event()
        self._plan: Plan | None = None
        self._wanted: dict[str, float] = {}
        self._revision: int | None = None
        self._runtime = Runtime()
        self._connections: int | None = None
        self._needs = NeedsReader()
        self._homeless: set[str] = set()
        self._swept_at: float | None = None
        self.closing = False

    async def serve(self) -> None:
        await self._actors.adopt()
        self._hosts.adopt()
        self._actors.spawn(self._wake_shared())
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
        if name in self._hosts.where:
            return self._hosts.nudge(name)
        self._consider([name])
        if self._actors.has_started(name):
            with suppress(Unreachable):
                await self._site.fleet.peek(name, InboxActor).nudge()

    async def ensure(self, name: str) -> str | None:
        """Like `until_live`, but start it, in its turn if it needs a place."""
        if name not in self._actors.live and name not in self._hosts.where:
            self._wanted.setdefault(name, self._site.clock())
            self._stirred.set()
        if not (live := await self.until_live(name, START_TIMEOUT_SECONDS)):
            self._wanted.pop(name, None)
        return live

    async def until_live(self, name: str, timeout: float) -> str | None:
        """Return the name of the actor that takes its calls, which is its own or a host's. None after `timeout`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (found := name if self._actors.has_started(name) else self._hosts.find(name)):
                    await self._actors.next_start(name)
                return found
        return None

    async def until_gone(self, name: str, timeout: float) -> bool:
        return await (self._hosts if name in self._hosts.where else self._actors).until_gone(name, timeout)

    async def drain(self, timeout: float) -> None:
        """Like `close`, after Entities have had `timeout` to finish their steps, while bridges still serve."""
        self.closing = True

        async def finish(name: str) -> None:
            with suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(timeout):
                    while not await self._site.fleet.peek(name, InboxActor).make_room(True):
                        await asyncio.sleep(CROWDED_SWEEP_SECONDS)
                    await self.until_gone(name, timeout)

        await asyncio.gather(*map(finish, filter(has_turns, list(self._actors.live))))
        await self.close(STOP_SECONDS)

    async def close(self, timeout: float) -> None:
        """Start nothing more, let Entities put their work back, and end every other actor."""
        self.closing = True
        for host in self._hosts.live.values():
            host.retiring = True
        await asyncio.gather(*(self._actors.end(name, timeout) for name in list(self._actors.live)))
        await self._launcher.ask_for([], 0, [])
        for hook in ON_FLEET_STOP.every():
            await hook(self._site)

    async def _each_second(self, hook: Callable[[Services], Awaitable[None]]) -> None:
        while not self.closing:
            with suppress(StoreUnavailable):
                await hook(self._site)
            await asyncio.sleep(SWEEP_SECONDS)

    def _consider(self, names: Iterable[str]) -> None:
        """These may have work, and be asleep."""
        if self._hosts.live:
            self._considered.update(names)
            self._has_considered.set()
        else:
            self._stirred.set()

    async def _wake_shared(self) -> None:
        """A short way into a host, since a sweep reads all the work that is ready."""
        reader = NeedsReader()

        def read(tx: Tx, names: set[str]) -> dict[str, Needs]:
            now = self._site.clock()
            ready = inbox.with_work(tx, names, now)
            needs = reader.read(tx, ready, tx.value("SELECT revision FROM fleet"), now) if ready else {}
            return {name: needs.get(name, Needs()) for name in ready}

        while await self._has_considered.wait():
            self._has_considered.clear()
            names, self._considered = self._considered, set()
            with suppress(StoreUnavailable):
                found = await self._site.store.read_little(read, names)
                if not all(needs.shared for needs in found.values()):
                    self._stirred.set()
                if self._plan and not self.closing:
                    self._hosts.admit(self._for_hosts(found, found), self._plan)

    def _for_hosts(self, names: Iterable[str], needs: dict[str, Needs]) -> dict[str, Labels]:
        return {
            name: needs[name].labels
            for name in names
            if name in needs and needs[name].shared
            if name not in self._hosts.where and name not in self._actors.live
        }

    async def _converge(self) -> bool:
        """Return whether anyone is left waiting for a place."""
        known, hosts = set(self._actors.live), set(self._hosts.live)
        nodes = await self._launcher.nodes()
        survey = await self._site.store.read(self._survey, known | self._wanted.keys())
        runtime = self._runtime
        plan = Plan(
            nodes, runtime.max_awake, self._connections, runtime.max_hosts, runtime.max_residents, len(hosts)
        )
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
        if lost := set(survey.hosts) - hosts - self._hosts.live.keys():
            for name in lost:
                await self._site.store.write(residents.evacuate, name, now)
            self._stirred.set()  # the survey does not have the crashes that this counted
            return False
        self._plan = plan
        for name, activation in self._actors.live.items():
            row = survey.awake.get(name)
            activation.woke |= row is not None and row["since"] >= activation.began
            silent = now - (row["active_at"] if row else activation.began) > SWEEP_SECONDS
            if takes_a_place(name) and silent and (name in survey.ready or row is None):
                self._actors.call(name, activation, None)  # a nudge may have been lost, or it may be frozen
            elif name.startswith("surface/") and name not in survey.surfaces and not activation.leaving:
                activation.leaving = True
                self._actors.spawn(self._launcher.kill(name))
            elif name.startswith(("surface/", HOSTS)) and activation.started.is_set():
                self._actors.check(name, activation)
            self._move_if_misplaced(name, activation, plan, survey.labels(name), now)

        self._hosts.tend(plan, survey.ready, survey.unstarted, now)
        without_host = self._admit_shared(survey, plan)
        waiting = self._admit(survey, plan, known, now)
        for labels, queue in waiting.items():
            self._make_room(survey, plan.fitting(labels), queue, 0, now)
        for node in nodes:
            self._make_room(survey, [node], [], plan.awake[node.id] - plan.places(node), now)
        needed = [labels for labels, queue in waiting.items() for _ in queue]
        held = [survey.labels(name) for name in self._actors.live if takes_a_place(name)]
        cores = self._hosts.needed(without_host, plan)
        await self._launcher.ask_for(held + needed if needed else [], plan.share_of_a_place(), cores)
        return any(map(plan.fitting, waiting))

    def _admit_shared(self, survey: Survey, plan: Plan) -> Counter[Labels]:
        """Return how many are left waiting, by the labels that they need."""
        since = self._wanted | survey.ready
        wanted = self._for_hosts(sorted(since, key=since.__getitem__), survey.needs)
        waiting = self._hosts.admit(wanted, plan)
        for name in self._wanted.keys() & self._hosts.where.keys():
            del self._wanted[name]
        return Counter(wanted[name] for name in waiting)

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
            labels, shared = survey.needs.get(name, Needs())
            if name in self._hosts.where or not self._actors.may_start(name, now):
                continue
            if shared:
                if labels and not plan.fitting(labels):
                    homeless.add(name)
            elif name not in survey.seen and name not in self._wanted:
                continue  # it has just left a host, and is being considered
            elif (name in known and name not in self._wanted) or name not in survey.seen:
                self._stirred.set()  # it left or was asked for during the survey, which is out of date for it
            elif node := plan.place(name, labels):
                self._wanted.pop(name, None)
                self._actors.start(name, node, plan.memory_of_a_place(node) if takes_a_place(name) else 0)
            elif takes_a_place(name):
                waiting.setdefault(labels, []).append(since[name])
                if labels and not plan.fitting(labels):
                    homeless.add(name)
        for name in homeless - self._homeless:
            log.warning("%s waits for a node with the labels %s", name, shown(survey.labels(name)))
        self._homeless = homeless
        return waiting

    def _survey(self, tx: Tx, others: set[str]) -> Survey:
        if (revision := tx.value("SELECT revision FROM fleet")) != self._revision:
            self._runtime, self._connections = load_settings(tx).runtime, connections_allowed(tx)
            self._revision = revision
        now, hosts = self._site.clock(), residents.hosts(tx)
        rows = [row for row in inbox.survey(tx, now, BACKGROUND_DELAY_SECONDS) if is_runnable(row["actor"])]
        ready = {row["actor"]: row["since"] for row in rows}
        unstarted = {row["actor"] for row in rows if row["unstarted"]}
        surfaces = list(filter(is_runnable, tx.column("SELECT name FROM surfaces")))
        seen = {*others, *surfaces, *(name for name in ready if name not in self._hosts.where)}
        awake = {row["name"]: row for row in actors.awake(tx, in_hosts=False)}
        needs = self._needs.read(tx, seen, revision, now)
        expired = tokens.any_expired(tx, self._swept_at or now, now)
        return Survey(ready, unstarted, awake, hosts, surfaces, seen, needs, expired, now)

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
            name.startswith((BRIDGES, HOSTS))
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
