"""Erasure in a fleet that is not running."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from entities.capabilities.privacy import jobs
from entities.interface import OPERATOR, Home, Secrets, Services, Unreachable
from entities.services.site import Fleet
from entities.store.database import Database

T = TypeVar("T")


class _NoActors:
    def peek(self, name: str, interface: Callable[..., T]) -> T:
        raise Unreachable(name)

    def nudge(self, name: str, **_: Any) -> None:
        pass


def services(home: Home, store: Database, secrets: Secrets) -> Services:
    return Services(home, store, secrets, cast(Fleet, _NoActors()), os.environ)


async def erase(site: Services, person: str, conversation: str | None, entity: str | None) -> None:
    """Erasures that a crash left open are finished too."""
    try:
        await jobs.accept(site, person, conversation, entity, OPERATOR)
    finally:
        for job in await site.store.read(
            lambda tx: tx.all("SELECT * FROM erasures WHERE retry_at IS NOT NULL")
        ):
            await jobs.erase(site, job, is_stopped=True)
