"""The daily caps that hold by default: on each person who is not an Operator, and on an Entity's background work.

A cap is looked at before a call and charged after it, so the calls under way may pass it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from entities.base.origin import namer_of
from entities.capabilities.budget import ledger
from entities.capabilities.budget.settings import Budget
from entities.interface import (
    Declaration,
    Model,
    ModelError,
    Origin,
    Postponed,
    Reply,
    Request,
    Services,
    TextSink,
    Tx,
    Usage,
)

PEOPLE_PER_TOKEN = 20
"""A token that names its own people may use this many people's caps in all."""
RECHECK_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Cap:
    account: str
    tokens: int
    setting: str


def applying(entity: Declaration, origin: Origin, *, background: bool) -> list[Cap]:
    budget, found = entity.section(Budget), []
    if origin.role != "operator":
        found.append(Cap(f"person {origin.person}", budget.person_daily_tokens, "person_daily_tokens"))
        if "/" in origin.person and (token := namer_of(origin.person)):
            found.append(
                Cap(f"token {token}", PEOPLE_PER_TOKEN * budget.person_daily_tokens, "person_daily_tokens")
            )
    elif background:
        found.append(
            Cap(f"background {entity.id}", budget.background_daily_tokens, "background_daily_tokens")
        )
    return [cap for cap in found if cap.tokens]


def refusal(tx: Tx, caps: Sequence[Cap], now: float) -> str | None:
    for cap in caps:
        used = tx.value(
            "SELECT tokens FROM daily_use WHERE day = ? AND account = ?", ledger.day_of(now), cap.account
        )
        if (used or 0) >= cap.tokens:
            return (
                f"Today's allowance is used up (budget.{cap.setting}). "
                "It starts again at 00:00 UTC, or when an Operator raises it."
            )
    return None


def charge(tx: Tx, caps: Sequence[Cap], usage: Usage, now: float) -> None:
    """A token that came from the provider's cache counts as a tenth, as it is billed."""
    day, fresh = ledger.day_of(now), max(usage.input_tokens - usage.cached_tokens * 9 // 10, 0)
    tokens = min(fresh + usage.output_tokens, ledger.MAX_COUNT)
    for cap in caps:
        total = tx.value(
            "INSERT INTO daily_use VALUES (?, ?, ?) ON CONFLICT (day, account) "
            "DO UPDATE SET tokens = daily_use.tokens + excluded.tokens RETURNING tokens",
            *(day, cap.account, tokens),
        )
        if total == tokens:
            tx.run("DELETE FROM daily_use WHERE day < ?", day - 1)


@dataclass(frozen=True, slots=True)
class Capped:
    """A `Model`."""

    model: Model
    site: Services
    caps: Sequence[Cap]
    can_wait: bool

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        if reason := await self.site.store.read(refusal, self.caps, now := self.site.clock()):
            raise (
                Postponed(min(now + RECHECK_SECONDS, ledger.next_day(now)))
                if self.can_wait
                else ModelError(reason)
            )
        return await self.model.complete(request, sink)
