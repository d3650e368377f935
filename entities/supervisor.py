"""The supervisor: it compares the store with the live actors, and converges.

It keeps nothing that a successor could not find out again, and is not on the path to an awake Entity.
"""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from entities.catalog.read import load_settings
from entities.site import Site, Unreachable
from entities.store import actors, inbox
from entities.store.database import Row, StoreUnavailable, Tx

log = logging.getLogger(__name__)

NAME = "supervisor"
SWEEP_SECONDS = 1.0
CROWDED_SWEEP_SECONDS = 0.1
BACKGROUND_DELAY_SECONDS = 30.0
"""In the queue for a place, background work counts as this much younger than it is."""
PATIENCE_SECONDS = 10.0
"""Once work has waited this long for a place, the longest-awake Entity gives up its own between steps."""
FROZEN_AFTER_SECONDS = 30.0
START_TIMEOUT_SECONDS = 120.0
SHORT_LIFE_SECONDS = 5.0
RESTART_WAITS_SECONDS = (0, 0, 0, 1, 2, 4)
"""By the number of short lives in a row that ended in a crash."""


class Host(Protocol):
    """Where actors run."""

    async def names(self) -> list[str]:
        """The fleet's live actors."""

    async def start(self, name: str) -> None:
        """Create the actor, unless it exists."""

    async def outlive(self, name: str) -> bool:
        """Return once the actor is gone and its name is free. True if it left in good order."""

    async def kill(self, name: str) -> None: ...

    async def places(self, per_node: int | None) -> int:
        """How many Entities may be awake."""


class Occupant(Protocol):
    """An actor that has an inbox and takes a place."""

    async def nudge(self) -> None: ...

    async def make_room(self, urgent: bool) -> bool: ...

    async def stop(self) -> None: ...


@dataclass(slots=True)
class Life:
    began: float
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    woke: bool = False
    leaving: bool = False
    called: bool = False
    """A call to it is under way, or was made within the last sweep."""


@dataclass(frozen=True, slots=True)
class Survey:
    ready: dict[str, float]
    awake: dict[str, Row]
    surfaces: list[str]


def takes_a_place(name: str) -> bool:
    return name.startswith(("entity/", "coder/"))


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
        self._max_awake: int | None = None
        self._closing = False

    async def serve(self) -> None:
        for name in await self._host.names():
            if name != NAME:
                self._start(name)
                self._lives[name].woke = True
        try:
            while True:
                self._stirred.clear()
                crowded = False
                try:
                    crowded = not self._closing and await self._converge()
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
        return await self.until_live(name, START_TIMEOUT_SECONDS)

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

    async def close(self, timeout: float) -> None:
        """Start nothing more, let Entities put their work back, and end every other actor."""
        self._closing = True

        async def end(name: str) -> None:
            if takes_a_place(name):
                with suppress(Unreachable, TimeoutError):
                    async with asyncio.timeout(timeout):
                        await self._site.fleet.peek(name, Occupant).stop()
                        await self.until_gone(name, timeout)
            await self._host.kill(name)
            await self.until_gone(name, timeout)

        await asyncio.gather(*map(end, list(self._lives)))

    async def _converge(self) -> bool:
        """Return whether anyone is left waiting for a place."""
        known = set(self._lives)
        survey = await self._site.store.read(self._survey)
        places = await self._host.places(self._max_awake)
        if self._closing:
            return False
        now = self._site.clock()
        for name, row in survey.awake.items():
            if name not in known and name not in survey.ready:
                await self._site.store.write(actors.mark_asleep, name, row["epoch"], now)
        for name, life in self._lives.items():
            row = survey.awake.get(name)
            life.woke |= row is not None and row["since"] >= life.began
            silent = now - (row["active_at"] if row else life.began) > SWEEP_SECONDS
            if takes_a_place(name) and silent and (name in survey.ready or row is None):
                self._call(name, life, None)  # a nudge may have been lost, or it may be frozen
            elif name.startswith("surface/") and name not in survey.surfaces and not life.leaving:
                life.leaving = True
                self._spawn(self._host.kill(name))

        self._left_at = {name: at for name, at in self._left_at.items() if name in survey.ready}
        since = dict.fromkeys(survey.surfaces, 0.0) | self._wanted
        # An Entity that has just had a place queues from when it left, however old its work is.
        since |= {name: max(at, self._left_at.get(name, 0)) for name, at in survey.ready.items()}
        free = places - sum(map(takes_a_place, self._lives))
        waiting = []
        for name in sorted(since, key=since.__getitem__):
            if name in self._lives or self._crashes.get(name, (0, 0))[1] > now:
                continue
            if name in known and name not in self._wanted:
                self._stirred.set()  # it left during the survey, which may show work that it finished
            elif not takes_a_place(name) or (free := free - 1) >= 0:
                self._start(name)
            else:
                waiting.append(since[name])
        self._make_room(survey, waiting, min(free + len(waiting), 0), now)
        return bool(waiting)

    def _survey(self, tx: Tx) -> Survey:
        if (revision := tx.value("SELECT revision FROM fleet")) != self._revision:
            self._revision, self._max_awake = revision, load_settings(tx).runtime.max_awake
        return Survey(
            inbox.ready_actors(tx, self._site.clock(), BACKGROUND_DELAY_SECONDS),
            {row["name"]: row for row in actors.awake(tx)},
            tx.column("SELECT name FROM surfaces"),
        )

    def _make_room(self, survey: Survey, waiting: list[float], overbooked: int, now: float) -> None:
        """Ask the idle to leave, longest idle first; then, for those who have waited enough, the busy."""
        leaving = sum(life.leaving for name, life in self._lives.items() if takes_a_place(name))
        staying = {
            name: life
            for name, life in self._lives.items()
            if name in survey.awake and takes_a_place(name) and not life.leaving and not life.called
        }
        idle = sorted(staying.keys() - survey.ready.keys(), key=lambda name: survey.awake[name]["active_at"])
        idle = idle[: max(len(waiting) - overbooked - leaving, 0)]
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

    def _start(self, name: str) -> None:
        life = self._lives[name] = Life(self._site.clock())
        self._wanted.pop(name, None)
        self._spawn(self._follow(name, life))

    async def _follow(self, name: str, life: Life) -> None:
        in_good_order = False
        try:
            await self._host.start(name)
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
