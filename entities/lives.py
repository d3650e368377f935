"""The supervisor's hold on live actors: it starts, calls and ends them here, and hears of their ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from entities.placement import Labels, Node, takes_a_place
from entities.site import Site, Unreachable

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CALLS = 0.5
SECONDS_BETWEEN_CHECKS = 5.0
FROZEN_AFTER_SECONDS = 30.0
START_TIMEOUT_SECONDS = 120.0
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


class Lives:
    def __init__(self, site: Site, host: Host, on_end: Callable[[], None]) -> None:
        self._site, self._host, self._on_end = site, host, on_end
        self.live: dict[str, Life] = {}
        self.left_at: dict[str, float] = {}
        self._crashes: dict[str, tuple[int, float]] = {}
        self._births: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def adopt(self) -> None:
        for name, node in (await self._host.adopt()).items():
            life = self.live[name] = Life(self._site.clock(), node, woke=True)
            self.spawn(self._follow(name, life))

    def let_go(self) -> None:
        """The actors live on, for a successor to adopt."""
        for task in self._tasks:
            task.cancel()

    def may_start(self, name: str, now: float) -> bool:
        """Not while it lives, nor too soon after a run of crashes."""
        return name not in self.live and self._crashes.get(name, (0, 0))[1] <= now

    async def until_live(self, name: str, timeout: float) -> bool:
        """Wait for the actor without starting it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not ((life := self.live.get(name)) and life.started.is_set()):
                    await self._births.setdefault(name, asyncio.Event()).wait()
                return True
        return False

    async def until_gone(self, name: str, timeout: float) -> bool:
        """Wait for the end of the actor's present life, if it has one."""
        if life := self.live.get(name):
            with suppress(TimeoutError):
                await asyncio.wait_for(life.ended.wait(), timeout)
        return life is None or life.ended.is_set()

    async def end(self, name: str, timeout: float) -> None:
        if (life := self.live.get(name)) is None:
            return
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(timeout):
                await life.started.wait()
                if takes_a_place(name):
                    await self._site.fleet.peek(name, Occupant).stop()
                    await life.ended.wait()
        if self.live.get(name) is life:
            await self._host.kill(name)
        with suppress(TimeoutError):
            await asyncio.wait_for(life.ended.wait(), timeout)

    def check(self, name: str, life: Life) -> None:
        """For an actor that always has work."""
        self.call(name, life, None, SECONDS_BETWEEN_CHECKS)

    def call(self, name: str, life: Life, urgent: bool | None, rest: float = SECONDS_BETWEEN_CALLS) -> None:
        """Ask it to make room or, with None, only nudge it. One that does not answer is killed."""

        async def ask() -> None:
            occupant = self._site.fleet.peek(name, Occupant)
            try:
                async with asyncio.timeout(FROZEN_AFTER_SECONDS if life.woke else START_TIMEOUT_SECONDS):
                    if urgent is None:
                        await occupant.nudge()
                        life.woke |= not takes_a_place(name)
                    else:
                        life.leaving = await occupant.make_room(urgent)
            except TimeoutError:
                if self.live.get(name) is life:
                    log.error("%s does not answer, and is killed", name)
                    await self._host.kill(name)
            except Unreachable:
                life.leaving = False
            await asyncio.sleep(rest)
            life.called = False

        if not life.called:
            life.called = True
            life.leaving |= urgent is not None
            self.spawn(ask())

    def start(self, name: str, node: Node, memory: int) -> None:
        life = self.live[name] = Life(self._site.clock(), node.id)
        self.spawn(self._follow(name, life, partial(self._host.start, name, node, memory)))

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
        now = self.left_at[name] = self._site.clock()
        in_a_row, _ = self._crashes.pop(name, (0, 0))
        if not in_good_order and now - life.began < SHORT_LIFE_SECONDS:
            wait = RESTART_WAITS_SECONDS[min(in_a_row, len(RESTART_WAITS_SECONDS) - 1)]
            self._crashes[name] = (in_a_row + 1, now + wait)
        del self.live[name]
        life.ended.set()
        self._on_end()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
