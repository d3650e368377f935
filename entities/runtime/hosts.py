"""The supervisor's hold on shared hosts: which there are, who is in each, and where the next Entity goes.

A sweep's work here grows with the Entities that have work, and not with those that are awake.
"""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from entities.base.errors import StoreUnavailable
from entities.runtime.host import Host
from entities.runtime.live_actors import LiveActors
from entities.runtime.placement import HOSTS, NO_LABELS, Labels, Node, Plan
from entities.services.site import Services, Unreachable
from entities.store import residents

log = logging.getLogger(__name__)

POLL_SECONDS = 60.0
RETRY_SECONDS = 0.1
ENOUGH_FOR_ANOTHER = 8
"""Another host starts, where a core is free, once each has this many residents."""
MAX_AT_WORK = 1000
"""In one host. Further Entities wait in the store, and the autoscaler is asked for a core."""
EMPTY_SECONDS = 60.0
"""A host that has been empty for this long ends. The last one stays, so that a wake never waits for a process."""
RECOVERY_SECONDS = 10.0
"""For this long after a host's death, nobody is sent to one that is still starting if another has room."""
BALANCE_SECONDS = 5.0
UNEVEN = 32
"""A host sends Entities away once it has twice as many at work as another, and this many more."""


@dataclass(slots=True, eq=False)
class Tenancy:
    """One host, as the supervisor knows it."""

    name: str
    node: str
    needed_at: float
    is_adopted: bool = False
    answers: asyncio.Event = field(default_factory=asyncio.Event)
    retiring: bool = False
    residents: set[str] = field(default_factory=set)
    at_work: set[str] = field(default_factory=set)
    """Those that had work at the last sweep, or have come since."""
    labelled: set[str] = field(default_factory=set)
    """Those that only some nodes can take."""

    @property
    def load(self) -> tuple[int, int]:
        return len(self.at_work) // ENOUGH_FOR_ANOTHER, len(self.residents)


