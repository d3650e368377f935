"""PostgreSQL. Nothing outlasts a transaction, neither settings nor prepared statements, so PgBouncer works."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from entities.errors import ConfigError
from entities.store.database import Database, StoreUnavailable, Tx

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.rows import DictRow, dict_row
except ImportError:
    raise ConfigError("POPULACE_DATABASE_URL needs the `postgres` extra: pip install '.[postgres]'") from None

FROZEN_AFTER_SECONDS = 5.0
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
        try:
            self._parameters: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise ConfigError(
                "POPULACE_DATABASE_URL must look like postgresql://user@host/database"
            ) from None
        # The server ends a transaction whose client has frozen, which frees its locks for the successor.
        timeout_ms = int(frozen_after_seconds * 1000)
        self._begin_write = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {timeout_ms}"
        self._connection: psycopg.Connection[DictRow] | None = None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Tx]:
        try:
            connection = self._begin(self._begin_write if write else "BEGIN ISOLATION LEVEL REPEATABLE READ")
            try:
                yield PostgresTx(connection)
            except BaseException:
                with suppress(psycopg.OperationalError):
                    connection.execute("ROLLBACK")
                raise
            connection.execute("COMMIT")
        except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
            raise StoreUnavailable(f"PostgreSQL: {error}") from error

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()

    def _begin(self, statement: str) -> psycopg.Connection[DictRow]:
        if self._connection:
            try:
                self._connection.execute(statement)
                return self._connection
            except psycopg.OperationalError:  # the server restarted while this connection was idle
                self._connection.close()
        self._connection = psycopg.Connection.connect(
            autocommit=True,
            prepare_threshold=None,
            row_factory=dict_row,
            cursor_factory=psycopg.RawCursor,
            **self._parameters,
        )
        self._connection.execute(statement)
        return self._connection
