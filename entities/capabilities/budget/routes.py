"""What model calls have cost today."""

from dataclasses import dataclass
from datetime import UTC, datetime

from entities.capabilities.budget import ledger, tally
from entities.capabilities.budget.limits import exhausted, limits_of
from entities.capabilities.budget.settings import Budget
from entities.interface import Services, Tx, require_declaration
from entities.interface.routes import Call, route
from entities.store.declarations import load_settings

_SUMS = """
    SELECT entity, SUM(input_tokens + output_tokens) AS tokens, SUM(usd) AS usd,
        SUM((1 - priced) * (input_tokens + output_tokens)) AS unpriced
    FROM spend WHERE day = ?
"""


@dataclass(frozen=True, slots=True)
class Spend:
    tokens: int = 0
    usd: float = 0.0
    unpriced_tokens: int = 0
    """Those of `tokens` that `usd` leaves out, because their model has no known price."""


@dataclass(frozen=True, slots=True)
class FleetSpend:
    day: str
    fleet: Spend
    daily_tokens: int
    daily_usd: float
    """The fleet's limits; 0 is none."""
    entities: dict[str, Spend]
    """Those that have spent anything."""


@dataclass(frozen=True, slots=True)
class EntitySpend:
    day: str
    spend: Spend
    daily_tokens: int
    daily_usd: float
    warnings: list[str]
    exhausted: str | None
    """Why it is over budget, if it is."""


def _sums(tx: Tx, day: int, entity: str | None = None) -> dict[str, Spend]:
    only = (entity,) if entity else ()
    rows = tx.all(f"{_SUMS}{' AND entity = ?' * len(only)} GROUP BY entity ORDER BY entity", day, *only)
    return {row["entity"]: Spend(int(row["tokens"]), row["usd"], int(row["unpriced"])) for row in rows}


def _date(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).date().isoformat()


async def spent_today(site: Services, ids: list[str]) -> dict[str | None, ledger.Amount]:
    """For the console's overview: by these Entities, and under None by the fleet."""
    await tally.catch_up(site.store, day := ledger.day_of(site.clock()), None, in_dollars=True)
    return await site.store.read(
        lambda tx: {None: ledger.spent_by_fleet(tx, day), **{id: ledger.spent(tx, id, day) for id in ids}}
    )


@route("GET", "/api/spend")
async def fleet_spend(call: Call) -> FleetSpend:
    """Today's spend (UTC), in all and by Entity. It wakes nobody."""
    now = call.site.clock()
    day = ledger.day_of(now)
    await tally.catch_up(call.site.store, day, None, in_dollars=True)

    def read(tx: Tx) -> FleetSpend:
        each, total, allowed = (
            _sums(tx, day),
            ledger.spent_by_fleet(tx, day),
            load_settings(tx).section(Budget).fleet,
        )
        fleet = Spend(total.tokens, total.usd, sum(spend.unpriced_tokens for spend in each.values()))
        return FleetSpend(_date(now), fleet, allowed.daily_tokens, allowed.daily_usd, each)

    return await call.site.store.read(read)


@route("GET", "/api/entities/{id}/spend")
async def entity_spend(call: Call) -> EntitySpend:
    """Today's spend (UTC) of one Entity, against its limits."""
    id, now = call.entity, call.site.clock()
    day = ledger.day_of(now)
    await tally.catch_up(call.site.store, day, id, in_dollars=True)

    def read(tx: Tx) -> EntitySpend:
        entity = require_declaration(tx, id)
        budget, spend = entity.section(Budget), _sums(tx, day, id).get(id, Spend())
        warnings = [limit.warning for limit in limits_of(tx, id, budget, day) if limit.is_near(budget)]
        why = exhausted(tx, entity, now)
        return EntitySpend(_date(now), spend, budget.daily_tokens, budget.daily_usd, warnings, why)

    return await call.site.store.read(read)
