"""What model calls have cost."""

from dataclasses import dataclass
from datetime import date

from pydantic import Field

from entities.capabilities.budget import ledger, report, tally
from entities.capabilities.budget.limits import exhausted, limits_of
from entities.capabilities.budget.report import KEYS, SpendRow
from entities.capabilities.budget.settings import Budget
from entities.interface import Services, Tx, UserError, require_declaration
from entities.interface.routes import Call, Name, Shape, route
from entities.store import people
from entities.store.declarations import load_settings


class SpendRange(Shape):
    first: date | None = Field(None, alias="from", description="A UTC date. Default: `to`.")
    to: date | None = Field(None, description="The last day that counts. Default: today.")
    by: str = Field("day", description=f"Some of {','.join(KEYS)}, with commas between.")
    entity: Name | None = Field(None, description="Only its spend is in `rows`.")
    person: Name | None = None
    model: Name | None = None


@dataclass(frozen=True, slots=True)
class Spend:
    tokens: int = 0
    usd: float = 0.0
    unpriced_tokens: int = 0
    """Those of `tokens` that `usd` leaves out, because their model has no known price."""


@dataclass(frozen=True, slots=True)
class FleetSpend:
    first_day: str
    day: str
    """The last of the range."""
    fleet: Spend
    daily_tokens: int
    daily_usd: float
    """The fleet's limits; 0 is none."""
    entities: dict[str, Spend]
    """Those that have spent anything."""
    rows: list[SpendRow]


@dataclass(frozen=True, slots=True)
class EntitySpend:
    day: str
    spend: Spend
    daily_tokens: int
    daily_usd: float
    warnings: list[str]
    exhausted: str | None
    """Why it is over budget, if it is."""


def _sums(tx: Tx, first: int, last: int, **only: str) -> dict[str, Spend]:
    rows = report.rows(tx, first, last, ["entity"], only, limit=2**31)
    return {str(row.entity): Spend(row.tokens, row.usd, row.unpriced_tokens) for row in rows}


async def spent_today(site: Services, ids: list[str]) -> dict[str | None, ledger.Amount]:
    """For the console's overview: by these Entities, and under None by the fleet."""
    await tally.catch_up(site.store, day := ledger.day_of(site.clock()), None, in_dollars=True)
    return await site.store.read(
        lambda tx: {None: ledger.spent_by_fleet(tx, day), **{id: ledger.spent(tx, id, day) for id in ids}}
    )


@route("GET", "/api/spend")
async def fleet_spend(call: Call, query: SpendRange) -> FleetSpend:
    """Spend over a range of UTC days, by default today. It wakes nobody."""
    today = ledger.day_of(call.site.clock())
    last = report.number_of(query.to) if query.to else today
    first = report.number_of(query.first) if query.first else last
    by = list(dict.fromkeys(key.strip() for key in query.by.split(",")))
    if not set(by) <= set(KEYS):
        raise UserError(f"`by` takes {', '.join(KEYS)}, with commas between.")
    if first > last:
        raise UserError(f"The first day, {report.date_of(first)}, is after the last, {report.date_of(last)}.")
    await tally.catch_up(call.site.store, min(first, today), None, in_dollars=True)

    def read(tx: Tx) -> FleetSpend:
        only = query.model_dump(include={"entity", "person", "model"}, exclude_none=True)
        only |= {"person": people.meant_by(tx, query.person, "spend", "person")} if query.person else {}
        each, allowed = _sums(tx, first, last), load_settings(tx).section(Budget).fleet
        sql = "SELECT SUM(tokens) AS tokens, SUM(usd) AS usd FROM fleet_spend WHERE day BETWEEN ? AND ?"
        (total,) = tx.all(sql, first, last)
        unpriced = sum(spend.unpriced_tokens for spend in each.values())
        return FleetSpend(
            report.date_of(first),
            report.date_of(last),
            Spend(int(total["tokens"] or 0), total["usd"] or 0.0, unpriced),
            *(allowed.daily_tokens, allowed.daily_usd, each, report.rows(tx, first, last, by, only)),
        )

    return await call.site.store.read(read)


@route("GET", "/api/entities/{id}/spend")
async def entity_spend(call: Call) -> EntitySpend:
    """Today's spend (UTC) of one Entity, against its limits."""
    id, now = call.entity, call.site.clock()
    day = ledger.day_of(now)
    await tally.catch_up(call.site.store, day, id, in_dollars=True)

    def read(tx: Tx) -> EntitySpend:
        entity = require_declaration(tx, id)
        budget, spend = entity.section(Budget), _sums(tx, day, day, entity=id).get(id, Spend())
        warnings = [limit.warning for limit in limits_of(tx, id, budget, day) if limit.is_near(budget)]
        why = exhausted(tx, entity, now)
        return EntitySpend(report.date_of(day), spend, budget.daily_tokens, budget.daily_usd, warnings, why)

    return await call.site.store.read(read)
