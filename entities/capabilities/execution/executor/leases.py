"""The executor's processes. Each lives only while its actor keeps waiting on it."""

import asyncio
from contextlib import suppress

from entities.capabilities.execution.child import Child
from entities.capabilities.execution.interface import Outcome
from entities.capabilities.execution.wire import POLL_SECONDS, Request
from entities.interface import ToolError

LEASE_SECONDS = 15.0
"""How long a process outlives its actor's last `wait`."""

MAX_PROCESSES = 256
"""For each Entity."""

_FORGET_SECONDS = 120.0


class Lease:
    def __init__(self, holder: Request, child: Child) -> None:
        self.holder = holder.model_copy(update={"payload": {}})
        self.child = child
        self._waiters = 0
        self._renewed = asyncio.get_running_loop().time()
        self._offset = 0
        self._unconfirmed = b""
        self._receiving = asyncio.Lock()

    @property
    def idle_seconds(self) -> float:
        return 0 if self._waiters else asyncio.get_running_loop().time() - self._renewed

    async def wait(self, seconds: float) -> Outcome:
        self._waiters += 1
        try:
            return await self.child.wait(min(seconds, POLL_SECONDS))
        finally:
            self._waiters -= 1
            self._renewed = asyncio.get_running_loop().time()

    async def receive(self, offset: int) -> bytes | None:
        """Bytes are kept until a later offset shows that they arrived. None means nothing yet."""
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS), self._receiving:
                if offset > self._offset:
                    self._offset, self._unconfirmed = offset, b""
                self._unconfirmed = self._unconfirmed or await self.child.receive()
                return self._unconfirmed
        return None


class Leases:
    def __init__(self) -> None:
        self._held: dict[tuple[str, str], Lease] = {}

    def check_room(self, entity: str) -> None:
        if (
            sum(key[0] == entity and lease.child.running for key, lease in self._held.items())
            >= MAX_PROCESSES
        ):
            raise ToolError(f"This Entity already runs {MAX_PROCESSES} processes on the executor.")

    def add(self, request: Request, child: Child) -> None:
        self._held[request.entity, request.id] = Lease(request, child)

    def find(self, request: Request, process: str) -> Lease:
        if lease := self._held.get((request.entity, process)):
            return lease
        raise ToolError("The executor no longer knows this process. A restart ends all that it runs.")

    async def evict_before(self, request: Request) -> None:
        """End what this actor started in earlier epochs."""
        await self._end(
            [
                lease
                for lease in self._held.values()
                if (lease.holder.fleet, lease.holder.actor) == (request.fleet, request.actor)
                and lease.holder.epoch < request.epoch
            ]
        )

    async def expire(self) -> None:
        """Run until cancelled, and then end every process."""
        try:
            while True:
                await asyncio.sleep(LEASE_SECONDS / 15)
                for key, lease in list(self._held.items()):
                    if lease.idle_seconds > LEASE_SECONDS:
                        lease.child.stop("abandoned")
                    if lease.idle_seconds > _FORGET_SECONDS:
                        del self._held[key]
        finally:
            await self._end(list(self._held.values()))

    async def _end(self, leases: list[Lease]) -> None:
        for lease in leases:
            lease.child.stop("abandoned")
        await asyncio.gather(*(lease.child.wait() for lease in leases))
