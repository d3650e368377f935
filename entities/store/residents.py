"""What the store knows of Entities in shared hosts."""

from collections.abc import Iterable

from entities.store.batches import batches
from entities.store.database import Tx

ALONE_AFTER_CRASHES = 2
"""Work that was under way in this many crashes, with no progress between, is tried alone to find the culprit."""
APART_SECONDS = 24 * 3600
SUSPECTED = f"one of its messages was under way in {ALONE_AFTER_CRASHES} crashes, and is tried alone"


def hosts(tx: Tx) -> list[str]:
    return tx.column("SELECT DISTINCT host FROM actors WHERE host IS NOT NULL")


def evacuate(tx: Tx, host: str, now: float) -> None:
    """Fence the residents of a host that is gone. Their work counts a crash but no strike: any may be to blame."""
    tx.run("UPDATE actors SET awake = 0, pid = NULL, node_ip = NULL, since = ? WHERE host = ?", now, host)
    tx.run(
        "UPDATE inbox SET held = 0, crashes = crashes + 1 WHERE due_at IS NOT NULL AND held = 1"
        " AND actor IN (SELECT name FROM actors WHERE host = ?)",
        host,
    )
    tx.run("UPDATE actors SET host = NULL WHERE host = ?", host)


def keep_apart(tx: Tx, name: str, reason: str, now: float) -> None:
    sql = "UPDATE actors SET apart_reason = ?, apart_until = ? WHERE name = ?"
    tx.run(sql, reason, now + APART_SECONDS, name)


def kept_apart(tx: Tx, names: Iterable[str], now: float) -> dict[str, str]:
    """Those that may not wake in a shared host just now, with the reasons."""
    found = {}
    for marks, some in batches(sorted(names)):
        for row in tx.all(
            f"SELECT name, apart_reason, apart_until FROM actors WHERE name IN ({marks}) AND (apart_until > ? OR"
            " EXISTS (SELECT 1 FROM inbox WHERE actor = actors.name AND due_at IS NOT NULL AND crashes >= ?))",
            *(*some, now, ALONE_AFTER_CRASHES),
        ):
            found[row["name"]] = row["apart_reason"] if row["apart_until"] > now else SUSPECTED
    return found
