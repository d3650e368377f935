"""PostgreSQL. Behind a pooler such as PgBouncer, nothing outlasts a transaction: no setting, no prepared statement."""

import asyncio
import math
import os
import re
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

from entities.base.errors import ConfigError, StoreUnavailable
from entities.base.extras import needs_extra
from entities.store.database import Database, Row, Tx

try:
    import psycopg
    from psycopg.adapt import PyFormat, Transformer
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import ConnStatus, ExecStatus
    from psycopg.pq.abc import PGresult
except ImportError:
    raise ConfigError(needs_extra("postgres", "POPULACE_DATABASE_URL")) from None

T = TypeVar("T")

FROZEN_AFTER_SECONDS = 5.0
PREPARE_AFTER_USES = 3
MAX_PREPARED = 200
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
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))).encode()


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
    """One for each connection.

    It makes libpq's blocking calls. A cursor gives up the GIL several times for each statement, and where
    threads compete for it, as in a host, that takes four times the CPU.
    """

    dialect = "postgres"

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection, self._libpq = connection, connection.pgconn
        self._values = Transformer(connection)
        self._uses: Counter[tuple[str, object]] = Counter()
        self._prepared: dict[tuple[str, object], bytes] = {}
        self._is_direct = False
        # A pooler makes up the process id that it greets a client with.
        self._is_direct = self.value("SELECT pg_backend_pid()") == self._libpq.backend_pid

    def run(self, sql: str, *parameters: Any) -> int:
        return self._execute(sql, parameters).command_tuples or 0

    def all(self, sql: str, *parameters: Any) -> list[Row]:
        result = self._execute(sql, parameters)
        self._values.set_pgresult(result)
        names = [(result.fname(column) or b"").decode() for column in range(result.nfields)]
        return self._values.load_rows(0, result.ntuples, lambda row: dict(zip(names, row, strict=True)))

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.cursor().executemany(_numbered(sql), rows)

    def script(self, sql: str) -> None:
        """It may change a table, and so what a prepared statement returns."""
        self._prepared.clear()
        self.command(f"DEALLOCATE ALL; {sql}" if self._is_direct else sql)

    def command(self, sql: str) -> None:
        self._checked(self._libpq.exec_(sql.encode()))

    def _execute(self, sql: str, parameters: Sequence[Any]) -> PGresult:
        values: Any = self._values.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        types, formats = self._values.types, self._values.formats
        if name := self._prepared.get((sql, types)) or self._prepare(sql, types):
            return self._checked(self._libpq.exec_prepared(name, values, formats))
        return self._checked(self._libpq.exec_params(_numbered(sql), values, types, formats))

    def _prepare(self, sql: str, types: Sequence[int] | None) -> bytes | None:
        if not self._is_direct or len(self._prepared) >= MAX_PREPARED or " IN (?" in sql:
            return None  # a list makes another statement for each of its lengths
        if len(self._uses) > 10 * MAX_PREPARED:
            self._uses.clear()
        self._uses[sql, types] += 1
        if self._uses[sql, types] <= PREPARE_AFTER_USES:
            return None
        name = f"s{len(self._prepared)}".encode()
        self._checked(self._libpq.prepare(name, _numbered(sql), types))
        return self._prepared.setdefault((sql, types), name)

    def _checked(self, result: PGresult) -> PGresult:
        if result.status != ExecStatus.FATAL_ERROR:
            return result
        error = psycopg.errors.error_from_result(result)
        is_lost = self._libpq.status == ConnStatus.BAD or not error.sqlstate
        raise psycopg.OperationalError(str(error)) if is_lost else error

    def lock(self, name: str) -> None:
        self.run("SELECT pg_advisory_xact_lock(hashtext(?))", name)


class Postgres(Database):
    def __init__(self, url: str, frozen_after_seconds: float = FROZEN_AFTER_SECONDS) -> None:
        super().__init__()
        self._another = partial(Postgres, url, frozen_after_seconds)
        url, schema = split_schema(url)
        try:
            self._parameters: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
            self._parameters["client_encoding"] = "utf8"
        except psycopg.ProgrammingError:
            raise ConfigError(
                "POPULACE_DATABASE_URL must look like postgresql://user@host/database"
            ) from None
        # The server ends a transaction whose client has frozen, which frees its locks for the successor.
        timeout_ms = int(frozen_after_seconds * 1000)
        within = f'; SET LOCAL search_path = "{schema}"' if schema else ""
        self._begin_write = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {timeout_ms}{within}"
        self._begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ{within}"
        self._tx: PostgresTx | None = None
        self._silent_until = 0.0
        self._began_at = math.inf
        """The transaction under way."""
        self._probe: asyncio.Future[None] | None = None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Tx]:
        self._began_at = time.monotonic()
        try:
            tx = self._begin(self._begin_write if write else self._begin_read)
            try:
                yield tx
            except BaseException:
                with suppress(psycopg.OperationalError):
                    tx.command("ROLLBACK")
                raise
            tx.command("COMMIT")
        except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
            raise StoreUnavailable(f"PostgreSQL: {error}") from error
        finally:
            self._began_at = math.inf

    def widened(self, count: int) -> list[Database]:
        return [self, *(self._another() for _ in range(count - 1))]

    def disconnect(self) -> None:
        if self._tx:
            self._tx.connection.close()

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        """A frozen server's kernel still answers TCP, so a slow transaction makes us try a new connection.

        A long queue does not: each try costs the server a process, just when it is busiest.
        """
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def watch() -> None:
            nonlocal timer
            is_slow = time.monotonic() - self._began_at > SLOW_SECONDS / 2
            if is_slow and (self._probe is None or self._probe.done()):
                self._probe = loop.run_in_executor(None, self._hang_up_if_silent)
            timer = loop.call_later(SLOW_SECONDS, watch)

        timer = loop.call_later(SLOW_SECONDS, watch)
        try:
            return await super()._submit(write, work)
        finally:
            timer.cancel()

    def _hang_up_if_silent(self) -> None:
        connection = self._tx and self._tx.connection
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

    def _begin(self, statement: str) -> PostgresTx:
        if self._tx:
            try:
                self._tx.command(statement)
                return self._tx
            except psycopg.OperationalError:  # the server restarted while this connection was idle
                self._tx.connection.close()
        if time.monotonic() < self._silent_until:  # so that those who queued do not each wait in turn
            raise StoreUnavailable("PostgreSQL does not answer.")
        try:
            connection = psycopg.Connection.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **self._parameters
            )
        except psycopg.errors.ConnectionTimeout:
            self._silent_until = time.monotonic() + SLOW_SECONDS
            raise
        self._tx = PostgresTx(connection)
        self._tx.command(statement)
        return self._tx
