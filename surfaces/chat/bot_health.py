"""Records how a bot is doing. Whatever it says of an error has the token taken out."""

import logging

from entities.capabilities.chats import health
from entities.gates.redaction import Redactor
from entities.services.writer import FencedWriter

log = logging.getLogger(__name__)

RECORD_EVERY_SECONDS = 15.0


def one_line(text: str, limit: int) -> str:
    """Text that both stores take, and that stays on its line."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:limit]


class BotHealth:
    def __init__(self, writer: FencedWriter, redactor: Redactor) -> None:
        self._writer, self._redactor = writer, redactor
        self._problem: str | None = None
        self._heard_at = 0.0

    def say(self, error: object) -> str:
        return one_line(self._redactor(str(error) or type(error).__name__), 500)

    async def begin(self) -> None:
        await self._report(heard_at=None, problem=None)

    async def beat(self, username: str) -> None:
        now = self._writer.site.clock()
        if self._problem or now - self._heard_at >= RECORD_EVERY_SECONDS:
            self._problem, self._heard_at = None, now
            await self._report(username=one_line(username, 100), heard_at=now, problem=None)

    async def ail(self, problem: str) -> None:
        if (problem := self.say(problem)) != self._problem:
            log.warning("%s is unhealthy: %s", self._writer.actor, problem)
        self._problem = problem
        await self._report(problem=problem)

    async def give_up(self, reason: str) -> None:
        log.warning("%s: %s", self._writer.actor, reason)
        await self._report(undelivered=reason)

    async def _report(self, **columns: str | float | None) -> None:
        """The write is fenced, so this is also how a bot with nothing to send learns that it is stale."""
        await self._writer.write(lambda fenced: health.report(fenced.tx, fenced.actor, **columns))
