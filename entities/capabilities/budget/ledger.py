"""What was spent, by day. Whoever changes it holds `LOCK`."""

from dataclasses import astuple, dataclass

from entities.interface import Tx, Usage

LOCK = "budget"
DAY_SECONDS = 86_400
DAYS_KEPT = 31
MAX_COUNT = 10**12
"""A server may report any number, and the store's integers have 64 bits."""


@dataclass(frozen=True, slots=True)
class Amount:
    tokens: int = 0
    usd: float = 0.0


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


def charge(
    tx: Tx, entity: str, day: int, model: str, usage: Usage, usd: float | None, calls: int = 1
) -> None:
    """Without `usd`, the tokens are priced later, by whoever needs dollars."""
    usage = Usage(*(min(max(count, 0), MAX_COUNT) for count in astuple(usage)))
    if tx.one("SELECT 1 FROM entities WHERE id = ?", entity):
        add_row(tx, entity, day, model, usage, usd, calls)
    add_to_fleet(tx, day, Amount(usage.input_tokens + usage.output_tokens, usd or 0.0))


def add_row(tx: Tx, entity: str, day: int, model: str, usage: Usage, usd: float | None, calls: int) -> None:
    sums = ("calls", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "usd")
    tx.run(
        f"INSERT INTO spend (entity, day, model, priced, {', '.join(sums)}) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (entity, day, model, priced) DO UPDATE SET "
        + ", ".join(f"{name} = spend.{name} + excluded.{name}" for name in sums),
        *(entity, day, storable(model), int(usd is not None), calls, *astuple(usage), usd or 0.0),
    )


def add_to_fleet(tx: Tx, day: int, amount: Amount) -> None:
    sql = "UPDATE fleet_spend SET tokens = tokens + ?, usd = usd + ? WHERE day = ?"
    if not tx.run(sql, amount.tokens, amount.usd, day):
        tx.run("INSERT INTO fleet_spend (day, tokens, usd) VALUES (?, ?, ?)", day, amount.tokens, amount.usd)
        for table in ("spend", "fleet_spend", "budget_warnings"):
            tx.run(f"DELETE FROM {table} WHERE day < ?", day - DAYS_KEPT)


def storable(name: str) -> str:
    return "".join(filter(str.isprintable, name[:200]))
