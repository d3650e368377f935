"""One connection, and the transactions that run on it.

A transaction is a plain function of a `Tx`. It runs in the connection's own thread and can't await, so no
lock is ever held across a slow call. SQL is written once for both stores, with `?` for each parameter.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from entities.base.errors import StoreUnavailable
from entities.base.origin import OPERATOR

P = ParamSpec("P")
T = TypeVar("T")
Row = Mapping[str, Any]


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


class Database(ABC):
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "store")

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
        return await asyncio.get_running_loop().run_in_executor(self._thread, partial(self._run, write, work))

    def _run(self, write: bool, work: Callable[[Tx], T]) -> T:
        with self.transaction(write=write) as tx:
            return work(tx)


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
