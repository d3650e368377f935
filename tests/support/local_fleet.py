import asyncio
from contextlib import suppress

from entities.site import Unreachable


class LocalFleet:
    """The `Fleet` protocol in one process: actors are plain objects, built by `kinds[prefix](name, site)`."""

    def __init__(self):
        self.site = None
        self.kinds = {}
        self.live = {}
        self.failures = []
        self._tasks = {}

    def actor(self, name, interface=None):
        return _Proxy(lambda: self.start(name))

    def peek(self, name, interface=None):
        return _Proxy(lambda: self._find(name))

    def nudge(self, name, *, asleep=True):
        if name.partition("/")[0] in self.kinds:
            task = asyncio.ensure_future(self.start(name).nudge())
            self._tasks[task] = task
            task.add_done_callback(self._tasks.pop)

    def start(self, name):
        if name not in self.live:
            self.live[name] = self.kinds[name.partition("/")[0]](name, self.site)
            self._tasks[name] = asyncio.ensure_future(self._serve(name))
        return self.live[name]

    async def kill(self, name):
        if task := self._tasks.get(name):
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
            self.live.pop(name, None)
            self._tasks.pop(name, None)

    async def close(self):
        self.kinds = {}
        for name in list(self._tasks):
            await self.kill(name)
        if self.failures:
            raise self.failures[0]

    def _find(self, name):
        if name not in self.live:
            raise Unreachable(name)
        return self.live[name]

    async def _serve(self, name):
        try:
            await self.live[name].serve()
        except Exception as error:
            self.failures.append(error)
        finally:
            del self.live[name], self._tasks[name]


class _Proxy:
    def __init__(self, find):
        self._find = find

    def __getattr__(self, method):
        async def call(*args, **kwargs):
            return await getattr(self._find(), method)(*args, **kwargs)

        return call
