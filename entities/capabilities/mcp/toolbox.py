"""An awake Entity's view of its servers: what each offers, and which can't be reached."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from entities.base.tasks import Tasks
from entities.capabilities.mcp import listings
from entities.capabilities.mcp.endpoint import allowed, expander
from entities.capabilities.mcp.listings import ListedTool
from entities.capabilities.mcp.reach import ask
from entities.capabilities.mcp.registration import SUSPENDED, Registration, is_suspended, own, shared
from entities.gates.addresses import Guard
from entities.interface import Declaration, Services, ToolError, Tx, UserError

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 10.0
"""How long a turn waits for a server that has never been tried."""
RETRY_WAIT_SECONDS = 2.0
KNOCK_SECONDS = 1.5
MAX_KNOCK_PAUSE_SECONDS = 60.0

_SUSPENDED = listings.Status(error=SUSPENDED, retry_at=float("inf"))


@dataclass(frozen=True, slots=True)
class StoredServer:
    """One server, as the store has it."""

    registration: Registration
    status: listings.Status
    tools: Sequence[ListedTool]


@dataclass(slots=True)
class _Watch:
    """What was last done to learn whether one server is there."""

    fingerprint: str
    asking: asyncio.Task[str | None] | None = None
    wait_until: float = 0
    knocking: asyncio.Task[str | None] | None = None
    knock_again_at: float = 0
    knock_failure: str | None = None


class Toolbox:
    busy = False

    def __init__(self, site: Services) -> None:
        self._site = site
        self._stored_servers: dict[str, StoredServer] = {}
        self._watches: dict[str, _Watch] = {}
        self._asking = Tasks()

    async def close(self) -> None:
        for task in self._asking:
            task.cancel()

    async def survey(
        self, entity: Declaration, names: Sequence[str]
    ) -> tuple[list[StoredServer], dict[str, str]]:
        """These servers, and why each that can't be reached can't. Most turns cost one read of the store."""
        stored_servers = await self._site.store.read(self._read, entity, names)
        problems = await asyncio.gather(*(self._check(stored, entity) for stored in stored_servers))
        found = {
            stored.registration.name: problem
            for stored, problem in zip(stored_servers, problems, strict=True)
        }
        if not all(_is_listed(stored) for stored in stored_servers):
            stored_servers = await self._site.store.read(self._read, entity, names)
        return stored_servers, {name: problem for name, problem in found.items() if problem}

    def _read(self, tx: Tx, entity: Declaration, names: Sequence[str]) -> list[StoredServer]:
        stored_servers = {}
        for name in names:
            if registration := own(entity, name) or shared(tx, name):
                if is_suspended(tx, registration, self._site.clock()):
                    stored_servers[name] = StoredServer(registration, _SUSPENDED, ())
                    continue
                status, before = listings.status(tx, registration), self._stored_servers.get(name)
                is_same = before is not None and before.status.digest == status.digest
                tools = before.tools if before and is_same else listings.tools(tx, registration)
                stored_servers[name] = StoredServer(registration, status, tools)
        self._stored_servers = stored_servers
        return list(stored_servers.values())

    async def _check(self, stored: StoredServer, entity: Declaration) -> str | None:
        registration, status = stored.registration, stored.status
        watch = self._watches.get(registration.name)
        if watch is None or watch.fingerprint != registration.fingerprint:
            watch = self._watches[registration.name] = _Watch(registration.fingerprint)
        if _is_listed(stored):
            return (
                None if registration.server.transport == "stdio" else await self._knock(watch, stored, entity)
            )
        if self._site.clock() < status.retry_at:
            return status.error
        # One attempt holds turns up only once, however long it goes on.
        if watch.asking is None or watch.asking.done():
            watch.asking = self._asking.start(self._refresh(registration))
            watch.wait_until = time.monotonic() + (RETRY_WAIT_SECONDS if status.error else FIRST_WAIT_SECONDS)
        asking = watch.asking
        await asyncio.wait([asking], timeout=max(0, watch.wait_until - time.monotonic()))
        return asking.result() if asking.done() else status.error or "It has not answered yet."

    async def _refresh(self, registration: Registration) -> str | None:
        try:
            await ask(self._site.fleet, registration.connection, lambda actor: actor.refresh())
        except ToolError as error:
            return str(error)
        except Exception:  # no fault of one server may fail a turn
            log.exception("%s could not be listed", registration.connection)
            return "Its actor failed."
        return None

    async def _knock(self, watch: _Watch, stored: StoredServer, entity: Declaration) -> str | None:
        """See whether a remote server still takes connections, without waking its actor.

        A yes is kept for 50 times as long as it took, so knocking never costs more than a few percent.
        After a no, each turn knocks again and waits only a moment: the cause may have been a busy machine.
        """

        async def knock() -> str | None:
            started = time.monotonic()
            if await _takes_connections(stored.registration, entity, self._site):
                ended = time.monotonic()
                watch.knock_again_at = ended + min(50 * (ended - started), MAX_KNOCK_PAUSE_SECONDS)
                watch.knock_failure = None
            else:
                watch.knock_failure = "It could not be connected to."
            return watch.knock_failure

        if time.monotonic() >= watch.knock_again_at:
            if watch.knocking is None or watch.knocking.done():
                watch.knocking = self._asking.start(knock())
            patience = KNOCK_SECONDS / 30 if watch.knock_failure else None
            await asyncio.wait([watch.knocking], timeout=patience)
        return watch.knock_failure


def _is_listed(stored: StoredServer) -> bool:
    return stored.status.digest is not None and stored.status.error is None


async def _takes_connections(registration: Registration, entity: Declaration, site: Services) -> bool:
    with suppress(OSError, ValueError, UserError, ToolError):
        async with asyncio.timeout(KNOCK_SECONDS):
            url = urlsplit(expander(registration, site.secrets)(registration.server.url or ""))
            port = url.port or (443 if url.scheme == "https" else 80)
            guard = Guard(allowed(registration, entity.network.allow_mcp))
            addresses = await guard.resolve(url.hostname or "", port)
            knocks = [asyncio.create_task(_accepts(address, port)) for address in addresses[:4]]
            try:
                for knock in asyncio.as_completed(knocks):
                    if await knock:
                        return True
            finally:
                for task in knocks:
                    task.cancel()
    return False


async def _accepts(address: str, port: int) -> bool:
    try:
        transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, address, port)
    except OSError:
        return False
    transport.close()
    return True
