"""Every Entity imports this, so what only a set limit needs is imported when there is one."""

import time
from collections.abc import Iterator

from entities.capabilities.budget import caps, ledger, refusals
from entities.capabilities.budget.limits import exhausted
from entities.capabilities.budget.settings import Budget
from entities.interface import (
    Compacted,
    Context,
    Declaration,
    Event,
    FencedTx,
    Home,
    Item,
    Model,
    ModelUse,
    Problem,
    Reason,
    Replied,
    Services,
    ToolError,
    Tx,
    Usage,
)

USD_PER_MILLION = 0.13
"""For tokens that a tool buys, such as embeddings, unless `budget.pricing` has the model."""


TALLY_SECONDS = 3600
"""Calls are added up this often even if nobody asks, so that the first turn under a new limit has few to wait for."""

_tallied_at: dict[Home, float] = {}
on_link = ledger.hand_over


def wrap_model(use: ModelUse, model: Model) -> Model:
    ctx, background = use.ctx, use.item.background
    if ctx.entity.section(Budget).is_set:
        from entities.capabilities.budget.guard import BudgetGuard

        guard = ctx.resources.get(BudgetGuard, lambda: BudgetGuard(use.writer))
        model = guard.wrap(model, use.server, use.item, ctx.entity)
    capped = caps.applying(ctx.entity, ctx.origin, background=background)
    return caps.Capped(model, ctx.site, capped, background) if capped else model


def on_event(fenced: FencedTx, item: Item, event: Event, entity: Declaration) -> None:
    if isinstance(event, Replied | Compacted):
        capped = caps.applying(entity, item.origin, background=item.background)
        caps.charge(fenced.tx, capped, event.usage, fenced.now)


def on_purchase(tx: Tx, ctx: Context, model: str, tokens: int, usd: float | None) -> None:
    entity, now = ctx.entity, ctx.site.clock()
    if usd is None:
        price = entity.section(Budget).pricing.get(model)
        usd = tokens * (price.input if price else USD_PER_MILLION) / 1e6
    capped = caps.applying(entity, ctx.origin, background=ctx.background)
    tx.lock(ledger.LOCK)
    if reason := caps.refusal(tx, capped, now) or exhausted(tx, entity, now):
        raise ToolError(reason)
    ledger.charge(tx, ledger.Key(entity.id, ledger.day_of(now), model, ctx.origin.person), Usage(tokens), usd)
    caps.charge(tx, capped, Usage(tokens), now)


def validate(entity: Declaration) -> Iterator[Problem]:
    if (budget := entity.section(Budget)).in_dollars:
        from entities.capabilities.budget.prices import price_fault

        limit = ("budget", "daily_usd") if budget.daily_usd else ("budget", "fleet", "daily_usd")
        for server in (entity.inference, *entity.inference.fallback):
            if fault := price_fault(server, budget):
                yield Problem(entity.id, limit, f"for {entity.id}, {fault}")


def diagnose(tx: Tx, entity: Declaration, now: float) -> Iterator[Reason]:
    if refusal := exhausted(tx, entity, now):
        yield Reason("budget", refusal)


async def on_sweep(site: Services) -> None:
    if await site.store.read(refusals.any_lapsed, site.clock()):
        await site.store.write(refusals.wake_lapsed, site.clock())
    if time.monotonic() > _tallied_at.setdefault(site.home, time.monotonic()) + TALLY_SECONDS:
        from entities.capabilities.budget import tally

        _tallied_at[site.home] = time.monotonic()
        await tally.catch_up(site.store, ledger.day_of(site.clock()) - 1, None, in_dollars=False)
