"""The actor `host/<node>/<n>`: it runs many Entities, its residents, each as a task with its own epoch and fence."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

from entities.base.errors import StoreUnavailable
from entities.base.tasks import Tasks
from entities.gates.redaction import Redactor
from entities.models.connections import Connections
from entities.runtime.entity import Entity
from entities.runtime.metering import LEAKED, Meter, MeteredStore
from entities.runtime.placement import CONNECTIONS_PER_HOST, MOVE_SECONDS
from entities.services.site import Absent, Services
from entities.store import actors, residents
from entities.store.outages import through_outages

log = logging.getLogger(__name__)

ASK_AGAIN_SECONDS = 0.1
LEFTOVER_SECONDS = 60.0
"""A task that outlives its resident by this long is cancelled. Until then it may be one that neighbours wait on."""


@dataclass(frozen=True, slots=True)
class Resident:
    entity: Entity
    task: "asyncio.Task[None]"


class Departures(NamedTuple):
    total: int
    """Since the host started."""
    in_good_order: dict[str, bool]
    retiring: bool


class Host:
    def __init__(self, name: str, site: Services) -> None:
        self.name, self._site = name, replace(site, host=name)
        self.residents: dict[str, Resident] = {}
        """The one that was given work longest ago comes first."""
        self.redactor = Redactor()
        """For the log: it knows every resident's secrets."""
        self._connections = Connections()
        self._stores = site.store.widened(CONNECTIONS_PER_HOST)
        self._next_store = cycle(self._stores)
        self._departed: list[tuple[str, bool]] = []
        self._departures = 0
        self._changed = asyncio.Event()
        self._retiring = self._has_ended = False
        self._errands = Tasks()

    async def serve(self) -> None:
        try:
            while self.residents or not self._retiring:
                await self._changed.wait()
        finally:
            self._has_ended = True
            self._errands.update(resident.task for resident in self.residents.values())
            await self._errands.close()
            await self._connections.close()
            for store in self._stores[1:]:
                await store.close()

    async def nudge(self) -> None:
        """The supervisor calls this every few seconds, to see that the host has not frozen."""
        Meter.check_memory()

    async def admit(self, names: Sequence[str], limit: int) -> None:
        """Wake these. Past `limit` residents, those that have been idle longest go to sleep."""
        for name in names:
            if self._retiring:
                self._note_departure(name, True)
            elif name not in self.residents:
                self._wake(name)
        excess = len(self.residents) - limit
        for resident in self.residents.values():
            if excess <= 0:
                break
            excess -= resident.entity.is_idle and await resident.entity.make_room(False)

    async def relay(self, name: str, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Make a call that is meant for `entity/<id>`."""
        if (resident := self.residents.get(name)) is None:
            raise Absent(f"{name} is not in {self.name}")
        if method == "nudge":
            self.residents[name] = self.residents.pop(name)
        try:
            return await getattr(resident.entity, method)(*args, **kwargs)
        except Absent:
            await asyncio.wait([resident.task])  # so that the caller's next try finds it gone
            raise

    async def nudge_each(self, names: Iterable[str]) -> None:
        for resident in filter(None, map(self.residents.get, names)):
            await resident.entity.nudge()

    async def send_away(self, names: Iterable[str]) -> None:
        """Have these leave after their current steps, to wake in a host with less to do."""
        for resident in filter(None, map(self.residents.get, names)):
            await resident.entity.make_room(True)

    async def roster(self) -> tuple[int, list[str]]:
        """How many have departed so far, and who is here."""
        return self._departures, list(self.residents)

    async def departures(self, heard: int, timeout: float) -> Departures:
        """Wait for any after the first `heard`."""
        if heard == self._departures:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._changed.wait()
        del self._departed[: max(len(self._departed) - (self._departures - heard), 0)]
        return Departures(self._departures, dict(self._departed), self._retiring)

    async def make_room(self, urgent: bool = True) -> bool:
        """Take nobody new, move everyone out between steps, and end."""
        if not self._retiring:
            self._retiring = True
            for resident in self.residents.values():
                self._spawn(_move_out(resident))
            self._announce()
        return True

    async def stop(self) -> None:
        self._retiring = True
        for resident in self.residents.values():
            await resident.entity.stop()
        self._announce()

    def _wake(self, name: str) -> None:
        loop = asyncio.get_running_loop()
        meter = Meter(name, lambda reason: loop.call_soon_threadsafe(self._on_excess, name, reason))
        site = replace(self._site, store=MeteredStore(next(self._next_store), meter))
        entity = Entity(name, site, self._connections, Redactor(self.redactor))
        self.residents[name] = Resident(entity, meter.start(self._run(entity)))
        self.residents[name].task.add_done_callback(partial(self._ended, name, meter))

    async def _run(self, entity: Entity) -> None:
        try:
            await entity.serve()
        except (Exception, BaseExceptionGroup):
            log.exception("%s broke, and leaves its work to a successor", entity.name)
            with suppress(StoreUnavailable, actors.Stale):
                name, epoch = entity.name, entity.writer.epoch
                await entity.writer.write(
                    lambda fenced: actors.mark_asleep(fenced.tx, name, epoch, fenced.now)
                )
            raise

    def _ended(self, name: str, meter: Meter, task: "asyncio.Task[None]") -> None:
        del self.residents[name]
        in_good_order = not task.cancelled() and not task.exception()
        if not self._has_ended:  # or the supervisor would take it for this resident's own crash
            self._note_departure(name, in_good_order)
        for leftover in meter.tasks:
            task.get_loop().call_later(LEFTOVER_SECONDS, leftover.cancel)

    def _note_departure(self, name: str, in_good_order: bool) -> None:
        self._departed.append((name, in_good_order))
        self._departures += 1
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _on_excess(self, name: str, reason: str) -> None:
        async def move() -> None:
            log.warning("%s moves from %s to an actor of its own: %s", name, self.name, reason)
            write = partial(self._site.store.write, residents.keep_apart, name, reason, self._site.clock())
            await through_outages(write)
            if reason == LEAKED:  # only a new process gets that memory back
                await self.make_room()
            elif resident := self.residents.get(name):
                await _move_out(resident)

        self._spawn(move())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._errands.start(work, Context())  # not as the resident that gave rise to it


async def _move_out(resident: Resident) -> None:
    try:
        async with asyncio.timeout(MOVE_SECONDS):
            while not (resident.task.done() or await resident.entity.make_room(True)):
                await asyncio.sleep(ASK_AGAIN_SECONDS)
            await asyncio.wait([resident.task])
    except TimeoutError:
        await resident.entity.stop()
