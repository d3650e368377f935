"""PostgreSQL. Behind a pooler such as PgBouncer, nothing outlasts a transaction: no setting, no prepared statement."""

import asyncio
import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

from entities.base.errors import ConfigError, StoreUnavailable
from entities.store.database import Database, Tx

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.rows import DictRow, dict_row
except ImportError:
    raise ConfigError(
        "POPULACE_DATABASE_URL needs the `postgres` extra: pip install -e '.[postgres]'"
    ) from None

T = TypeVar("T")

FROZEN_AFTER_SECONDS = 5.0
PREPARE_AFTER_USES = 3
SLOW_SECONDS, PROBE_SECONDS = 2.0, 5
_CONNECTION_DEFAULTS = {
    "application_name": "populace",
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    first, *rest = sql.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))


def split_schema(url: str) -> tuple[str, str | None]:
    """Take `schema=NAME` out of the URL's query, since libpq knows no such parameter. The last one counts."""
    base, _, query = url.partition("?")
    if not (named := re.findall(r"(?:^|&)schema=([^&]*)", query)):
        return url, None
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", named[-1]):
        raise ConfigError("The `schema` in POPULACE_DATABASE_URL may have only a-z, 0-9 and _.")
    others = [part for part in query.split("&") if not part.startswith("schema=")]
    return f"{base}?{'&'.join(others)}" if others else base, named[-1]


class PostgresTx(Tx):
    dialect = "postgres"

    def __init__(self, connection: psycopg.Connection[DictRow]) -> None:
        self._connection = connection

    def _execute(self, sql: str, parameters: Sequence[Any]) -> psycopg.Cursor[DictRow]:
        return self._connection.execute(_numbered(sql), parameters)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.cursor().executemany(_numbered(sql), rows)

    def script(self, sql: str) -> None:
        self._connection.execute(sql)

    def lock(self, name: str) -> None:
        self.run("SELECT pg_advisory_xact_lock(hashtext(?))", name)


class Postgres(Database):
    def __init__(self, url: str, frozen_after_seconds: float = FROZEN_AFTER_SECONDS) -> None:
        super().__init__()
        self._another = partial(Postgres, url, frozen_after_seconds)
        url, schema = split_schema(url)
        try:
            self._parameters: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise ConfigError(
                "POPULACE_DATABASE_URL must look like postgresql://user@host/database"
            ) from None
        # The server ends a transaction whose client has frozen, which frees its locks for the successor.
        timeout_ms = int(frozen_after_seconds * 1000)
        within = f'; SET LOCAL search_path = "{schema}"' if schema else ""
        self._begin_write = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {timeout_ms}{within}"
        self._begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ{within}"
        self._connection: psycopg.Connection[DictRow] | None = None
        self._silent_until = 0.0
        self._probe: asyncio.Future[None] | None = None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Tx]:
        try:
            connection = self._begin(self._begin_write if write else self._begin_read)
            try:
                yield PostgresTx(connection)
            except BaseException:
                with suppress(psycopg.OperationalError):
                    connection.execute("ROLLBACK")
                raise
            connection.execute("COMMIT", prepare=False)
        except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
            raise StoreUnavailable(f"PostgreSQL: {error}") from error

    def widened(self, count: int) -> list[Database]:
        return [self, *(self._another() for _ in range(count - 1))]

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        """A frozen server's kernel still answers TCP, so a slow transaction makes us try a new connection."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def watch() -> None:
            nonlocal timer
            if self._probe is None or self._probe.done():
                self._probe = loop.run_in_executor(None, self._hang_up_if_silent)
            timer = loop.call_later(SLOW_SECONDS, watch)

        timer = loop.call_later(SLOW_SECONDS, watch)
        try:
            return await super()._submit(write, work)
        finally:
            timer.cancel()

    def _hang_up_if_silent(self) -> None:
        connection = self._connection
        try:
            parameters: dict[str, Any] = self._parameters | {"connect_timeout": PROBE_SECONDS}
            psycopg.connect(**parameters).close()
        except psycopg.errors.ConnectionTimeout:
            self._silent_until = time.monotonic() + SLOW_SECONDS
            with suppress(OSError, psycopg.Error):
                if connection:
                    with socket.socket(fileno=os.dup(connection.fileno())) as own:
                        own.shutdown(socket.SHUT_RDWR)
        except psycopg.Error:
            pass  # a refusal is an answer

    def _begin(self, statement: str) -> psycopg.Connection[DictRow]:
        if self._connection:
            try:
                self._connection.execute(statement, prepare=False)
                return self._connection
            except psycopg.OperationalError:  # the server restarted while this connection was idle
                self._connection.close()
        if time.monotonic() < self._silent_until:  # so that those who queued do not each wait in turn
            raise StoreUnavailable("PostgreSQL does not answer.")
        try:
            self._connection = psycopg.Connection.connect(
                autocommit=True,
                prepare_threshold=None,
                row_factory=dict_row,
                cursor_factory=psycopg.RawCursor,
                **self._parameters,
            )
        except psycopg.errors.ConnectionTimeout:
            self._silent_until = time.monotonic() + SLOW_SECONDS
            raise
        # A pooler makes up the process id that it greets a client with.
        server = self._connection.execute("SELECT pg_backend_pid() AS pid").fetchone()
        if server and server["pid"] == self._connection.info.backend_pid:
            self._connection.prepare_threshold = PREPARE_AFTER_USES
        self._connection.execute(statement, prepare=False)
        return self._connection
