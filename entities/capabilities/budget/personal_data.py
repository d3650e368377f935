"""What was spent for a person still counts when they are erased, as nobody's."""

from collections.abc import Mapping, Sequence
from typing import Any

from entities.capabilities.budget import ledger, tally
from entities.interface import Place, Selection, Tx


def erase_events(tx: Tx, it: Selection, place: Place, events: Sequence[Mapping[str, Any]]) -> None:
    tally.count_before_deleting(tx, place.actor, events, ledger.day_of(it.now))


def erase(tx: Tx, it: Selection) -> None:
    for id in it.everything_of:
        ledger.hand_over(tx, id, "", it.entity)


def erase_person(tx: Tx, ids: Sequence[str]) -> None:
    for id in ids:
        tx.run("DELETE FROM daily_use WHERE account = ?", f"person {id}")
        tx.run("UPDATE model_calls SET person = '' WHERE person = ?", id)
