"""The bridge's watch on the supervisor, which nothing else would replace if it froze."""

import asyncio
import logging

from entities.runtime.supervisor import Supervisor
from entities.services.site import SUPERVISOR, Fleet, Unreachable

log = logging.getLogger(__name__)

ASK_SECONDS = 2.0
DOWN_AFTER, FROZEN_AFTER = 2, 8
"""Calls in a row with no answer. They are counted, not timed, since this process may be the one that stood still."""


class SupervisorWatch:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._unanswered = fleet, 0

    @property
    def is_down(self) -> bool:
        return self._unanswered >= DOWN_AFTER

    async def run(self, *, may_restart: bool) -> None:
        silent = 0
        while True:
            try:
                async with asyncio.timeout(ASK_SECONDS):
                    await self._fleet.peek(SUPERVISOR, Supervisor).answer()
                self._unanswered = silent = 0
            except (Unreachable, TimeoutError) as error:
                self._unanswered += 1
                silent = silent + 1 if isinstance(error, TimeoutError) else 0
            if may_restart and silent >= FROZEN_AFTER:
                log.error("the supervisor does not answer, and is restarted")
                await self._fleet.restart_supervisor()
                silent = -FROZEN_AFTER
            await asyncio.sleep(ASK_SECONDS)
