"""The actor `surface/<platform>/<variable>`: one bot, which listens whether or not its Entities are awake."""

import asyncio
import logging
from abc import ABC, abstractmethod

from entities.chats import presences
from entities.chats.address import platform_of
from entities.errors import ConfigError
from entities.extras import needs_extra
from entities.gates.redaction import Redactor
from entities.journal import Journal
from entities.site import Site
from entities.store import outbox
from entities.store.actors import Stale
from surfaces.chat import desk
from surfaces.chat.commands import COMMANDS
from surfaces.chat.courier import Courier
from surfaces.chat.link import Link, Rejected, Terms, Trouble
from surfaces.chat.vitals import Vitals

log = logging.getLogger(__name__)

RECHECK_SECONDS = 2.0
TIDY_EVERY_SECONDS = 3600.0
REOPEN_WAITS_SECONDS = (1, 2, 5, 15, 30, 120)
"""The last keeps a bot well within the 1,000 sessions a day after which Discord resets its token."""


class Bot(ABC):
    def __init__(self, name: str, site: Site) -> None:
        self._name, self._site = name, site
        self.redactor = Redactor()
        self._journal = Journal(site, name)
        self._vitals = Vitals(self._journal, self.redactor)
        self._stirred = asyncio.Event()

    @abstractmethod
    def _link(self, token: str, terms: Terms) -> Link:
        """Raises `ImportError` without the platform's extra."""

    async def nudge(self) -> None:
        """Look at the outbox."""
        self._stirred.set()

    async def serve(self) -> None:
        """Return when the token or the terms change. The supervisor then starts a successor, if one is wanted."""
        await self._journal.open()
        if (wanted := await self._wanted()) is None:
            return
        try:
            await self._vitals.begin()
            async with asyncio.TaskGroup() as tasks:
                work = [tasks.create_task(self._stay_connected(wanted)), tasks.create_task(self._tidy())]
                while await self._wanted() == wanted:
                    await asyncio.sleep(RECHECK_SECONDS)
                for task in work:
                    task.cancel()
        except* Stale:
            log.warning("%s is stale in epoch %d, and leaves", self._name, self._journal.epoch)

    async def _wanted(self) -> tuple[str, Terms] | str | None:
        """The token and the terms as they are now, or why there are none. None once the bot is undeclared."""
        if (settings := await self._journal.read(lambda tx: presences.settings(tx, self._name))) is None:
            return None
        base_url, hears_all = settings
        try:
            self.redactor.add(token := self._site.secrets.require(self._name.rpartition("/")[2]).strip())
            return token, Terms(self._site.secrets.expand(base_url).rstrip("/"), hears_all)
        except ConfigError as error:
            return str(error)

    async def _stay_connected(self, wanted: tuple[str, Terms] | str) -> None:
        if isinstance(wanted, str):
            return await self._vitals.ail(wanted)
        failures = 0
        while await self._wanted() == wanted:
            began = self._site.clock()
            try:
                await self._run(self._link(*wanted))
            except* ImportError:
                await self._vitals.ail(needs_extra(platform_of(self._name), "It"))
            except* Exception as errors:
                await self._vitals.ail(_first(errors))
            failures = 0 if self._site.clock() - began > REOPEN_WAITS_SECONDS[-1] else failures + 1
            await asyncio.sleep(REOPEN_WAITS_SECONDS[min(failures, len(REOPEN_WAITS_SECONDS) - 1)])

    async def _run(self, link: Link) -> None:
        try:
            await link.open({name: command.summary for name, command in COMMANDS.items()})
            courier = Courier(self._journal, link, self._vitals, self._stirred)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(courier.run())
                await link.listen(desk.Desk(self._journal, self._vitals, courier.expect), self._vitals)
        finally:
            await link.close()

    async def _tidy(self) -> None:
        while True:
            await self._journal.write(desk.forget_the_old)
            if lost := await self._journal.write(lambda page: outbox.expire(page.tx, page.actor, page.now)):
                await self._vitals.give_up(f"{lost} posts could not be sent for a week, and were given up.")
            await asyncio.sleep(TIDY_EVERY_SECONDS)


def _first(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _first(error.exceptions[0])
    return str(error) if isinstance(error, Trouble | Rejected) else f"{type(error).__name__}: {error}"
