"""An actor's metrics and traces.

Ray labels each metric with the process that recorded it and never forgets a series, so Entities that recorded
their own would add series at every wake. Each actor keeps a tally, and the supervisor publishes the sum.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Protocol

from actors.telemetry.counter import Counts, MetricsCounter
from entities.services.site import SUPERVISOR, Services, Unreachable

REPORT_SECONDS = 5.0
HAND_OVER_SECONDS = 30.0
FLUSH_SECONDS = 2.0


class _Publisher(Protocol):
    async def tally(self, tally: Counts) -> None: ...


def wants_traces(environ: Mapping[str, str]) -> bool:
    endpoint = environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    return bool(endpoint) and environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() != "none"


class Telemetry:
    def __init__(self, actor: str, namespace: str, site: Services) -> None:
        self._counter = MetricsCounter(site.clock)
        self._prometheus = None
        if actor == SUPERVISOR:
            from actors.telemetry.prometheus import Prometheus

            self._prometheus = Prometheus(namespace)
        elif wants_traces(site.environ):
            from actors.telemetry.traces import Tracer

            self._counter = Tracer(actor, namespace, site)
        self.site = replace(site, instrumentation=self._counter)
        """The site to build the actor with."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Surrounds the actor's life. Whatever a `kill -9` finds unreported is lost."""
        reporting = asyncio.create_task(self._keep_reporting())
        try:
            yield
        finally:
            reporting.cancel()
            with suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_SECONDS):
                    await asyncio.gather(self._hand_over(), self._counter.flush())

    def record(self, tally: Counts) -> None:
        assert self._prometheus, "only the supervisor publishes"
        self._prometheus.add(tally)

    async def _keep_reporting(self) -> None:
        while True:
            if self._prometheus:
                await self._prometheus.survey(self.site)
            else:
                await self._counter.counted.wait()
            await asyncio.sleep(REPORT_SECONDS)
            await self._hand_over()

    async def _hand_over(self) -> None:
        """At most once: a tally that may not have arrived is dropped rather than counted twice."""
        if self._counter.counted.is_set():
            with suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(HAND_OVER_SECONDS):
                    await self.site.fleet.peek(SUPERVISOR, _Publisher).tally(self._counter.take())
