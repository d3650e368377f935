"""The actor that holds the connection to one MCP server, for every Entity that was granted it."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from entities.base.tasks import Tasks
from entities.capabilities.mcp import listings
from entities.capabilities.mcp.endpoint import resolve
from entities.capabilities.mcp.listings import ListedTool
from entities.capabilities.mcp.oauth_rows import IN_TRANSIT
from entities.capabilities.mcp.questions import Asker, Questions
from entities.capabilities.mcp.registration import SUSPENDED, Registration, is_suspended, of_connection
from entities.capabilities.mcp.results import Outcome
from entities.interface import Refused, Services, StoreUnavailable, ToolError, Tx, Unreachable, UserError
from entities.services.vault import Vault
from entities.store.declarations import load_settings

if TYPE_CHECKING:
    from entities.capabilities.mcp.session import ServerSession

log = logging.getLogger(__name__)

IDLE_SECONDS = 600.0
CHECK_SECONDS = 5.0
MAX_CALLS = 500


class _Removed(ToolError):
    pass


class Connection:
    """`mcp/<server>`, or `mcp/<id>/<server>` for an Entity's own.

    It reads its settings before each use, and its secrets stay in this process. A server's failure is a `ToolError`.
    """

    def __init__(self, name: str, site: Services) -> None:
        self._name, self._site = name, site.patient()
        self._line: ServerSession | None = None
        self._closing = Tasks()
        self._questions = Questions(site.clock)
        self._nudged = asyncio.Event()
        self._reading = asyncio.Lock()
        self._users = 0
        self._used_at = site.clock()
        self._left = False

    async def serve(self) -> None:
        try:
            while not await self._is_done():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._nudged.wait(), CHECK_SECONDS)
                self._nudged.clear()
        finally:
            self._left = True
            await self._questions.close()
            if self._line is not None:
                self._line.close()
            self._drop_line()
            await asyncio.gather(*self._closing)

    async def nudge(self) -> None:
        """Look at the settings now."""
        self._nudged.set()

    async def connect(self) -> None:
        """Returns once a call could be made. Safe to repeat."""
        with self._in_use():
            await (await self._current()).opened()

    async def refresh(self) -> list[ListedTool]:
        """Ask the server for its tools, and store them or the failure."""
        with self._in_use():
            return await (await self._current()).refresh()

    async def call(
        self,
        tool: str,
        arguments: dict[str, Any],
        traceparent: str | None = None,
        caller: Mapping[str, str] | None = None,
        asker: Asker | None = None,
    ) -> Outcome:
        """Cancelling this tells the server to stop. If it returns with a question, the call goes on."""
        if max(self._users, self._questions.calls_under_way) >= MAX_CALLS:
            raise ToolError(f"It is busy with {MAX_CALLS} calls, and this one was not made.")
        meta = {"populace/caller": caller} if caller else None
        with self._in_use(), self._site.instrumentation.relaying(self._name, tool, traceparent):
            line = await self._current()
            return await self._questions.run(asker, lambda call: line.call(call, tool, arguments, meta))

    async def answer(self, asker: Asker, question: str, action: str, values: dict[str, Any]) -> Outcome:
        """Returns as the call that asked would have."""
        with self._in_use():
            await self._current()
            return await self._questions.answer(asker, question, action, values)

    async def start_sign_in(self, public_url: str, sealed_client: str, author: str) -> str:
        with self._in_use():
            client_id, client_secret = self._vault.open(sealed_client, IN_TRANSIT)
            return await (await self._current()).oauth().start(public_url, client_id, client_secret, author)

    async def finish_sign_in(self, sealed_callback_url: str, author: str) -> None:
        with self._in_use():
            line = await self._current()
            await line.oauth().finish(self._vault.open(sealed_callback_url, IN_TRANSIT), author)
            line.hang_up()
            with suppress(ToolError):  # it is stored, and Test shows it
                await line.refresh()

    async def sign_out(self, author: str) -> None:
        with self._in_use():
            line = await self._current()
            await line.oauth().sign_out(author)
            line.hang_up()
            with suppress(ToolError):
                await line.refresh()

    @cached_property
    def _vault(self) -> Vault:
        return Vault.of(self._site)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self._left:
            raise Unreachable(self._name)
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._used_at = self._site.clock()

    async def _is_done(self) -> bool:
        self._questions.expire()
        if self._questions.calls_under_way:
            self._used_at = self._site.clock()
        try:
            await self._current()
        except _Removed:
            return not self._users
        except ToolError:
            pass  # whoever next uses it is told
        except StoreUnavailable:
            log.warning("%s could not read its settings, and keeps those it has", self._name)
        return not self._users and self._site.clock() - self._used_at >= IDLE_SECONDS

    async def _current(self) -> "ServerSession":
        """The line for the settings as they are now. Making one connects to nothing."""
        async with self._reading:
            registration, suspended, allow_mcp = await self._site.store.read(
                _settings, self._name, self._site.clock()
            )
            if registration is None:
                self._drop_line()
                raise _Removed("It is no longer registered.")
            if suspended:
                self._drop_line()
                raise _Removed(SUSPENDED)
            if self._line is None:  # the SDK takes a second to load
                await asyncio.to_thread(import_module, "entities.capabilities.mcp.session")
            from entities.capabilities.mcp.session import ServerSession

            try:
                endpoint = resolve(registration, allow_mcp, self._site, self._vault)
                if self._line is None or not self._line.serves(registration, endpoint):
                    self._drop_line()
                    self._line = ServerSession(
                        self._site, self._vault, registration, endpoint, self._questions
                    )
            except (UserError, Refused) as error:
                self._drop_line()
                if self._users:
                    await self._site.store.write(listings.record_failure, registration, str(error), 0)
                raise ToolError(str(error)) from None
            return self._line

    def _drop_line(self) -> None:
        if self._line is not None:
            self._closing.start(self._line.finish())
            self._line = None


def _settings(tx: Tx, connection: str, now: float) -> tuple[Registration | None, bool, list[str]]:
    found = of_connection(tx, connection)
    return found, found is not None and is_suspended(tx, found, now), load_settings(tx).network.allow_mcp
