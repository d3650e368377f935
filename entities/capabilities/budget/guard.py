"""Puts an actor's model calls under the budget. An Entity with no limit never imports this."""

import asyncio
import hashlib
import logging
import secrets
from dataclasses import dataclass, replace
from functools import partial

from entities.base.messages import Unavailable
from entities.capabilities.budget import admission, ledger, refusals, tally
from entities.capabilities.budget.admission import Admitted, Claim, Verdict, Wait
from entities.capabilities.budget.ceiling import prompt_ceiling
from entities.capabilities.budget.limits import Limit, limits_of
from entities.capabilities.budget.prices import Tariff, find_tariff, no_price
from entities.capabilities.budget.settings import Budget
from entities.config.declaration import PROVIDERS
from entities.interface import (
    OPERATOR,
    Compacted,
    Declaration,
    Event,
    FencedTx,
    FencedWriter,
    Item,
    Model,
    ModelError,
    ModelServer,
    Origin,
    Postponed,
    Replied,
    Reply,
    Request,
    TextSink,
    TurnEnded,
    Tx,
    Usage,
    entity_actor,
    inbox,
    load_declaration,
)
from entities.models.choice import read_key
from entities.models.connections import parse_url
from entities.store.declarations import revision

log = logging.getLogger(__name__)

DEFAULT_REPLY_TOKENS = 8192
FIRST_POLL_SECONDS = 0.02
LAST_POLL_SECONDS = 0.25
PATIENCE_SECONDS = 60.0
"""After waiting this long for other calls, a turn goes back to the inbox, so that its actor can yield or pause."""
COME_BACK_SECONDS = 1.0
MAX_COOLDOWN_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class CurrentBudget:
    budget: Budget
    revision: int


class BudgetGuard:
    """One for each actor, among its resources."""

    busy = False

    def __init__(self, writer: FencedWriter) -> None:
        self.writer, self.site = writer, writer.site
        self.charged: set[int] = set()
        """The turns whose next `Replied` or `Compacted` records calls that the ledger has already."""
        self._current = CurrentBudget(Budget(), -1)
        self._tallied: int | None = None
        self._tallying = asyncio.Lock()
        writer.reactions.append(self._pass_over)
        writer.observers.append(self._forget)

    async def close(self) -> None:
        self.writer.reactions.remove(self._pass_over)
        self.writer.observers.remove(self._forget)

    def wrap(self, model: Model, chosen: ModelServer, item: Item, entity: Declaration) -> Model:
        server, key, expand = chosen.provider, "", self.site.secrets.expand
        if chosen.provider in PROVIDERS:
            url, key = parse_url(expand(chosen.base_url or "")), read_key(chosen, self.site.secrets) or ""
            server = f"{url.host}:{url.port}"
            chosen = chosen.model_copy(
                update={"base_url": str(url), "model": expand(chosen.model or "").strip()}
            )
        account = f"{server} {hashlib.sha256(key.encode()).hexdigest()[:8]}"
        return _GuardedModel(self, model, chosen, server, account, item, entity)

    async def current(self) -> CurrentBudget:
        """The limits as they are now, with all of today's calls in the ledger."""
        current = await self.writer.read(self._current_current)
        async with self._tallying:
            if self._tallied != current.revision:
                await self._catch_up(current.budget)
                self._tallied = current.revision
        return current

    def _current_current(self, tx: Tx) -> CurrentBudget:
        entity = self.writer.entity
        current = sum(revision(tx, entity) or ())
        if current != self._current.revision and (declared := load_declaration(tx, entity)):
            self._current = CurrentBudget(declared.section(Budget), current)
        return self._current

    async def _catch_up(self, budget: Budget) -> None:
        store, day = self.site.store, ledger.day_of(self.site.clock())
        await tally.catch_up(store, day, self.writer.entity, in_dollars=budget.in_dollars)
        if budget.fleet.daily_tokens or budget.fleet.daily_usd:
            await tally.catch_up_fleet(store, day, in_dollars=bool(budget.fleet.daily_usd))

    def _pass_over(self, fenced: FencedTx, item: Item, event: Event) -> None:
        if isinstance(event, Replied | Compacted) and item.number in self.charged:
            tally.pass_over(fenced.tx, fenced.actor, event.seq, ledger.day_of(fenced.now))

    def _forget(self, item: Item, event: Event, _: object) -> None:
        if isinstance(event, Replied | Compacted | TurnEnded):
            self.charged.discard(item.number)


@dataclass(slots=True)
class _GuardedModel:
    guard: BudgetGuard
    model: Model
    inference: ModelServer
    server: str
    account: str
    item: Item
    entity: Declaration

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        current, name = await self.guard.current(), self.inference.model or ""
        wanted = request.max_tokens or min(
            DEFAULT_REPLY_TOKENS, self.entity.cognition.max_context_tokens // 4
        )
        claim = Claim(
            *(secrets.token_hex(), self.entity.id, self.item.background, self.server, self.account),
            *(ledger.storable(name), prompt_ceiling(request), wanted),
            person=self.item.origin.person,
        )
        tariff = None
        if current.budget.in_dollars:
            if not (tariff := await asyncio.to_thread(find_tariff, self.inference, current.budget.pricing)):
                raise ModelError(f"The model was not called: {no_price(name)}")
            claim = _priced(claim, tariff)
        reply = await _Call(self.guard.writer, self.item, current, claim, tariff).run(
            self.model, request, sink
        )
        self.guard.charged.add(self.item.number)
        return reply


