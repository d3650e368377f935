import asyncio
from contextlib import suppress

from entities.placement import BYTES_PER_PLACE, Node
from entities.site import Unreachable


class LocalFleet:
    """The `Fleet` protocol in one process: actors are plain objects, built by `kinds[prefix](name, site)`.

    If a supervisor is live it starts the actors, as on Ray. Otherwise a call starts its actor itself.
    """

    def __init__(self):
        self.site = None
        self.kinds = {}
        self.default_kind = None
        self.live = {}
        self.lives = {}
        self.failures = []
        self.nodes = [Node("head", "127.0.0.1", 100 * BYTES_PER_PLACE, head=True)]
        self.placed = {}
        """The id of the node that each actor was last put on."""
        self.asked_for = []
        self._nudges = set()

    def actor(self, name, interface=None):
        return _Proxy(self, name, start=True)

    def peek(self, name, interface=None):
        return _Proxy(self, name, start=False)

    def nudge(self, name, *, asleep=True):
        async def nudge():
            if name in self.live:
                await self.live[name].nudge()
            if asleep and "supervisor" in self.live:
                await self.live["supervisor"].nudge()

        task = asyncio.ensure_future(nudge())
        self._nudges.add(task)
        task.add_done_callback(self._nudges.discard)

    def start(self, name):
        if name not in self.live:
            self.live[name] = self.kinds.get(name.partition("/")[0], self.default_kind)(name, self.site)
            self.lives[name] = asyncio.ensure_future(self.live[name].serve())
            self.lives[name].add_done_callback(lambda life: self._ended(name, life))
        return self.live[name]

    async def kill(self, name):
        if life := self.lives.get(name):
            life.cancel()
            await asyncio.wait([life])

    async def close(self):
        await self.kill("supervisor")
        while self.lives:
            await self.kill(next(iter(self.lives)))
        if self.failures:
            raise self.failures.pop()

    def _ended(self, name, life):
        del self.live[name], self.lives[name]
        if not life.cancelled() and life.exception():
            self.failures.append(life.exception())


class LocalHost:
    """The supervisor's `Host` over a `LocalFleet`."""

    def __init__(self, fleet):
        self._fleet = fleet
        self.kill = fleet.kill

    async def nodes(self):
        return list(self._fleet.nodes)

    async def adopt(self):
        return {
            name: self._fleet.placed.get(name, "head") for name in self._fleet.live if name != "supervisor"
        }

    async def start(self, name, node, memory):
        self._fleet.placed[name] = node.id
        self._fleet.start(name)

    async def outlive(self, name):
        if life := self._fleet.lives.get(name):
            await asyncio.wait([life])
        return bool(life) and not life.cancelled() and not life.exception()

    async def ask_for(self, places, memory):
        self._fleet.asked_for = list(places)


class _Proxy:
    def __init__(self, fleet, name, *, start):
        self._fleet, self._name, self._start = fleet, name, start

    def __getattr__(self, method):
        async def call(*args, **kwargs):
            fleet, name = self._fleet, self._name
            if self._start and name not in fleet.live:
                if "supervisor" in fleet.live:
                    await fleet.live["supervisor"].ensure(name)
                else:
                    fleet.start(name)
            if name not in fleet.live:
                raise Unreachable(name)
            life, work = (
                fleet.lives[name],
                asyncio.ensure_future(getattr(fleet.live[name], method)(*args, **kwargs)),
            )
            try:
                await asyncio.wait([work, life], return_when=asyncio.FIRST_COMPLETED)
                if work.done():
                    return work.result()
                raise Unreachable(name)
            finally:
                if work.cancel():
                    with suppress(Exception):
                        await asyncio.wait([work])

        return call
