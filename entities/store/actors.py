"""Each actor's row: its epoch, which fences its writes, and whether it is awake."""

from entities.base.manifests import registry
from entities.store.database import Row, Tx

_ASLEEP = "awake = 0, pid = NULL, node_ip = NULL, host = NULL"


class Stale(BaseException):
    """A successor has taken the next epoch. This is no `Exception`, so that no tool can swallow it."""


def entity_actor(entity: str) -> str:
    return f"entity/{entity}"


def of_entity(entity: str) -> list[str]:
    """The actors that write an Entity's data."""
    return [prefix + entity for prefix in registry().workers]


def lock(tx: Tx, name: str) -> tuple[bool, int]:
    """Lock the row, so that the actor can't fall asleep meanwhile. Return whether it is awake, and its last seq."""
    sql = "INSERT INTO actors (name) VALUES (?) ON CONFLICT (name) DO UPDATE SET awake = actors.awake"
    (row,) = tx.all(f"{sql} RETURNING awake, seq", name)
    return bool(row["awake"]), row["seq"]


def activate(
    tx: Tx, name: str, pid: int, node_ip: str, now: float, host: str | None = None
) -> tuple[int, int]:
    """Take the next epoch. Return it, with the seq of the last event."""
    (row,) = tx.all(
        "INSERT INTO actors (name, epoch, awake, pid, node_ip, host, since, active_at) VALUES (?, 1, 1, ?, ?, ?, ?, ?)"
        " ON CONFLICT (name) DO UPDATE SET epoch = actors.epoch + 1, writes = 0, awake = 1, pid = excluded.pid,"
        " node_ip = excluded.node_ip, host = excluded.host, since = excluded.since, active_at = excluded.since"
        " RETURNING epoch, seq",
        *(name, pid, node_ip, host, now, now),
    )
    return row["epoch"], row["seq"]


def fence(tx: Tx, name: str, epoch: int, now: float, writes: int = 0, events: int = 0) -> Row:
    """Begin a write. It updates the row, since a plain read would let a successor in before the commit.

    It adds to the counts of `writes` and events. Return `writes`, `seq` and `rewrites` as they then stand.
    """
    row = tx.one(
        "UPDATE actors SET active_at = ?, writes = writes + ?, seq = seq + ?"
        " WHERE name = ? AND epoch = ? AND awake = 1 RETURNING writes, seq, rewrites",
        *(now, writes, events, name, epoch),
    )
    if row is None:
        raise Stale(f"{name} no longer holds epoch {epoch}")
    return row


def advance(tx: Tx, name: str, seq: int) -> int:
    """Set the seq of the last event. Return how often the actor's stored events have been changed."""
    return int(tx.value("UPDATE actors SET seq = ? WHERE name = ? RETURNING rewrites", seq, name))


def mark_asleep(tx: Tx, name: str, epoch: int, now: float) -> None:
    sql = f"UPDATE actors SET {_ASLEEP}, since = ? WHERE name = ? AND epoch = ?"
    tx.run(sql, now, name, epoch)


def fence_all(tx: Tx, entity: str) -> None:
    """Make the Entity's workers stale, so that none writes again."""
    sql = f"UPDATE actors SET epoch = epoch + 1, {_ASLEEP} WHERE name = ?"
    tx.many(sql, [(name,) for name in sorted(of_entity(entity))])


def find(tx: Tx, name: str) -> Row | None:
    return tx.one("SELECT * FROM actors WHERE name = ?", name)


def count_awake(tx: Tx) -> int:
    return int(tx.value("SELECT COUNT(*) FROM actors WHERE awake = 1 AND name NOT LIKE ?", "surface/%"))


def awake(tx: Tx, *, in_hosts: bool = True) -> list[Row]:
    """Entities and coders. A bot has an epoch too, but never sleeps."""
    sql = "SELECT name, epoch, since, active_at FROM actors WHERE awake = 1 AND name NOT LIKE ?"
    return tx.all(sql if in_hosts else f"{sql} AND host IS NULL", "surface/%")