@dataclass(slots=True)
class _Call:
    writer: FencedWriter
    item: Item
    current: CurrentBudget
    claim: Claim
    tariff: Tariff | None
    sent: bool = False
    billed: bool = False

    async def run(self, model: Model, request: Request, sink: TextSink) -> Reply:
        try:
            go = await self._enter(PATIENCE_SECONDS)
            self.claim = replace(self.claim, reply_tokens=go.reply_tokens, fixed=True)
            bound = go.reply_tokens if self.current.budget.caps_spend else request.max_tokens
            reply = await model.complete(replace(request, max_tokens=bound, attempts=self), sink)
            usd = self.tariff(reply.usage) if self.tariff else None
            warnings = await self.writer.write(lambda fenced: self._settle(fenced, reply.usage, usd))
        except (Exception, asyncio.CancelledError) as error:
            billed = self.billed or (self.sent and isinstance(error, asyncio.CancelledError))
            asked = min(error.retry_after, MAX_COOLDOWN_SECONDS) if isinstance(error, Unavailable) else 0
            await self.writer.write(partial(self._step_back, billed, asked))
            raise
        if warnings:
            await self.writer.write(lambda fenced: self._warn(fenced, warnings))
        return reply

    def accepted(self) -> None:
        self.billed = True

    async def again(self, status: int | None, wait: float) -> None:
        """Each attempt is reserved by itself, and holds no place while it backs off."""
        billed, self.billed, self.sent = self.billed, False, False
        await self.writer.write(partial(self._step_back, billed, wait if status == 429 else 0))
        await asyncio.sleep(wait)
        await self._enter(None)  # starting over from the inbox would also start the count of attempts over

    def _step_back(self, billed: bool, cooldown: float, fenced: FencedTx) -> None:
        admission.abandon(fenced.tx, self.claim.id, billed=billed)
        if cooldown:
            admission.cool_down(fenced.tx, self.claim.account, fenced.now + cooldown, fenced.now)

    async def _enter(self, patience: float | None) -> Admitted:
        clock, budget = self.writer.site.clock, self.current.budget
        began, pause = clock(), FIRST_POLL_SECONDS
        verdict = await self.writer.write(self._admit)
        while isinstance(verdict, Wait):
            if patience and clock() - began > patience:
                raise Postponed(clock() + COME_BACK_SECONDS)
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, LAST_POLL_SECONDS)
            poll = partial(admission.is_worth_a_write, claim=self.claim, budget=budget, standing=verdict)
            if await self.writer.read(partial(poll, now=clock())):
                verdict = await self.writer.write(self._admit)
        if isinstance(verdict, Limit):
            # The supervisor ends the wait sooner if a limit changes.
            raise Postponed(ledger.next_day(clock())) if self.item.background else ModelError(verdict.refusal)
        self.sent = True
        return verdict

    def _admit(self, fenced: FencedTx) -> Verdict:
        verdict = admission.admit(
            fenced.tx, self.claim, self.current.budget, fenced.actor, self.writer.epoch, fenced.now
        )
        if isinstance(verdict, Limit):
            refusals.record(
                fenced.tx, fenced.entity, self.item.number, self.current.revision, verdict.refusal, fenced.now
            )
        return verdict

    def _settle(self, fenced: FencedTx, usage: Usage, usd: float | None) -> list[str]:
        """Return the warnings that are due now for the first time today."""
        admission.settle(fenced.tx, self.claim.id, usage, usd)
        budget, day = self.current.budget, ledger.day_of(fenced.now)
        first = "INSERT INTO budget_warnings VALUES (?, ?) ON CONFLICT DO NOTHING"
        return [
            limit.warning
            for limit in limits_of(fenced.tx, fenced.entity, budget, day)
            if limit.is_near(budget)
            and fenced.tx.run(first, day, f"{limit.entity or ''} {limit.setting} {limit.allowed}")
        ]

    def _warn(self, fenced: FencedTx, warnings: list[str]) -> None:
        """Figures are for Operators: the one who is talking, if that is nobody else's room, or else the fleet's."""
        origin = self.item.origin
        if origin.role != "operator" or origin.room or origin.hops or self.item.background:
            origin = Origin(OPERATOR, "operator")
        text = "\n".join(warnings)
        log.warning("%s", text)
        fenced.enqueue(
            entity_actor(fenced.entity), f"budget-{self.claim.id}", inbox.NOTICE, {"text": text}, origin
        )


def _priced(claim: Claim, tariff: Tariff) -> Claim:
    """At the dearest rate, since whether a prompt is written to the cache is not known beforehand."""
    prompt, reply = claim.prompt_tokens, claim.reply_tokens
    plain = tariff(Usage(prompt))
    return replace(
        claim,
        prompt_usd=max(plain, tariff(Usage(prompt, cache_write_tokens=prompt))),
        usd_per_reply_token=(tariff(Usage(prompt, reply)) - plain) / reply,
    )
