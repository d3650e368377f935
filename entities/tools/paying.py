"""Counts what a tool buys, such as a picture, under the daily caps and the budget."""

from entities.budget import caps, ledger
from entities.budget.limits import exhausted
from entities.models.messages import Usage
from entities.store.database import Tx
from entities.tools.context import Context
from entities.tools.tool import ToolError


async def pay(ctx: Context, model: str, tokens: int, usd: float) -> None:
    """Before the purchase, which is refused if nothing is left."""
    entity, now = ctx.entity, ctx.site.clock()
    capped = caps.applying(entity, ctx.origin, background=ctx.background)

    def charge(tx: Tx) -> None:
        tx.lock(ledger.LOCK)
        if reason := caps.refusal(tx, capped, now) or exhausted(tx, entity, now):
            raise ToolError(reason)
        ledger.charge(tx, entity.id, ledger.day_of(now), model, Usage(tokens), usd)
        caps.charge(tx, capped, Usage(tokens), now)

    await ctx.site.store.write(charge)