class Hosts:
    def __init__(self, site: Services, actors: LiveActors, on_leave: Callable[[Iterable[str]], None]) -> None:
        self._site, self._actors, self._on_leave = site, actors, on_leave
        self.live: dict[str, Tenancy] = {}
        self.where: dict[str, Tenancy] = {}
        """By the resident's name."""
        self._arriving: set[str] = set()
        self._leaving: dict[str, asyncio.Event] = {}
        self._died_at = self._balanced_at = -math.inf

    def adopt(self) -> None:
        for name, activation in self._actors.live.items():
            if name.startswith(HOSTS):
                self._follow(Tenancy(name, activation.node, self._site.clock(), is_adopted=True))

    def admit(self, wanted: Mapping[str, Labels], plan: Plan) -> list[str]:
        """Give each a host, in order. Return those that have to wait."""
        if any(host.is_adopted and not host.answers.is_set() for host in self.live.values()):
            return list(wanted)  # they may be in that one
        chosen: defaultdict[Tenancy, list[str]] = defaultdict(list)
        waiting, full = [], set()
        for name, labels in wanted.items():
            if labels not in full and (host := self._choose(labels, plan)):
                self.where[name] = host
                self._arriving.add(name)
                host.residents.add(name)
                host.at_work.add(name)
                if labels:
                    host.labelled.add(name)
                chosen[host].append(name)
            else:
                full.add(labels)
                waiting.append(name)
        for host, names in chosen.items():
            self._actors.spawn(self._send(host, names, plan.max_residents))
        return waiting

    def tend(self, plan: Plan, ready: Collection[str], unstarted: Collection[str], now: float) -> None:
        """At each sweep: make up for lost nudges, even out the work, and end the hosts that should go."""
        draining = {node.id for node in plan.nodes if node.draining}
        for host in self.live.values():
            host.at_work = host.residents.intersection(ready)
            host.needed_at = now if host.residents else host.needed_at
            if host.retiring or not host.answers.is_set():
                continue
            if names := host.at_work.intersection(unstarted):
                self._tell(self._reach(host).nudge_each(names))
            is_spare = now - host.needed_at > EMPTY_SECONDS and len(self._staying()) > 1
            if is_spare or host.node in draining:
                host.retiring = True
                self._tell(self._reach(host).make_room())
        if now - self._balanced_at > BALANCE_SECONDS and self.live:
            self._balanced_at = now
            self._balance(plan)

    def needed(self, waiting: Mapping[Labels, int], plan: Plan) -> list[Labels]:
        """A core for each host that there is, and for each that those who wait would fill."""
        more = [labels for labels, many in waiting.items() for _ in range(math.ceil(many / _room(plan)))]
        return more and [NO_LABELS] * len(self._staying()) + more

    def nudge(self, name: str) -> None:
        if name not in self._arriving:
            self._tell(self._reach(self.where[name]).nudge_each([name]))

    def find(self, name: str) -> str | None:
        """The host that takes calls for this Entity."""
        return self.where[name].name if name in self.where and name not in self._arriving else None

    async def until_gone(self, name: str, timeout: float) -> bool:
        try:
            await asyncio.wait_for(self._leaving.setdefault(name, asyncio.Event()).wait(), timeout)
        except TimeoutError:
            return False
        return True

    def _staying(self) -> list[Tenancy]:
        return [host for host in self.live.values() if not host.retiring]

    def _choose(self, labels: Labels, plan: Plan) -> Tenancy | None:
        nodes, now = {node.id: node for node in plan.fitting(labels)}, self._site.clock()
        fit = [host for host in self._staying() if host.node in nodes and len(host.at_work) < _room(plan)]
        if all(len(host.residents) >= min(ENOUGH_FOR_ANOTHER, plan.max_residents) for host in fit):
            fit += filter(None, [self._start(nodes.values(), plan)])
        recovering = now - self._died_at < RECOVERY_SECONDS
        return min(fit, key=lambda host: (recovering and not host.answers.is_set(), host.load), default=None)

    def _start(self, nodes: Iterable[Node], plan: Plan) -> Tenancy | None:
        def share(node: Node) -> float:
            return sum(host.node == node.id for host in self._staying()) / plan.max_hosts(node)

        node, now = min(nodes, key=lambda node: (share(node), node.head), default=None), self._site.clock()
        if node is None or share(node) >= 1:
            return None
        name = next(name for number in count() if (name := node.host(number)) not in self.live)
        if not self._actors.may_start(name, now):
            return None
        self._actors.start(name, node, 0)
        return self._follow(Tenancy(name, node.id, now))

    def _balance(self, plan: Plan) -> None:
        busiest = max(self.live.values(), key=lambda host: len(host.at_work))
        if len(busiest.at_work) < UNEVEN or busiest.retiring:
            return
        self._start(plan.workers, plan)
        nodes = {node.id for node in plan.workers}
        others = [
            len(host.at_work) for host in self._staying() if host.node in nodes and host.answers.is_set()
        ]
        if others and len(busiest.at_work) > 2 * min(others) + UNEVEN:
            movable = sorted(busiest.at_work - busiest.labelled)
            self._tell(self._reach(busiest).send_away(movable[: (len(busiest.at_work) - min(others)) // 2]))

    def _reach(self, host: Tenancy) -> Host:
        return self._site.fleet.peek(host.name, Host)

    def _tell(self, call: Awaitable[object]) -> None:
        async def tell() -> None:
            with suppress(Unreachable):
                await call

        self._actors.spawn(tell())

    async def _send(self, host: Tenancy, names: list[str], limit: int) -> None:
        await host.answers.wait()
        try:
            if self.live.get(host.name) is host:
                await self._reach(host).admit(names, limit)
        except Unreachable:
            self._drop(host, names)
        for name in host.residents.intersection(names):
            self._arriving.discard(name)
            self._actors.announce(name)

    def _drop(self, host: Tenancy, names: Iterable[str]) -> None:
        for name in host.residents.intersection(names):
            host.residents.remove(name)
            host.at_work.discard(name)
            host.labelled.discard(name)
            self._arriving.discard(name)
            del self.where[name]
            self._leaving.pop(name, asyncio.Event()).set()

    def _follow(self, host: Tenancy) -> Tenancy:
        async def follow() -> None:
            listening = self._actors.spawn(self._listen(host, activation.started))
            await activation.ended.wait()
            listening.cancel()
            if not host.retiring:
                self._died_at = self._site.clock()
                log.warning("%s is gone, and its %d residents wake elsewhere", host.name, len(host.residents))
            host.retiring = True
            while True:
                with suppress(StoreUnavailable):
                    await self._site.store.write(residents.evacuate, host.name, self._site.clock())
                    break
                await asyncio.sleep(RETRY_SECONDS)
            del self.live[host.name]
            host.answers.set()
            self._drop(host, names := list(host.residents))
            self._on_leave(names)

        self.live[host.name], activation = host, self._actors.live[host.name]
        self._actors.spawn(follow())
        return host

    async def _listen(self, host: Tenancy, started: asyncio.Event) -> None:
        await started.wait()
        heard = None
        while True:
            try:
                if heard is None:
                    heard, there = await self._reach(host).roster()
                    host.residents.update(names := set(there) - self.where.keys())
                    self.where |= dict.fromkeys(names, host)
                    host.answers.set()
                    for name in names:
                        self._actors.announce(name)
                heard, left, retiring = await self._reach(host).departures(heard, POLL_SECONDS)
            except Unreachable:
                await asyncio.sleep(RETRY_SECONDS)
            else:
                host.retiring |= retiring
                self._drop(host, left)
                # One that broke waits for the sweep, since it may break again at once.
                self._on_leave(name for name, in_good_order in left.items() if in_good_order)


def _room(plan: Plan) -> int:
    return min(MAX_AT_WORK, plan.max_residents)
