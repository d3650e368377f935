"""The daily limits that apply to an Entity, and how much of each is used."""

from dataclasses import dataclass
from typing import Literal

from entities.capabilities.budget import ledger, refusals
from entities.capabilities.budget.ledger import Amount
from entities.capabilities.budget.settings import Allowance, Budget
from entities.interface import Declaration, Tx

Unit = Literal["tokens", "usd"]


@dataclass(frozen=True, slots=True)
class Limit:
    entity: str | None
    """None for the fleet's."""
    unit: Unit
    allowed: float
    spent: float

    def is_near(self, budget: Budget) -> bool:
        return 0 < budget.warn_ratio * self.allowed <= self.spent

    @property
    def setting(self) -> str:
        return f"budget.{'' if self.entity else 'fleet.'}daily_{self.unit}"

    @property
    def refusal(self) -> str:
        """Anyone may read this, so it gives no figures."""
        whose = "This Entity's" if self.entity else "The fleet's"
        return (
            f"{whose} budget for today is used up, or too little is left for this ({self.setting}). "
            "It starts again at 00:00 UTC, or when an Operator raises the limit."
        )

    @property
    def warning(self) -> str:
        shown = "${:,.2f} of ${:,.2f}" if self.unit == "usd" else "{:,.0f} of {:,.0f} tokens"
        used = shown.format(self.spent, self.allowed)
        return f"Budget warning: {self.entity or 'the fleet'} has used {used} today ({self.setting})."


def limits_of(tx: Tx, entity: str, budget: Budget, day: int) -> list[Limit]:
    found = []
    if budget.daily_tokens or budget.daily_usd:
        found += _limits(entity, budget, ledger.spent(tx, entity, day))
    if budget.fleet.daily_tokens or budget.fleet.daily_usd:
        found += _limits(None, budget.fleet, ledger.spent_by_fleet(tx, day))
    return found


def exhausted(tx: Tx, entity: Declaration, now: float) -> str | None:
    """Why the Entity is over budget, if it is: a limit is reached, or what is left was too little for a call."""
    if not entity.section(Budget).caps_spend:
        return None
    for limit in limits_of(tx, entity.id, entity.section(Budget), ledger.day_of(now)):
        if limit.spent >= limit.allowed:
            return limit.refusal
    return refusals.standing(tx, entity.id, now)


def _limits(entity: str | None, allowance: Allowance, spent: Amount) -> list[Limit]:
    both = (
        Limit(entity, "tokens", allowance.daily_tokens, spent.tokens),
        Limit(entity, "usd", allowance.daily_usd, spent.usd),
    )
    return [limit for limit in both if limit.allowed]
