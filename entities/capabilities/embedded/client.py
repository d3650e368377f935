"""The embedded model as an Entity sees it, from any node."""

import asyncio
import secrets
from contextlib import suppress
from pathlib import Path

from entities.capabilities.embedded.actor import NAME, EmbeddedModel
from entities.interface import ModelError, ModelServer, Reply, Request, Services, TextSink, Unreachable

RETRY_AFTER_SECONDS = (0.2, 1, 3)
CANCEL_SECONDS = 2


class Embedded:
    def __init__(self, site: Services, inference: ModelServer, base_dir: Path) -> None:
        self._fleet = site.fleet
        self._server = inference
        self._base_dir = base_dir

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        pauses = iter(RETRY_AFTER_SECONDS)
        while True:
            try:
                return await self._attempt(request, sink)
            except Unreachable as error:
                sink.reset()
                if (pause := next(pauses, None)) is None:
                    raise ModelError(
                        f"The embedded model keeps stopping. Is memory short? ({error})"
                    ) from None
                await asyncio.sleep(pause)

    async def _attempt(self, request: Request, sink: TextSink) -> Reply:
        actor, job_id = self._fleet.actor(NAME, EmbeddedModel), secrets.token_hex()
        try:
            await actor.start(job_id, self._server, self._base_dir, request)
            while True:
                batch = await actor.poll(job_id)
                if batch.reset:
                    sink.reset()
                if batch.status:
                    sink.status(batch.status)
                if batch.text:
                    sink.delta(batch.text)
                if batch.reply:
                    return batch.reply
        except asyncio.CancelledError:
            with suppress(Unreachable, TimeoutError):  # it also stops a request that nobody polls
                await asyncio.wait_for(self._fleet.peek(NAME, EmbeddedModel).cancel(job_id), CANCEL_SECONDS)
            raise
