"""Turns for which the budget had no room. Those in the background wait for a new day or a new limit."""

from entities.capabilities.budget.ledger import day_of
from entities.interface import Tx, inbox

_FROM = "FROM budget_refusals r JOIN entities e ON e.id = r.entity"
_STANDS = "r.day = ? AND r.revision = e.revision + (SELECT revision FROM fleet)"
# A turn that is still held has yet to park, which would undo its waking.
_LAPSED = f"SELECT r.turn {_FROM} JOIN inbox i ON i.number = r.turn WHERE i.held = 0 AND NOT ({_STANDS})"
MAX_WOKEN_AT_ONCE = 1000


def record(tx: Tx, entity: str, turn: int, revision: int, reason: str, now: float) -> None:
    tx.run(
        "DELETE FROM budget_refusals WHERE entity = ? "
        "AND (turn = ? OR (SELECT due_at FROM inbox WHERE number = turn) IS NULL)",
        *(entity, turn),
    )
    tx.run("INSERT INTO budget_refusals VALUES (?, ?, ?, ?, ?)", turn, entity, day_of(now), revision, reason)


def standing(tx: Tx, entity: str, now: float) -> str | None:
    sql = f"SELECT r.reason {_FROM} WHERE r.entity = ? AND {_STANDS} ORDER BY r.turn DESC LIMIT 1"
    reason: str | None = tx.value(sql, entity, day_of(now))
    return reason


def any_lapsed(tx: Tx, now: float) -> bool:
    return tx.one(f"{_LAPSED} LIMIT 1", day_of(now)) is not None


def wake_lapsed(tx: Tx, now: float) -> None:
    for turn in tx.column(f"{_LAPSED} ORDER BY i.actor LIMIT ?", day_of(now), MAX_WOKEN_AT_ONCE):
        inbox.make_due(tx, turn, now)
        tx.run("DELETE FROM budget_refusals WHERE turn = ?", turn)
