"""One connection, and the transactions that run on it.

A transaction is a plain function of a `Tx`. It runs in the connection's own thread and can't await, so no
lock is ever held across a slow call. SQL is written once for both stores, with `?` for each parameter.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from entities.base.errors import StoreUnavailable
from entities.base.origin import OPERATOR

P = ParamSpec("P")
T = TypeVar("T")
Row = Mapping[str, Any]

MAX_TOGETHER = 64
MAX_READS_SECONDS = 0.05
"""No further read joins a transaction after this long, since the first one's answer waits for the last."""


class Tx(ABC):
    dialect: Literal["sqlite", "postgres"]
    author = OPERATOR
    """Whose change this is. Whoever can open the store without the bridge is the Operator."""

    @abstractmethod
    def run(self, sql: str, *parameters: Any) -> int:
        """Return the number of rows changed."""

    @abstractmethod
    def all(self, sql: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def script(self, sql: str) -> None:
        """Run several statements that take no parameters."""

    @abstractmethod
    def lock(self, name: str) -> None:
        """Wait for other write transactions that took this name, and hold it until this one ends."""

    def one(self, sql: str, *parameters: Any) -> Row | None:
        return next(iter(self.all(sql, *parameters)), None)

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [next(iter(row.values())) for row in self.all(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        return next(iter(self.column(sql, *parameters)), None)

    @contextmanager
    def by(self, author: str) -> Iterator[None]:
        before, self.author = self.author, author
        try:
            yield
        finally:
            self.author = before

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If the block raises, undo it and keep the rest of the transaction."""
        self.run("SAVEPOINT part")
        try:
            yield
        except BaseException:
            self.run("ROLLBACK TO SAVEPOINT part")
            self.run("RELEASE SAVEPOINT part")  # or a savepoint around this one would roll back only to here
            raise
        self.run("RELEASE SAVEPOINT part")


@dataclass(slots=True)
class Job:
    work: Callable[[Tx], Any]
    answer: "asyncio.Future[Any]"
    result: Any = None
    error: BaseException | None = None

    def run(self, tx: Tx) -> None:
        if not self.answer.cancelled():
            self.result = self.work(tx)


def _answer(jobs: list[Job]) -> None:
    for job in jobs:
        if job.answer.cancelled():
            continue
        if job.error:
            job.answer.set_exception(job.error)
        else:
            job.answer.set_result(job.result)


class Database(ABC):
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "store")
        self._reads: deque[Job] = deque()
        self._writes: deque[Job] = deque()
        self._is_due = False

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Tx]:
        """Commit and sync at the end of the block, or roll back if it raises."""

    @abstractmethod
    def disconnect(self) -> None: ...

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._submit(False, lambda tx: work(tx, *args, **kwargs))

    async def read_little(
        self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For a few rows by an index. Where that can't block, it is cheaper than the way to the thread and back."""
        with suppress(StoreUnavailable), self.at_once() as tx:
            if tx:
                return work(tx, *args, **kwargs)
        return await self.read(work, *args, **kwargs)

    def at_once(self) -> AbstractContextManager[Tx | None]:
        """A read transaction in the caller's thread, if one can be had without waiting."""
        return nullcontext()

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """A caller that is cancelled meanwhile does not learn whether its write committed."""
        return await self._submit(True, lambda tx: work(tx, *args, **kwargs))

    def widened(self, count: int) -> list["Database"]:
        """This, and more connections up to `count` if the store gains by them. The caller closes those."""
        return [self]

    async def erase_remains(self, *, thoroughly: bool = False) -> bool:
        """Take what was deleted out of the store's files, where a client can. False if that must be tried again."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._erase_remains, thoroughly)

    def _erase_remains(self, thoroughly: bool) -> bool:
        return True

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self.disconnect)
        self._thread.shutdown()

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[T] = loop.create_future()
        (self._writes if write else self._reads).append(Job(work, answer))
        if not self._is_due:
            self._is_due = True
            self._thread.submit(self._run_waiting, loop)
        return await answer

    def _run_waiting(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_due = False
        while self._reads or self._writes:
            for queue in (self._reads, self._writes):
                left = min(len(queue), MAX_TOGETHER)
                while left > 0:
                    jobs = self._run_together(queue, queue is self._writes)
                    loop.call_soon_threadsafe(_answer, jobs)
                    left -= len(jobs)

    def _run_together(self, queue: deque[Job], write: bool) -> list[Job]:
        """One write, or the reads that waited before the transaction began. A read that raises ends it."""
        most, jobs = 1 if write else min(len(queue), MAX_TOGETHER), [queue.popleft()]
        deadline = time.monotonic() + MAX_READS_SECONDS
        try:
            with self.transaction(write=write) as tx:
                jobs[0].run(tx)
                while len(jobs) < most and time.monotonic() < deadline:
                    jobs.append(queue.popleft())
                    jobs[-1].run(tx)
        except BaseException as error:
            jobs[-1].error = error
        return jobs


class Wrapped(Database):
    """Another way to submit work to the same connection."""

    def __init__(self, store: Database) -> None:
        self._store = store

    def transaction(self, *, write: bool) -> AbstractContextManager[Tx]:
        return self._store.transaction(write=write)

    def at_once(self) -> AbstractContextManager[Tx | None]:
        return self._store.at_once()

    def disconnect(self) -> None:
        self._store.disconnect()

    async def erase_remains(self, *, thoroughly: bool = False) -> bool:
        return await self._store.erase_remains(thoroughly=thoroughly)

    async def close(self) -> None:
        await self._store.close()


class Attributed(Wrapped):
    """Its transactions are one person's."""

    def __init__(self, store: Database, author: str) -> None:
        super().__init__(store)
        self._author = author

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        def attributed(tx: Tx) -> T:
            with tx.by(self._author):
                return work(tx)

        return await self._store._submit(write, attributed)
