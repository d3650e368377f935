"""What the supervisor asks of Ray: to create actors, see them end, and keep a spare worker for the next."""

import asyncio
from contextlib import suppress
from typing import Any

import psutil
import ray
from ray.exceptions import RayError

from actors import shell
from actors.fleet import RayFleet
from actors.launch import Launch

BYTES_PER_PLACE = 200 * 2**20
"""An awake Entity takes about a third of this. The rest is for its tools, Ray and the machine."""
REPLENISH_AFTER_SECONDS = 0.25


@ray.remote(num_cpus=0)
def prestart() -> None:
    """Asking for a worker makes Ray start more, and a wake that finds one ready is ten times faster."""


class RayHost:
    def __init__(self, launch: Launch, fleet: RayFleet) -> None:
        self._launch, self._fleet = launch, fleet
        self._handles: dict[str, Any] = {}
        self._replenishing: asyncio.TimerHandle | None = None

    async def names(self) -> list[str]:
        self._replenish_soon()
        return [str(name) for name in await asyncio.to_thread(ray.util.list_named_actors)]

    async def start(self, name: str) -> None:
        self._handles[name] = await asyncio.to_thread(shell.create, name, self._launch)
        self._fleet.remember(name, self._handles[name])
        self._replenish_soon()

    async def outlive(self, name: str) -> bool:
        in_good_order = False
        with suppress(RayError):
            in_good_order = await self._handles[name].serve.remote()
        await self.kill(name)
        del self._handles[name]
        while await asyncio.to_thread(self._exists, name):
            await asyncio.sleep(0.01)
        return in_good_order

    async def kill(self, name: str) -> None:
        if handle := self._handles.get(name):
            await asyncio.to_thread(ray.kill, handle)

    async def places(self, per_node: int | None) -> int:
        return per_node or max(1, psutil.virtual_memory().total // BYTES_PER_PLACE)

    def _exists(self, name: str) -> bool:
        try:
            ray.get_actor(name, self._launch.namespace)
        except ValueError:
            return False
        return True

    def _replenish_soon(self) -> None:
        """Not at once: starting a worker would take the processor from the Entity that is waking."""
        if self._replenishing:
            self._replenishing.cancel()
        if self._launch.spare_workers:
            loop = asyncio.get_running_loop()
            self._replenishing = loop.call_later(
                REPLENISH_AFTER_SECONDS, lambda: [prestart.remote() for _ in "12"]
            )
