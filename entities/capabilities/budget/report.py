"""Spend over a range of days, added up by day, Entity, person or model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

from entities.interface import TooLarge, Tx
from entities.store import people

KEYS = ("day", "entity", "person", "model")
MAX_ROWS = 100_000
_FIRST_DAY = date(1970, 1, 1)
_COUNTS = {
    **{name: name for name in ("calls", "input_tokens", "output_tokens", "cached_tokens")},
    "tokens": "input_tokens + output_tokens",
    "unpriced_tokens": "(1 - priced) * (input_tokens + output_tokens)",
}


@dataclass(frozen=True, slots=True)
class SpendRow:
    """A key that it is not added up by is null."""

    day: str | None
    entity: str | None
    person: str | None
    """Empty where they are unknown or erased."""
    name: str | None
    model: str | None
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    tokens: int
    usd: float
    unpriced_tokens: int


def number_of(day: date) -> int:
    return (day - _FIRST_DAY).days


def date_of(day: int) -> str:
    return (_FIRST_DAY + timedelta(day)).isoformat()


def rows(
    tx: Tx, first: int, last: int, by: Sequence[str], only: Mapping[str, str], limit: int = MAX_ROWS
) -> list[SpendRow]:
    keys, sums = ", ".join(by), ", ".join(f"SUM({count}) AS {name}" for name, count in _COUNTS.items())
    where = "".join(f" AND {key} = ?" for key in only)
    found = tx.all(
        f"SELECT {keys}, {sums}, SUM(usd) AS usd FROM spend WHERE day BETWEEN ? AND ?{where}"
        f" GROUP BY {keys} ORDER BY {keys} LIMIT ?",
        *(first, last, *only.values(), limit + 1),
    )
    if len(found) > limit:
        raise TooLarge(f"That is over {limit:,} rows. Take fewer days or keys, or one `entity`.")
    name_for = cache(lambda person: person and people.name_for(tx, person))
    return [
        SpendRow(
            day=date_of(row["day"]) if "day" in row else None,
            entity=row.get("entity"),
            person=row.get("person"),
            name=name_for(row.get("person")),
            model=row.get("model"),
            usd=row["usd"],
            **{name: int(row[name]) for name in _COUNTS},
        )
        for row in found
    ]
