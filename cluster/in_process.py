"""A whole fleet in one process, with no Ray: each actor is a plain object and a task. For evaluations and tests."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

from actors.kinds import actor_class
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.base.tasks import Tasks
from entities.catalog.opening import open_store
from entities.runtime.host import Host
from entities.runtime.live_actors import InboxActor
from entities.runtime.placement import BYTES_PER_PLACE, HOSTS, Labels, Node
from entities.runtime.supervisor import Supervisor
from entities.services.site import SUPERVISOR, Absent, Services, Unreachable
from entities.store.connecting import connect

T = TypeVar("T")


class Clock:
    """The real time, and so many seconds `ahead`."""

    ahead: float = 0

    def __call__(self) -> float:
        return time.time() + self.ahead


@asynccontextmanager
async def local_fleet(
    home: Home, secrets: Secrets, environ: Mapping[str, str], database_url: str | None = None
) -> AsyncIterator["LocalFleet"]:
    """With its store ready, and no actor started."""
    home.create()
    fleet, store = LocalFleet(), connect(home.root, database_url)
    fleet.site = Services(home, store, secrets, fleet, environ, fleet.clock)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        stack.push_async_callback(fleet.close)
        await open_store(store, home)
        yield fleet


class LocalFleet:
    """The `Fleet` protocol. If a supervisor is live it starts the actors, as on Ray. Otherwise a call does."""

    site: Services

    def __init__(self) -> None:
        self.kinds: dict[str, Callable[[str, Services], Any]] = {
            SUPERVISOR: lambda name, site: Supervisor(name, site, LocalLauncher(self))
        }
        """By the first part of a name, what to build in place of the usual class."""
        self.clock = Clock()
        self.live: dict[str, Any] = {}
        self.tasks: dict[str, asyncio.Task[None]] = {}
        self.failures: list[BaseException] = []
        self.nodes = [Node("head", "127.0.0.1", 100 * BYTES_PER_PLACE, head=True)]
        self.placed: dict[str, str] = {}
        """The id of the node that each actor was last put on."""
        self.asked_for: list[Labels] = []
        self.hosts_asked_for: list[Labels] = []
        self._nudges = Tasks()

    def actor(self, name: str, interface: Callable[..., T] | None = None) -> T:
        return cast(T, _Proxy(self, name, start=True))

    def peek(self, name: str, interface: Callable[..., T] | None = None) -> T:
        return cast(T, _Proxy(self, name, start=False))

    def nudge(self, name: str, *, asleep: bool = True) -> None:
        async def nudge() -> None:
            with suppress(Unreachable):
                await self.peek(name, InboxActor).nudge()
            if asleep and SUPERVISOR in self.live:
                await self.live[SUPERVISOR].rouse(name)

        self._nudges.start(nudge())

    async def until_live(self, name: str, timeout: float) -> bool:
        return bool(await self.peek(SUPERVISOR, Supervisor).until_live(name, timeout))

    def host_of(self, name: str) -> str | None:
        hosts = (each for each in self.live if each.startswith(HOSTS))
        return next((host for host in hosts if name in self.live[host].residents), None)

    async def restart_supervisor(self) -> None:
        await self.kill(SUPERVISOR)
        self.start(SUPERVISOR)

    def start(self, name: str) -> Any:
        if name not in self.live:
            kind = self.kinds.get(name.partition("/")[0]) or actor_class(name)
            self.live[name] = kind(name, self.site)
            self.tasks[name] = asyncio.ensure_future(self.live[name].serve())
            self.tasks[name].add_done_callback(partial(self._ended, name))
        return self.live[name]

    async def kill(self, name: str) -> None:
        host = self.host_of(name)
        if task := self.live[host].residents[name].task if host else self.tasks.get(name):
            task.cancel()
            await asyncio.wait([task])

    async def close(self) -> None:
        """End every actor. If one crashed, raise what it raised."""
        await self.kill(SUPERVISOR)
        while self.tasks:
            await self.kill(next(iter(self.tasks)))
        if self.failures:
            raise self.failures.pop()

    def _ended(self, name: str, task: "asyncio.Task[None]") -> None:
        del self.live[name], self.tasks[name]
        if not task.cancelled() and (error := task.exception()):
            self.failures.append(error)


class LocalLauncher:
    """The supervisor's `ActorLauncher` over a `LocalFleet`."""

    def __init__(self, fleet: LocalFleet) -> None:
        self._fleet = fleet

    async def nodes(self) -> list[Node]:
        return list(self._fleet.nodes)

    async def adopt(self) -> dict[str, str]:
        return {name: self._fleet.placed.get(name, "head") for name in self._fleet.live if name != SUPERVISOR}

    async def start(self, name: str, node: Node, memory: int) -> None:
        self._fleet.placed[name] = node.id
        self._fleet.start(name)

    async def outlive(self, name: str) -> bool:
        if (task := self._fleet.tasks.get(name)) is None:
            return False
        await asyncio.wait([task])
        return not task.cancelled() and not task.exception()

    async def kill(self, name: str) -> None:
        await self._fleet.kill(name)

    async def ask_for(self, places: Sequence[Labels], memory: int, hosts: Sequence[Labels]) -> None:
        self._fleet.asked_for, self._fleet.hosts_asked_for = list(places), list(hosts)


class _Proxy:
    def __init__(self, fleet: LocalFleet, name: str, *, start: bool) -> None:
        self._fleet, self._name, self._start = fleet, name, start

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    async def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        fleet, name = self._fleet, self._name
        if self._start and name not in fleet.live:
            if SUPERVISOR in fleet.live:
                await fleet.live[SUPERVISOR].ensure(name)
            else:
                fleet.start(name)
        if host := fleet.host_of(name):
            try:
                return await fleet.peek(host, Host).relay(name, method, args, kwargs)
            except Absent:
                await asyncio.sleep(0.01)
                return await self._call(method, *args, **kwargs)
        if name not in fleet.live:
            raise Unreachable(name)
        work = asyncio.ensure_future(getattr(fleet.live[name], method)(*args, **kwargs))
        try:
            await asyncio.wait([work, fleet.tasks[name]], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                return work.result()
            raise Unreachable(name)
        finally:
            if work.cancel():
                with suppress(Exception):
                    await asyncio.wait([work])
