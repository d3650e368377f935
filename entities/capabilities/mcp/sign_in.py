"""The bridge's half of an OAuth sign-in. What is secret travels to the connection's actor sealed."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from entities.base.errors import Unauthorized
from entities.base.origin import OPERATOR
from entities.capabilities.mcp.connection import Connection
from entities.capabilities.mcp.oauth_rows import IN_TRANSIT, claim_state, has_state
from entities.capabilities.mcp.reach import ask
from entities.interface import Services, ToolError, UserError
from entities.services.vault import Vault

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SignIn:
    site: Services
    author: str = OPERATOR
    """Who starts or undoes it, for the audit trail."""

    async def start(
        self, connection: str, public_url: str, client_id: str | None = None, client_secret: str | None = None
    ) -> str:
        """Returns the address for the person's browser, which ends up at the callback under `public_url`."""
        client = await self._seal([client_id, client_secret])
        return await self._ask(
            connection, lambda actor: actor.start_sign_in(public_url.rstrip("/"), client, self.author)
        )

    async def finish(self, state: str, callback_url: str) -> str:
        """Returns the connection's name. The state is all that authenticates the caller."""
        store, now = self.site.store, self.site.clock()
        # Anyone can ask, so a guess costs only a read.
        claimed = None
        if await store.read(has_state, state, now):
            claimed = await store.write(claim_state, await asyncio.to_thread(Vault.of, self.site), state, now)
        if claimed is None:
            raise Unauthorized("This sign-in is unknown, used or expired. Start it again.")
        (connection, author), sealed = claimed, await self._seal(callback_url)
        await self._ask(connection, lambda actor: actor.finish_sign_in(sealed, author))
        return connection

    async def undo(self, connection: str) -> None:
        await self._ask(connection, lambda actor: actor.sign_out(self.author))

    async def _seal(self, value: object) -> str:
        return (await asyncio.to_thread(Vault.of, self.site)).seal(value, IN_TRANSIT)

    async def _ask(self, connection: str, request: Callable[[Connection], Awaitable[T]]) -> T:
        try:
            return await ask(self.site.fleet, connection, request)
        except ToolError as error:
            raise UserError(str(error)) from None
