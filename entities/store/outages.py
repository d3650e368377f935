"""Outlasting a restart of the store."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from entities.base.errors import StoreUnavailable
from entities.store.database import Database, Tx

T = TypeVar("T")
log = logging.getLogger(__name__)

WAITS_SECONDS = (0.1, 0.4, 0.5, *[1.0] * 59)


async def through_outages(attempt: Callable[[], Awaitable[T]]) -> T:
    """After a minute the error ends the actor, and a successor takes over."""
    for wait in WAITS_SECONDS:
        try:
            return await attempt()
        except StoreUnavailable as error:
            log.warning("the store is unavailable: %s", error)
            await asyncio.sleep(wait)
    return await attempt()


class PatientReads(Database):
    """The same store, whose reads wait for it to come back. Only its writer can know if a write may be repeated."""

    def __init__(self, store: Database) -> None:
        self._store = store

    def transaction(self, *, write: bool) -> AbstractContextManager[Tx]:
        return self._store.transaction(write=write)

    def disconnect(self) -> None:
        self._store.disconnect()

    async def erase_remains(self, *, thoroughly: bool = False) -> None:
        await self._store.erase_remains(thoroughly=thoroughly)

    async def close(self) -> None:
        await self._store.close()

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        return await (self._store.write(work) if write else through_outages(lambda: self._store.read(work)))
