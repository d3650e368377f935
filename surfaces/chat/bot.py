"""The actor `surface/<platform>/<variable>`: one bot, which listens whether or not its Entities are awake."""

import asyncio
import logging
from abc import ABC, abstractmethod

from entities.base.errors import ConfigError
from entities.base.extras import needs_extra
from entities.capabilities.chats import outbox, presences
from entities.capabilities.chats.address import platform_of
from entities.gates.redaction import Redactor
from entities.services.site import Services
from entities.services.writer import FencedWriter
from entities.store.actors import Stale
from surfaces.chat import updates
from surfaces.chat.bot_health import BotHealth
from surfaces.chat.commands import COMMANDS
from surfaces.chat.link import Link, LinkSettings, Rejected, TemporaryError
from surfaces.chat.sender import OutboxSender

log = logging.getLogger(__name__)

RECHECK_SECONDS = 2.0
TIDY_EVERY_SECONDS = 3600.0
REOPEN_WAITS_SECONDS = (1, 2, 5, 15, 30, 120)
"""The last keeps a bot well within the 1,000 sessions a day after which Discord resets its token."""


class Bot(ABC):
    def __init__(self, name: str, site: Services) -> None:
        self._name, self._site = name, site
        self.redactor = Redactor()
        self._writer = FencedWriter(site, name)
        self._health_of_bot = BotHealth(self._writer, self.redactor)
        self._stirred = asyncio.Event()

    @abstractmethod
    def _link(self, token: str, terms: LinkSettings) -> Link:
        """Raises `ImportError` without the platform's extra."""

    async def nudge(self) -> None:
        """Look at the outbox."""
        self._stirred.set()

    async def serve(self) -> None:
        """Return when the token or the terms change. The supervisor then starts a successor, if one is wanted."""
        await self._writer.open()
        if (wanted := await self._wanted()) is None:
            return
        try:
            await self._health_of_bot.begin()
            async with asyncio.TaskGroup() as tasks:
                work = [tasks.create_task(self._stay_connected(wanted)), tasks.create_task(self._tidy())]
                while await self._wanted() == wanted:
                    await asyncio.sleep(RECHECK_SECONDS)
                for task in work:
                    task.cancel()
        except* Stale:
            log.warning("%s is stale in epoch %d, and leaves", self._name, self._writer.epoch)

    async def _wanted(self) -> tuple[str, LinkSettings] | str | None:
        """The token and the terms as they are now, or why there are none. None once the bot is undeclared."""
        if (terms := await self._writer.read(lambda tx: presences.terms(tx, self._name))) is None:
            return None
        try:
            token = self._secret(self._name.rpartition("/")[2])
            base_url = self._site.secrets.expand(terms.base_url).rstrip("/")
            app_token = self._secret(terms.app_variable) if terms.app_variable else ""
            return token, LinkSettings(base_url, terms.hears_all, app_token)
        except ConfigError as error:
            return str(error)

    def _secret(self, variable: str) -> str:
        self.redactor.add(secret := self._site.secrets.require(variable).strip())
        return secret

    async def _stay_connected(self, wanted: tuple[str, LinkSettings] | str) -> None:
        if isinstance(wanted, str):
            return await self._health_of_bot.ail(wanted)
        failures = 0
        while await self._wanted() == wanted:
            began = self._site.clock()
            try:
                await self._run(self._link(*wanted))
            except* ImportError:
                await self._health_of_bot.ail(needs_extra(platform_of(self._name), "It"))
            except* Exception as errors:
                await self._health_of_bot.ail(_first(errors))
            failures = 0 if self._site.clock() - began > REOPEN_WAITS_SECONDS[-1] else failures + 1
            await asyncio.sleep(REOPEN_WAITS_SECONDS[min(failures, len(REOPEN_WAITS_SECONDS) - 1)])

    async def _run(self, link: Link) -> None:
        try:
            await link.open({name: command.summary for name, command in COMMANDS.items()})
            sender = OutboxSender(self._writer, link, self._health_of_bot, self._stirred)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(sender.run())
                await link.listen(
                    updates.UpdateHandler(self._writer, self._health_of_bot, sender.expect),
                    self._health_of_bot,
                )
        finally:
            await link.close()

    async def _tidy(self) -> None:
        while True:
            await self._writer.write(updates.forget_the_old)
            if lost := await self._writer.write(
                lambda fenced: outbox.expire(fenced.tx, fenced.actor, fenced.now)
            ):
                await self._health_of_bot.give_up(
                    f"{lost} posts could not be sent for a week, and were given up."
                )
            await asyncio.sleep(TIDY_EVERY_SECONDS)


def _first(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _first(error.exceptions[0])
    return str(error) if isinstance(error, TemporaryError | Rejected) else f"{type(error).__name__}: {error}"
