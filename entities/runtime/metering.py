"""Finds the resident that holds up its host, or fills the host's memory.

Each task that a resident starts is wrapped, so that every step which the event loop takes for it is measured.
"""

import asyncio
import resource
import sys
from collections.abc import Callable, Coroutine
from contextvars import Context, ContextVar
from time import monotonic
from typing import Any, TypeVar

from entities.store.database import Database, Tx, Wrapped

T = TypeVar("T")

LONG_STEP_SECONDS = 0.1
MAX_COUNTED_SECONDS = 1.0
"""Of one step. So a pause of the whole process, whoever it falls on, is never enough."""
MAX_HELD_UP_SECONDS = 2.0
"""In long steps, within `WINDOW_SECONDS`."""
WINDOW_SECONDS = 60.0
WATCH_ABOVE_BYTES = 512 * 2**20
"""Memory is measured only in a process that has grown past this, since that costs two system calls a step."""
MAX_GROWN_BYTES = 256 * 2**20
HOGGED = f"it held up its host for over {MAX_HELD_UP_SECONDS:g} s in a minute"
LEAKED = f"it grew its host by over {MAX_GROWN_BYTES // 2**20} MiB"

CURRENT: ContextVar["Meter | None"] = ContextVar("meter", default=None)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Meter:
    """One resident's. `on_excess` is called once, with the reason, from the event loop or the store's thread."""

    watches_memory = False

    def __init__(self, name: str, on_excess: Callable[[str], object]) -> None:
        self.name = name
        self.tasks: set[asyncio.Task[Any]] = set()
        self._on_excess: Callable[[str], object] | None = on_excess
        self._held_up = self._window_began = 0.0
        self._grown = 0

    @classmethod
    def check_memory(cls) -> None:
        cls.watches_memory = peak_bytes() > WATCH_ABOVE_BYTES

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Make a task that is measured, as are those that it makes."""
        loop, context = asyncio.get_running_loop(), Context()
        loop.set_task_factory(_make_task)
        context.run(CURRENT.set, self)
        return context.run(loop.create_task, work)

    def measure(self, step: Callable[..., T], *arguments: Any) -> T:
        began, peak = monotonic(), self.watches_memory and peak_bytes()
        try:
            return step(*arguments)
        finally:
            if peak:
                self._grown += peak_bytes() - peak
                if self._grown > MAX_GROWN_BYTES:
                    self._report(LEAKED)
            if (seconds := monotonic() - began) > LONG_STEP_SECONDS:
                self._count(began, seconds)

    def _count(self, began: float, seconds: float) -> None:
        if began - self._window_began > WINDOW_SECONDS:
            self._held_up, self._window_began = 0, began
        self._held_up += min(seconds, MAX_COUNTED_SECONDS)
        if self._held_up > MAX_HELD_UP_SECONDS:
            self._report(HOGGED)

    def _report(self, reason: str) -> None:
        if on_excess := self._on_excess:
            self._on_excess = None
            on_excess(reason)


class MeteredStore(Wrapped):
    """Neighbours also wait for each other's transactions."""

    def __init__(self, store: Database, meter: Meter) -> None:
        super().__init__(store)
        self._meter = meter

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        def measured(tx: Tx) -> T:
            # On PostgreSQL the time is the server's and the network's, and may be nobody's fault.
            return self._meter.measure(work, tx) if tx.dialect == "sqlite" else work(tx)

        return await self._store._submit(write, measured)


class _Metered(Coroutine[Any, Any, Any]):
    __slots__ = ("_meter", "_work")

    def __init__(self, work: Any, meter: Meter) -> None:
        self._work, self._meter = work, meter

    def send(self, value: Any) -> Any:
        return self._meter.measure(self._work.send, value)

    def throw(self, *error: Any) -> Any:
        return self._meter.measure(self._work.throw, *error)

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Any:
        return self._work.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work, name)


def _make_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> "asyncio.Task[Any]":
    context = options.get("context")
    if (meter := CURRENT.get() if context is None else context.get(CURRENT)) is None:
        return asyncio.Task(work, loop=loop, **options)
    task = asyncio.Task(_Metered(work, meter), loop=loop, **options)
    meter.tasks.add(task)
    task.add_done_callback(meter.tasks.discard)
    return task
