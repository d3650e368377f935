"""Counts what a phase's model calls cost, for the goal's limit on spend."""

import asyncio
from collections.abc import Callable

from entities.capabilities.budget.prices import find_tariff, no_price
from entities.capabilities.budget.settings import Budget
from entities.capabilities.goals.record import GoalSpend
from entities.interface import Declaration, Model, ModelError, Reply, Request, TextSink, Usage
from entities.models.providers import Models


class Metered:
    def __init__(self, model: Model, models: Models, entity: Declaration, *, in_dollars: bool) -> None:
        self._model, self._models, self._entity, self._in_dollars = model, models, entity, in_dollars
        self._tariffs: dict[str | None, Callable[[Usage], float]] = {}
        self.uncharged = GoalSpend()

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        if self._in_dollars and not self._tariffs:
            self._tariffs = await self._find_tariffs()
        reply = await self._model.complete(request, sink)
        usage = reply.usage
        # A server may answer under another name than it was asked by. Then the dearest price holds.
        tariffs = [self._tariffs[reply.model]] if reply.model in self._tariffs else self._tariffs.values()
        usd = max((tariff(usage) for tariff in tariffs), default=0)
        self.uncharged += GoalSpend(calls=1, tokens=usage.input_tokens + usage.output_tokens, usd=usd)
        return reply

    async def _find_tariffs(self) -> dict[str | None, Callable[[Usage], float]]:
        inference, pricing, tariffs = self._entity.inference, self._entity.section(Budget).pricing, {}
        for server in (inference, *inference.fallback):
            chosen = await self._models.chosen(server)
            if (tariff := await asyncio.to_thread(find_tariff, chosen, pricing)) is None:
                raise ModelError(
                    f"max_usd: {no_price(chosen.model or '').replace('daily_tokens', 'max_tokens')}"
                )
            tariffs[chosen.model] = tariff
        return tariffs
