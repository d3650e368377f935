"""Follows the events of the whole fleet. Readers who have caught up share one read of the store."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from entities.api.feeds import PAGE, PAGE_CHARS, QUIET_SECONDS
from entities.base.errors import TooMany
from entities.store import stream
from entities.store.database import Database, Row
from entities.store.stream import Cursor

POLL_SECONDS = 0.1
MAX_READERS, MAX_READERS_OF_A_TOKEN = 2000, 100


class Tail:
    def __init__(self, store: Database) -> None:
        self._store = store
        self._reading: dict[Cursor, asyncio.Task[list[Row]]] = {}
        self._readers: Counter[str] = Counter()

    @contextmanager
    def reader(self, token: str) -> Iterator[None]:
        if self._readers[token] >= MAX_READERS_OF_A_TOKEN or self._readers.total() >= MAX_READERS:
            raise TooMany(
                f"A token may have {MAX_READERS_OF_A_TOKEN} streams open, and a bridge {MAX_READERS:,}."
            )
        self._readers[token] += 1
        try:
            yield
        finally:
            self._readers -= Counter([token])

    async def page(self, after: Cursor) -> list[Row]:
        """The next events, or none after a quiet spell."""
        if after not in self._reading:
            self._reading[after] = asyncio.create_task(self._wait_for(after))
        return await asyncio.shield(self._reading[after])

    async def close(self) -> None:
        for task in (tasks := list(self._reading.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait_for(self, after: Cursor) -> list[Row]:
        try:
            for _ in range(round(QUIET_SECONDS / POLL_SECONDS)):
                if rows := await self._store.read(stream.read, after, PAGE, PAGE_CHARS):
                    return rows
                await asyncio.sleep(POLL_SECONDS)
            return []
        finally:
            del self._reading[after]
