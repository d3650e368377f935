"""What `deploy` asks of PostgreSQL itself: a schema, and enough connections."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from entities.base.errors import ConfigError, UserError
from entities.runtime.placement import SPARE_CONNECTIONS, Node, Plan, connections_allowed
from entities.store.database import Tx


def is_pooled(url: str) -> bool:
    """A pooler greets its client with a process id of its own making."""
    import psycopg

    from entities.store.postgres import split_schema

    with psycopg.connect(split_schema(url)[0], autocommit=True, connect_timeout=10) as connection:
        return connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,)


def check_connections(tx: Tx, nodes: Sequence[Node], max_awake: int | None) -> None:
    """With no `max_awake`, the supervisor itself keeps within the limit."""
    allowed, hosts = connections_allowed(tx), len(Plan(nodes, max_awake).workers)
    if allowed is None:
        return
    others = len(nodes) + SPARE_CONNECTIONS
    if (needed := hosts * (max_awake or 1) + others) > allowed:
        fits = (allowed - others) // hosts
        raise ConfigError(
            f"The fleet may need {needed} connections ({max_awake or 1} awake on each of {hosts} nodes, and "
            f"{others} for its other actors), and PostgreSQL allows {allowed}. Raise max_connections or use "
            "PgBouncer" + (f", or set runtime.max_awake to {fits}." if fits > 0 else ".")
        )


@contextmanager
def refusals_explained(url: str | None) -> Iterator[None]:
    """A role that may not create tables is the operator's to fix."""
    if not url:
        yield
        return
    from psycopg.errors import InsufficientPrivilege, InvalidSchemaName

    try:
        yield
    except (InsufficientPrivilege, InvalidSchemaName) as error:
        raise UserError(
            f"PostgreSQL refuses: {error.diag.message_primary}. Make the role the owner of its database."
        ) from None
