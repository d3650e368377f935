"""The actor `privacy/fleet`. It has a connection of its own, so that no bridge waits on its long reads."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from entities.interface import Services

NAME = "privacy/fleet"
IDLE_SECONDS = 10.0


class Privacy:
    def __init__(self, name: str, site: Services) -> None:
        self._site = site.patient()
        self._stirred = asyncio.Event()
        self._calls = 0

    async def serve(self) -> None:
        from entities.capabilities.privacy import jobs

        while True:
            self._stirred.clear()
            if await jobs.do_next(self._site):
                continue
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), IDLE_SECONDS)
            if not self._stirred.is_set() and not self._calls:
                return

    async def nudge(self) -> None:
        """Look at the store."""
        self._stirred.set()

    async def accept(self, person: str, conversation: str | None, entity: str | None, author: str) -> str:
        from entities.capabilities.privacy import jobs

        with self._called():
            return await jobs.accept(self._site, person, conversation, entity, author)

    async def export(self, person: str, path: Path, author: str) -> None:
        from entities.capabilities.privacy.exporting import export

        with self._called():
            await export(self._site, person, path, author)

    @contextmanager
    def _called(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            self._stirred.set()
