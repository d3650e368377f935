"""Each actor's row: its epoch, which fences its writes, and whether it is awake."""

from entities.base.manifests import registry
from entities.store.database import Row, Tx


class Stale(BaseException):
    """A successor has taken the next epoch. This is no `Exception`, so that no tool can swallow it."""


def entity_actor(entity: str) -> str:
    return f"entity/{entity}"


def of_entity(entity: str) -> list[str]:
    """The actors that write an Entity's data."""
    return [prefix + entity for prefix in registry().workers]


def lock(tx: Tx, name: str) -> bool:
    """Lock the row, so that the actor can't fall asleep meanwhile, and say whether it is awake."""
    sql = "INSERT INTO actors (name) VALUES (?) ON CONFLICT (name) DO UPDATE SET awake = actors.awake"
    return bool(tx.value(f"{sql} RETURNING awake", name))


def activate(tx: Tx, name: str, pid: int, node_ip: str, now: float) -> tuple[int, int]:
    """Take the next epoch. Return it, with the seq of the last event."""
    lock(tx, name)
    (row,) = tx.all(
        "UPDATE actors SET epoch = epoch + 1, writes = 0, awake = 1, pid = ?, node_ip = ?, since = ?, "
        "active_at = ? WHERE name = ? RETURNING epoch, seq",
        *(pid, node_ip, now, now, name),
    )
    return row["epoch"], row["seq"]


def fence(tx: Tx, name: str, epoch: int, now: float) -> tuple[int, int]:
    """Begin a write. It updates the row, since a plain read would let a successor in before the commit.

    Return the count of writes before this one, and the seq of the last event.
    """
    row = tx.one(
        "UPDATE actors SET active_at = ? WHERE name = ? AND epoch = ? AND awake = 1 RETURNING writes, seq",
        *(now, name, epoch),
    )
    if row is None:
        raise Stale(f"{name} no longer holds epoch {epoch}")
    return row["writes"], row["seq"]


def advance(tx: Tx, name: str, seq: int) -> int:
    """End a write. Return how often the actor's stored events have been changed."""
    return int(
        tx.value(
            "UPDATE actors SET writes = writes + 1, seq = ? WHERE name = ? RETURNING rewrites", seq, name
        )
    )


def mark_asleep(tx: Tx, name: str, epoch: int, now: float) -> None:
    sql = "UPDATE actors SET awake = 0, pid = NULL, node_ip = NULL, since = ? WHERE name = ? AND epoch = ?"
    tx.run(sql, now, name, epoch)


def fence_all(tx: Tx, entity: str) -> None:
    """Make the Entity's workers stale, so that none writes again."""
    sql = "UPDATE actors SET epoch = epoch + 1, awake = 0, pid = NULL, node_ip = NULL WHERE name = ?"
    tx.many(sql, [(name,) for name in sorted(of_entity(entity))])


def find(tx: Tx, name: str) -> Row | None:
    return tx.one("SELECT * FROM actors WHERE name = ?", name)


def awake(tx: Tx) -> list[Row]:
    """Entities and coders. A bot has an epoch too, but never sleeps."""
    sql = "SELECT name, epoch, since, active_at FROM actors WHERE awake = 1 AND name NOT LIKE ?"
    return tx.all(sql, "surface/%")
