"""The actor `mover/<job>`: one export or import, on a connection of its own, so that no bridge waits on it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from entities.interface import Services
from entities.store.database import Attributed
from entities.store.sqlite import FROZEN_AFTER_SECONDS

if TYPE_CHECKING:
    from entities.capabilities.archive.format import Summary

FORSAKEN_AFTER_SECONDS = 120.0
SQLITE_SECONDS = FROZEN_AFTER_SECONDS * 2 / 3
"""Any longer, with the commit, and the writers that wait would take this one for frozen."""


class Mover:
    def __init__(self, name: str, site: Services) -> None:
        self._site = site
        self._working = False
        self._dismissed = asyncio.Event()

    async def serve(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._dismissed.wait(), FORSAKEN_AFTER_SECONDS)
            if not self._working:
                return
            self._dismissed.clear()

    async def export(self, id: str, path: Path, author: str) -> None:
        from entities.capabilities.archive.export import export

        site = self._site
        with self._at_work():
            await export(Attributed(site.store, author), site.home, site.secrets, site.environ, id, path)

    async def restore(self, path: Path, replace: bool, author: str) -> "Summary":
        from entities.capabilities.archive.restore import restore

        site = self._site
        with self._at_work():
            return await restore(
                Attributed(site.store, author),
                site.home,
                site.secrets,
                path,
                replace=replace,
                sqlite_seconds=SQLITE_SECONDS,
            )

    async def dismiss(self) -> None:
        """The caller has its answer."""
        self._dismissed.set()

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        self._working = True
        try:
            yield
        finally:
            self._working = False
