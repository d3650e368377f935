"""The supervisor's hold on live actors: it starts, calls and ends them here, and hears of their ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, cast
from weakref import WeakValueDictionary

from entities.base.tasks import Tasks
from entities.runtime.placement import HOSTS, Labels, Node, takes_a_place
from entities.services.site import Services, Unreachable

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CALLS = 0.5
SECONDS_BETWEEN_CHECKS = 5.0
FROZEN_AFTER_SECONDS = 30.0
HOST_FROZEN_AFTER_SECONDS = 15.0
START_TIMEOUT_SECONDS = 120.0
SHORT_LIFE_SECONDS = 5.0
RESTART_WAITS_SECONDS = (0, 0, 0, 1, 2, 4)
"""By the number of short lives in a row that ended in a crash."""


class ActorLauncher(Protocol):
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

    async def ask_for(self, places: Sequence[Labels], memory: int, hosts: Sequence[Labels]) -> None:
        """While Entities wait, say which places and hosts the fleet needs in all, so that nodes may be added."""


class InboxActor(Protocol):
    """An actor that has an inbox and takes a place, or a host of such."""

    async def nudge(self) -> None: ...

    async def make_room(self, urgent: bool) -> bool: ...

    async def stop(self) -> None: ...


def has_turns(name: str) -> bool:
    return takes_a_place(name) or name.startswith(HOSTS)


@dataclass(slots=True)
class Activation:
    began: float
    node: str
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    woke: bool = False
    leaving: bool = False
    misplaced_at: float | None = None
    called: bool = False
    """A call to it is under way, or was made within the last sweep."""


class LiveActors:
    def __init__(self, site: Services, launcher: ActorLauncher, on_end: Callable[[], None]) -> None:
        self._site, self._launcher, self._on_end = site, launcher, on_end
        self.live: dict[str, Activation] = {}
        self.left_at: dict[str, float] = {}
        self._crashes: dict[str, tuple[int, float]] = {}
        self._births: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._tasks = Tasks()

    async def adopt(self) -> None:
        for name, node in (await self._launcher.adopt()).items():
            activation = self.live[name] = Activation(self._site.clock(), node, woke=True)
            self.spawn(self._follow(name, activation))

    def let_go(self) -> None:
        """The actors live on, for a successor to adopt."""
        for task in self._tasks:
            task.cancel()

    def may_start(self, name: str, now: float) -> bool:
        """Not while it lives, nor too soon after a run of crashes."""
        return name not in self.live and self._crashes.get(name, (0, 0))[1] <= now

    def has_started(self, name: str) -> bool:
        return name in self.live and self.live[name].started.is_set()

    async def next_start(self, name: str) -> None:
        """Wait until it starts, as an actor or in a host."""
        started = self._births.setdefault(name, asyncio.Event())
        await started.wait()

    def announce(self, name: str) -> None:
        if started := self._births.pop(name, None):
            started.set()

    async def until_gone(self, name: str, timeout: float) -> bool:
        """Wait for the end of the actor's present life, if it has one."""
        if activation := self.live.get(name):
            with suppress(TimeoutError):
                await asyncio.wait_for(activation.ended.wait(), timeout)
        return activation is None or activation.ended.is_set()

    async def end(self, name: str, timeout: float) -> None:
        if (activation := self.live.get(name)) is None:
            return
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(timeout):
                await activation.started.wait()
                if has_turns(name):
                    await self._site.fleet.peek(name, InboxActor).stop()
                    await activation.ended.wait()
        if self.live.get(name) is activation:
            await self._launcher.kill(name)
        with suppress(TimeoutError):
            await asyncio.wait_for(activation.ended.wait(), timeout)

    def check(self, name: str, activation: Activation) -> None:
        """For an actor that always has work."""
        self.call(name, activation, None, SECONDS_BETWEEN_CHECKS)

    def call(
        self, name: str, activation: Activation, urgent: bool | None, rest: float = SECONDS_BETWEEN_CALLS
    ) -> None:
        """Ask it to make room or, with None, only nudge it. One that does not answer is killed."""

        async def ask() -> None:
            actor = self._site.fleet.peek(name, InboxActor)
            try:
                patience = HOST_FROZEN_AFTER_SECONDS if name.startswith(HOSTS) else FROZEN_AFTER_SECONDS
                async with asyncio.timeout(patience if activation.woke else START_TIMEOUT_SECONDS):
                    if urgent is None:
                        await actor.nudge()
                        activation.woke |= not takes_a_place(name)
                    else:
                        activation.leaving = await actor.make_room(urgent)
            except TimeoutError:
                if self.live.get(name) is activation:
                    log.error("%s does not answer, and is killed", name)
                    await self._launcher.kill(name)
            except Unreachable:
                activation.leaving = False
            await asyncio.sleep(rest)
            activation.called = False

        if not activation.called:
            activation.called = True
            activation.leaving |= urgent is not None
            self.spawn(ask())

    def start(self, name: str, node: Node, memory: int) -> None:
        activation = self.live[name] = Activation(self._site.clock(), node.id)
        self.spawn(self._follow(name, activation, partial(self._launcher.start, name, node, memory)))

    async def _follow(
        self, name: str, activation: Activation, start: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        in_good_order = False
        try:
            if start:
                await start()
            activation.started.set()
            self.announce(name)
            in_good_order = await self._launcher.outlive(name)
        except Exception:
            log.exception("%s could not be started", name)
        now = self.left_at[name] = self._site.clock()
        in_a_row, _ = self._crashes.pop(name, (0, 0))
        if not in_good_order and now - activation.began < SHORT_LIFE_SECONDS:
            wait = RESTART_WAITS_SECONDS[min(in_a_row, len(RESTART_WAITS_SECONDS) - 1)]
            self._crashes[name] = (in_a_row + 1, now + wait)
        del self.live[name]
        activation.ended.set()
        self._on_end()

    def spawn(self, work: Awaitable[None]) -> "asyncio.Task[None]":
        return self._tasks.start(cast(Coroutine[Any, Any, None], work))
