"""SQLite, shared by the processes of one node.

Writers queue on a lock file, not on SQLite's busy handler. The kernel wakes the next one at once where the
handler would sleep, and it names the holder, so that a frozen writer can be killed.
"""

import asyncio
import fcntl
import logging
import os
import signal
import sqlite3
import struct
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from entities.base.errors import StoreUnavailable
from entities.store.database import MAX_TOGETHER, Database, Job, Row, Tx

T = TypeVar("T")
log = logging.getLogger(__name__)

FROZEN_AFTER_SECONDS = 15.0
_NAME = itemgetter(0)
_OUTAGES = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}


def _is_outage(error: BaseException) -> bool:
    return isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode & 0xFF in _OUTAGES


class SqliteTx(Tx):
    dialect = "sqlite"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def run(self, sql: str, *parameters: Any) -> int:
        return self._connection.execute(sql, parameters).rowcount

    def all(self, sql: str, *parameters: Any) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def script(self, sql: str) -> None:
        statement = ""  # `executescript` would commit first
        for line in sql.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self._connection.execute(statement)
                statement = ""
        self._connection.execute(statement)

    def lock(self, name: str) -> None:
        """Write transactions already run one at a time."""


class Sqlite(Database):
    def __init__(self, path: Path, frozen_after_seconds: float = FROZEN_AFTER_SECONDS) -> None:
        super().__init__()
        self._path = path
        self._frozen_after_seconds = frozen_after_seconds
        self._connection: sqlite3.Connection | None = None
        self._queue = os.open(path.with_suffix(".writer"), os.O_RDWR | os.O_CREAT, 0o600)
        self._writes_begun = 0
        self._in_use = threading.RLock()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Tx]:
        if write:
            fcntl.lockf(self._queue, fcntl.LOCK_EX)
            self._writes_begun += 1
        try:
            with self._in_use:
                connection = self._connection = self._connection or self._open()
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with connection:
                    yield SqliteTx(connection)
        except sqlite3.OperationalError as error:
            if _is_outage(error):
                raise StoreUnavailable(f"{self._path}: {error}") from error
            raise
        finally:
            if write:
                fcntl.lockf(self._queue, fcntl.LOCK_UN)

    @contextmanager
    def at_once(self) -> Iterator[Tx | None]:
        if self._connection is None or not self._in_use.acquire(blocking=False):
            yield None
            return
        try:
            with self.transaction(write=False) as tx:
                yield tx
        finally:
            self._in_use.release()

    def disconnect(self) -> None:
        with self._in_use:
            if self._connection:
                self._connection.close()
        os.close(self._queue)

    def _erase_remains(self, thoroughly: bool) -> bool:
        """Deleted rows are overwritten, but their old pages stay in the write-ahead log until that is emptied."""
        fcntl.lockf(self._queue, fcntl.LOCK_EX)
        self._in_use.acquire()
        try:
            connection = self._connection = self._connection or self._open()
            connection.execute("PRAGMA busy_timeout = 5000")
            if thoroughly:
                connection.execute("VACUUM")
            is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()["busy"]
            connection.execute("PRAGMA busy_timeout = 30000")
            return not is_busy
        except sqlite3.OperationalError as error:
            log.warning("what was deleted may still be in %s: %s", self._path, error)
            return False
        finally:
            self._in_use.release()
            fcntl.lockf(self._queue, fcntl.LOCK_UN)

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
        for pragma in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "foreign_keys = ON",
            "cache_size = -512",
            "secure_delete = ON",
        ):
            connection.execute(f"PRAGMA {pragma}")
        connection.row_factory = _as_mapping
        return connection

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        if not write:
            return await super()._submit(write, work)
        loop, samples = asyncio.get_running_loop(), 10
        timer: asyncio.TimerHandle

        def watch(last: tuple[int | None, int], same: int) -> None:
            nonlocal timer
            seen = (holder := self._holder(), self._writes_begun)
            same = same + 1 if seen == last else 0
            if holder and same == samples:
                log.warning("killing process %d, which froze while it held the store's write lock", holder)
                with suppress(ProcessLookupError):
                    os.kill(holder, signal.SIGKILL)
            timer = loop.call_later(self._frozen_after_seconds / samples, watch, seen, same)

        timer = loop.call_later(self._frozen_after_seconds / samples, watch, (None, 0), 0)
        try:
            return await super()._submit(write, work)
        finally:
            timer.cancel()

    def _run_together(self, queue: deque[Job], write: bool) -> list[Job]:
        """The waiting writes share one transaction too, and so one sync. One that raises is undone alone."""
        if not write:
            return super()._run_together(queue, write)
        jobs = [queue.popleft()]
        try:
            with self.transaction(write=True) as tx:
                jobs += [queue.popleft() for _ in range(min(len(queue), MAX_TOGETHER - 1))]
                if len(jobs) == 1:
                    jobs[0].run(tx)
                    return jobs
                for job in jobs:
                    try:
                        with tx.savepoint():
                            job.run(tx)
                    except BaseException as error:
                        if _is_outage(error) or not (self._connection and self._connection.in_transaction):
                            raise
                        job.error = error
        except BaseException as error:
            for job in jobs:
                job.error = error
        return jobs

    def _holder(self) -> int | None:
        """The other process that holds the lock file, if any."""
        if sys.platform == "darwin":  # the order of `struct flock` differs
            layout, kind_at, pid_at = "qqihh", 3, 2
        else:
            layout, kind_at, pid_at = "hhqqi", 0, 4
        query = [fcntl.F_WRLCK if index == kind_at else 0 for index in range(5)]
        answer = struct.unpack(layout, fcntl.fcntl(self._queue, fcntl.F_GETLK, struct.pack(layout, *query)))
        return answer[pid_at] if answer[kind_at] != fcntl.F_UNLCK and answer[pid_at] > 0 else None


def _as_mapping(cursor: sqlite3.Cursor, row: tuple[Any, ...]) -> Row:
    return dict(zip(map(_NAME, cursor.description), row, strict=True))
