"""Calls between actors: over Ray, or on a local socket where there is one."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import ray
from ray.exceptions import RayError, RayTaskError

from actors import local_socket
from actors.local_socket import SocketClient
from entities.base.errors import StoreUnavailable
from entities.base.tasks import Tasks
from entities.services.site import SUPERVISOR, Absent, Unreachable
from entities.store import actors
from entities.store.database import Database

T = TypeVar("T")

MAX_MOVES = 20
AFTER_A_MOVE_SECONDS = 0.05
"""For the supervisor to hear of it."""
MAX_REMEMBERED = 100_000


def socket_to(actor_id: str) -> Path:
    """Its name is no longer than those of Ray's own sockets, so it fits wherever they do."""
    node: Any = ray._private.worker.global_worker.node
    return Path(node.raylet_socket_name).with_name(actor_id[:12])


class RayFleet:
    def __init__(self, namespace: str, store: Database | None = None) -> None:
        """Without a store it finds no Entity that is in a host."""
        self._namespace, self._store = namespace, store
        self._hosts: dict[str, str] = {}
        """Where each of these Entities was last found."""
        self._handles: dict[str, Any] = {}
        self._sockets: dict[str, SocketClient] = {}
        self._tasks = Tasks()

    def actor(self, name: str, interface: Callable[..., T]) -> T:
        return cast(T, _Proxy(partial(self._call, name, True)))

    def peek(self, name: str, interface: Callable[..., T]) -> T:
        return cast(T, _Proxy(partial(self._call, name, False)))

    def nudge(self, name: str, *, asleep: bool = True) -> None:
        async def rouse() -> None:
            with suppress(Unreachable):
                await self._send(SUPERVISOR, "rouse", name)

        async def nudge() -> None:
            try:
                await self._call(name, False, "nudge")
            except Unreachable:
                if not asleep:
                    await rouse()

        if asleep:
            self._keep(rouse())
        if name in self._handles or name in self._hosts or not asleep:
            self._keep(nudge())

    async def until_live(self, name: str, timeout: float) -> bool:
        return await self._note(name, await self._send(SUPERVISOR, "until_live", name, timeout))

    async def restart_supervisor(self) -> None:
        """From its own node. `ray.kill(no_restart=False)` only asks the process to exit, which a frozen one can't."""
        with suppress(Unreachable, ProcessLookupError):
            handle = await self.find(SUPERVISOR)
            found = await asyncio.to_thread(ray._private.state.actors, handle._actor_id.hex())
            if (
                found["State"] == "ALIVE"
                and found["Address"]["NodeID"] == ray.get_runtime_context().get_node_id()
            ):
                os.kill(found["Pid"], signal.SIGKILL)

    def remember(self, name: str, handle: Any) -> None:
        """Keep the handle for as long as its actor lives. Looking one up is slow, and a dead one fails a call."""

        async def forget_at_its_end() -> None:
            with suppress(RayError):
                await handle.serve.remote()
            self._forget(name, handle)

        self._handles[name] = handle
        self._keep(forget_at_its_end())

    async def find(self, name: str) -> Any:
        if name not in self._handles:
            try:
                handle = await asyncio.to_thread(ray.get_actor, name, self._namespace)
            except (ValueError, RayError):
                raise Unreachable(f"{name} is not running") from None
            if name not in self._handles:
                self.remember(name, handle)
        return self._handles[name]

    async def _call(self, name: str, start: bool, method: str, /, *args: Any, **kwargs: Any) -> Any:
        for _ in range(MAX_MOVES):
            if name not in self._handles and name not in self._hosts:
                await self._locate(name, start)
            if (host := self._hosts.get(name)) is None:
                return await self._send(name, method, *args, **kwargs)
            try:
                return await self._send(host, "relay", name, method, args, kwargs)
            except Unreachable as error:
                self._hosts.pop(name, None)
                if not isinstance(error, Absent) and not start:
                    raise
            await asyncio.sleep(AFTER_A_MOVE_SECONDS * start)
        raise Unreachable(f"{name} keeps moving")

    async def _locate(self, name: str, start: bool) -> None:
        if start:
            if not await self._note(name, await self._send(SUPERVISOR, "ensure", name)):
                raise Unreachable(f"{name} could not be started in time")
        elif self._store and name.startswith("entity/"):
            with suppress(StoreUnavailable):
                row = await self._store.read_little(actors.find, name)
                if not await self._note(name, row and row["awake"] and (row["host"] or name)):
                    raise Unreachable(f"{name} is asleep")

    async def _note(self, name: str, place: Any) -> bool:
        """`place` is the name of the actor that takes its calls, if it has one."""
        self._hosts.pop(name, None)
        if place == name:
            await self.find(name)
        elif place:
            if len(self._hosts) >= MAX_REMEMBERED:
                self._hosts.clear()
            self._hosts[name] = place
        return bool(place)

    async def _send(self, name: str, method: str, /, *args: Any, **kwargs: Any) -> Any:
        handle = await self.find(name)
        if method in local_socket.METHODS and (
            direct := self._sockets.get(name) or await self._dial(name, handle)
        ):
            try:
                return await direct.call(method, *args, **kwargs)
            except ConnectionError:
                self._forget(name, handle)
                raise Unreachable(f"{name} is gone") from None
        reference = getattr(handle, method).remote(*args, **kwargs)
        try:
            return await reference
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            self._forget(name, handle)
            raise Unreachable(f"{name} is gone ({type(error).__name__})") from None
        except asyncio.CancelledError:
            ray.cancel(reference, recursive=False)
            raise

    def _forget(self, name: str, handle: Any) -> None:
        if self._handles.get(name) is handle:
            del self._handles[name]
            if direct := self._sockets.pop(name, None):
                direct.transport.close()

    async def _dial(self, name: str, handle: Any) -> SocketClient | None:
        direct = await SocketClient.open(socket_to(handle._actor_id.hex()))
        if direct and (self._handles.get(name) is not handle or name in self._sockets):
            direct.transport.close()  # the actor ended meanwhile, or another call was first
        elif direct:
            self._sockets[name] = direct
        return self._sockets.get(name)

    def _keep(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.start(work, Context())  # it is no resident's, whichever gave rise to it


class _Proxy:
    def __init__(self, call: Callable[..., Awaitable[Any]]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        return partial(self._call, method)
