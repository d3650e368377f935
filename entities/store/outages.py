"""Outlasting a restart of the store."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from entities.base.errors import StoreUnavailable
from entities.store.database import Tx, Wrapped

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


class PatientReads(Wrapped):
    """The same store, whose reads wait for it to come back. Only its writer can know if a write may be repeated."""

    async def _submit(self, write: bool, work: Callable[[Tx], T]) -> T:
        submit = partial(self._store._submit, write, work)
        return await (submit() if write else through_outages(submit))
