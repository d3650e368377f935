"""What was spent, by day. Whoever changes it holds `LOCK`."""

from dataclasses import astuple, dataclass, fields
from typing import NamedTuple

from entities.interface import Row, Tx, Usage

LOCK = "budget"
DAY_SECONDS = 86_400
DAYS_KEPT = 400
MAX_COUNT = 10**12
"""A server may report any number, and the store's integers have 64 bits."""


@dataclass(frozen=True, slots=True)
class Amount:
    tokens: int = 0
    usd: float = 0.0


class Key(NamedTuple):
    entity: str
    day: int
    model: str
    person: str

    @classmethod
    def of(cls, row: Row, entity: str = "entity") -> "Key":
        return cls(row[entity], row["day"], row["model"], row["person"])


def usage_of(row: Row) -> Usage:
    return Usage(*(row[field.name] for field in fields(Usage)))


def day_of(now: float) -> int:
    return int(now // DAY_SECONDS)


def next_day(now: float) -> float:
    return (day_of(now) + 1.0) * DAY_SECONDS


def spent(tx: Tx, entity: str, day: int) -> Amount:
    sql = "SELECT SUM(input_tokens + output_tokens) AS tokens, SUM(usd) AS usd FROM spend"
    (row,) = tx.all(f"{sql} WHERE entity = ? AND day = ?", entity, day)
    return Amount(int(row["tokens"] or 0), row["usd"] or 0.0)


def spent_by_fleet(tx: Tx, day: int) -> Amount:
    row = tx.one("SELECT tokens, usd FROM fleet_spend WHERE day = ?", day)
    return Amount(**row) if row else Amount()


def charge(tx: Tx, key: Key, usage: Usage, usd: float | None, calls: int = 1) -> None:
    """Without `usd`, the tokens are priced later, by whoever needs dollars."""
    usage = Usage(*(min(max(count, 0), MAX_COUNT) for count in astuple(usage)))
    if tx.one("SELECT 1 FROM entities WHERE id = ?", key.entity):
        add_row(tx, key, usage, usd, calls)
    add_to_fleet(tx, key.day, Amount(usage.input_tokens + usage.output_tokens, usd or 0.0))


def hand_over(tx: Tx, person: str, heir: str, entity: str | None = None) -> None:
    """Count one person's spend as another's."""
    tx.lock(LOCK)
    only = (entity,) if entity else ()
    for row in tx.all(
        f"DELETE FROM spend WHERE person = ?{' AND entity = ?' * len(only)} RETURNING *", person, *only
    ):
        usd = row["usd"] if row["priced"] else None
        add_row(tx, Key.of(row)._replace(person=heir), usage_of(row), usd, row["calls"])


def add_row(tx: Tx, key: Key, usage: Usage, usd: float | None, calls: int) -> None:
    sums = ("calls", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "usd")
    tx.run(
        f"INSERT INTO spend (entity, day, model, person, priced, {', '.join(sums)}) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (entity, day, model, person, priced) DO UPDATE SET "
        + ", ".join(f"{name} = spend.{name} + excluded.{name}" for name in sums),
        *(*key._replace(model=storable(key.model)), int(usd is not None), calls, *astuple(usage), usd or 0.0),
    )


def add_to_fleet(tx: Tx, day: int, amount: Amount) -> None:
    sql = "UPDATE fleet_spend SET tokens = tokens + ?, usd = usd + ? WHERE day = ?"
    if not tx.run(sql, amount.tokens, amount.usd, day):
        tx.run("INSERT INTO fleet_spend (day, tokens, usd) VALUES (?, ?, ?)", day, amount.tokens, amount.usd)
        for table in ("spend", "fleet_spend", "budget_warnings"):
            tx.run(f"DELETE FROM {table} WHERE day < ?", day - DAYS_KEPT)


def storable(name: str) -> str:
    return "".join(filter(str.isprintable, name[:200]))
