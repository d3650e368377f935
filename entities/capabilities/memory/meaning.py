"""Recall by meaning. Memories are embedded in the background, so saving one does not depend on a server."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any

from entities.capabilities.memory import vectors
from entities.capabilities.memory.embeddings import Embedder
from entities.capabilities.memory.settings import MemorySettings
from entities.interface import Context, ModelError, StoreUnavailable, ToolError, Tx, pay
from entities.models.connections import Connections
from entities.services.history import estimate_tokens

log = logging.getLogger(__name__)

TEXTS_PER_REQUEST = 32

PATIENCE_SECONDS = 10.0
"""How long `recall` waits for the server before it goes by words alone."""
BACKLOG_SECONDS = 2.0
REST_SECONDS = 30.0
"""After a failure the server is left alone for this long, so that it does not slow every call."""

Nearest = Callable[[Tx, int], list[int]]


class Meaning:
    """A resource of an awake Entity. What it has not embedded when the Entity sleeps, it takes up next time."""

    busy = False

    def __init__(self) -> None:
        self._connections = Connections()
        self._signs = vectors.VectorCache()
        self._embedder: tuple[object, Embedder] | None = None
        self._filling: asyncio.Future[None] | None = None
        self._failure: tuple[float, str] = (0, "")

    def fill(self, ctx: Context) -> "asyncio.Future[None]":
        """Start on the memories that have no vector, newest first."""
        if self._filling is None or self._filling.done():
            self._filling = asyncio.ensure_future(self._fill(ctx))
        return self._filling

    async def ask(self, ctx: Context, query: str) -> Nearest:
        """Return a search for the query's neighbours among given memories. Raises `ModelError`."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                embedder = await self._open(ctx)
                filling = self.fill(ctx)
                (vector,) = await self._embed(ctx, embedder, [query])
        except ToolError as error:  # one person's cap, which says nothing of the server
            raise ModelError(str(error)) from None
        except (ModelError, TimeoutError) as error:
            raise ModelError(self._fail(ctx, str(error) or "The server is too slow.")) from None
        await asyncio.wait([filling], timeout=BACKLOG_SECONDS)
        entity, floor = ctx.entity.id, ctx.entity.section(MemorySettings).min_similarity
        return lambda tx, among: self._signs.nearest(
            tx, entity, vector, among & vectors.embedded(tx, entity, embedder.model), floor
        )

    async def close(self) -> None:
        if self._filling:
            self._filling.cancel()
            await asyncio.wait([self._filling])
        await self._connections.close()

    async def _embed(self, ctx: Context, embedder: Embedder, texts: list[str]) -> Sequence[Any]:
        await pay(ctx, embedder.model, sum(map(estimate_tokens, texts)))
        return await embedder.embed(self._connections, texts)

    async def _open(self, ctx: Context) -> Embedder:
        until, reason = self._failure
        if ctx.site.clock() < until:
            raise ModelError(reason)
        settings = (ctx.entity.section(MemorySettings), ctx.entity.inference)
        if self._embedder is None or self._embedder[0] != settings:
            self._embedder = settings, await Embedder.of(ctx.entity, ctx.site)
        return self._embedder[1]

    async def _fill(self, ctx: Context) -> None:
        store, entity = ctx.site.store, ctx.entity.id

        def keep(tx: Tx) -> None:
            self._signs.drop([memory.id for memory in batch])  # in the store's thread, as searches are
            vectors.keep(tx, entity, embedder.model, list(zip(batch, made, strict=True)))

        try:
            embedder = await self._open(ctx)
            while batch := await store.read(vectors.lacking, entity, embedder.model, TEXTS_PER_REQUEST):
                made = await self._embed(ctx, embedder, [memory.text for memory in batch])
                await store.write(keep)
        except ToolError:
            pass  # the next call that has room goes on
        except (ModelError, StoreUnavailable) as error:
            self._fail(ctx, str(error))

    def _fail(self, ctx: Context, reason: str) -> str:
        if (now := ctx.site.clock()) >= self._failure[0]:
            log.warning("%s gets no embeddings: %s", ctx.actor, ctx.redactor(reason))
            self._failure, self._embedder = (now + REST_SECONDS, reason), None
        return reason
