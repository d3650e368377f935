"""Counts what an actor does, in plain numbers that it hands to the supervisor."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from entities.base.events import CallRefused, Event, ToolFinished, TurnEnded
from entities.base.messages import Model, ModelError, Reply, Request, TextSink
from entities.config.declaration import ModelServer
from entities.services.instrumentation import Instrumentation
from entities.store.inbox import MESSAGE, Item
from entities.store.log import Entry

Series = tuple[str, ...]
"""A metric's name, then the values of its labels."""

UNKNOWN_TOOL = "unknown"
"""Stands for the names that models invent."""


@dataclass(slots=True)
class Counts:
    counts: Counter[Series] = field(default_factory=Counter)
    seconds: list[tuple[str, float]] = field(default_factory=list)


class MetricsCounter(Instrumentation):
    def __init__(self, clock: Callable[[], float]) -> None:
        self.counted = asyncio.Event()
        """Set while there is something to take."""
        self._clock, self._tally = clock, Counts()
        self._refusal: CallRefused | None = None

    def take(self) -> Counts:
        self.counted.clear()
        tally, self._tally = self._tally, Counts()
        return tally

    async def flush(self) -> None:
        """Send what else is held back, because the actor is leaving."""

    def woke(self, item: Item, at: float) -> None:
        self._count("wakes")
        is_a_persons = item.kind == MESSAGE and not item.background
        if is_a_persons and item.status == "queued" and item.accepted_at <= at:
            self._time("wake_seconds", self._clock() - item.accepted_at)

    def start(self, actor: str, item: Item, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        if item.crashes:
            self._count("resumed_turns")
        return super().start(actor, item, work)

    def saw(self, item: Item, event: Event, entry: Entry) -> None:
        match event:
            case CallRefused():
                self._refusal = event  # its result is the next event
            case ToolFinished():
                refusal, self._refusal = self._refusal, None
                tool = UNKNOWN_TOOL if refusal and refusal.gate == "grant" else event.tool
                self._count("tool_calls", tool, "refused" if refusal else "error" if event.is_error else "ok")
            case TurnEnded():
                self._count("turns", event.status)
                self._time("turn_seconds", event.at - item.accepted_at)

    def model(self, model: Model, inference: ModelServer) -> Model:
        return _Watched(self, model, inference)

    async def complete(self, model: Model, inference: ModelServer, request: Request, sink: TextSink) -> Reply:
        name, began = inference.model or inference.provider, time.monotonic()
        try:
            reply = await model.complete(request, sink)
        except ModelError:
            self._count("model_calls", name, "error")
            raise
        self._count("model_calls", name, "ok")
        self._time("model_seconds", time.monotonic() - began)
        self._count("tokens", name, "input", by=reply.usage.input_tokens)
        self._count("tokens", name, "output", by=reply.usage.output_tokens)
        return reply

    def _count(self, *series: str, by: int = 1) -> None:
        if by > 0:
            self._tally.counts[series] += by
            self.counted.set()

    def _time(self, name: str, seconds: float) -> None:
        self._tally.seconds.append((name, max(seconds, 0)))  # the nodes' clocks may differ
        self.counted.set()


@dataclass(frozen=True, slots=True)
class _Watched:
    counter: MetricsCounter
    model: Model
    inference: ModelServer

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        return await self.counter.complete(self.model, self.inference, request, sink)
