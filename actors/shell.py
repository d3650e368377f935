"""The Ray shell around each kind of actor. It forwards calls by name, so that the dashboard shows them."""

import asyncio
import gc
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from inspect import getmembers, iscoroutinefunction
from typing import Any, cast

import ray

from actors import local_socket, release
from actors.fleet import RayFleet, socket_to
from actors.kinds import actor_class
from actors.launch import Launch
from actors.telemetry import Telemetry
from actors.telemetry.counter import Counts
from entities.base import manifests
from entities.base.limits import allow_many_sockets
from entities.runtime.live_actors import has_turns
from entities.runtime.metering import CURRENT
from entities.runtime.placement import BRIDGES, HOSTS
from entities.services.site import SUPERVISOR

log = logging.getLogger(__name__)

MAX_CONCURRENT_CALLS = 100_000
"""Most calls only wait, for an event or for another actor."""
EXIT_AFTER_SECONDS = 1.0
_OUR_LOGGERS = ("actors", "surfaces", "entities")


class Shell:
    def __init__(self, name: str, launch: Launch) -> None:
        self._name, self._launch = name, launch
        self._id = ray.get_runtime_context().get_actor_id() or ""
        self._life: asyncio.Future[bool] | None = None
        self._inner: Any = None
        self._begin()  # Ray builds an async actor on its event loop, also when it restarts one

    def __repr__(self) -> str:
        return self._name

    async def serve(self) -> bool:
        """Return at the end of the actor's life: True if it left in good order."""
        assert self._life
        return await asyncio.shield(self._life)

    async def identity(self) -> dict[str, str]:
        """Every release answers this alike, so that `deploy` knows whose actors it has found."""
        closing = self._name == SUPERVISOR and self._inner.closing
        return {"home": str(self._launch.home.root), "release": "" if closing else self._launch.release}

    async def tally(self, tally: Counts) -> None:
        self._telemetry.record(tally)

    def _begin(self) -> None:
        launch = self._launch
        if launch.user_home:
            os.environ["HOME"] = launch.user_home
        for name, problem in manifests.use(dict(launch.plugins), dict(launch.problems)).problems.items():
            if (name, problem) not in launch.problems:  # it is this node's alone
                log.error("%s", problem)
        fleet = RayFleet(launch.namespace, store := launch.store())
        site = launch.site(store, fleet, ray.util.get_node_ip_address())
        if self._name.startswith((HOSTS, BRIDGES)):
            allow_many_sockets()
        self._telemetry = Telemetry(self._name, launch.namespace, site)
        arguments: list[Any] = [self._name, self._telemetry.site]
        if self._name == SUPERVISOR:
            from actors.launcher import RayLauncher

            arguments.append(RayLauncher(launch, fleet, create))
        self._inner = actor_class(self._name)(*arguments)
        _log_to_stderr(getattr(self._inner, "redactor", str))
        gc.freeze()  # what was imported lives for ever, so no collection need walk it in mid-turn
        self._life = asyncio.ensure_future(self._live())

    def _is_ahead_of_the_store(self) -> bool:
        """Such an actor would crash on its messages until they were set aside."""
        deployed = self._launch.migrations
        return bool(deployed) and self._name != SUPERVISOR and deployed != release.migrations()

    def _listening(self) -> AbstractAsyncContextManager[None]:
        if not (has_turns(self._name) or self._name == SUPERVISOR):
            return nullcontext()
        return local_socket.listening(socket_to(self._id), self._inner)

    async def _live(self) -> bool:
        try:
            if self._is_ahead_of_the_store():
                log.error("%s waits for `populace deploy`: this node has another release now", self._name)
                return False
            async with self._telemetry.running(), self._listening():
                await self._inner.serve()
            return True
        except (Exception, BaseExceptionGroup):
            log.exception("%s broke, and leaves its work to a successor", self._name)
            return False
        finally:
            # The supervisor ends the process sooner. This is for the supervisor itself, and for a lost node.
            asyncio.get_running_loop().call_later(EXIT_AFTER_SECONDS, os._exit, 0)


def _log_to_stderr(redact: Callable[[str], str]) -> None:
    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            record.resident = f"[{meter.name}] " if (meter := CURRENT.get()) else ""
            return redact(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Redacting("%(asctime)s %(levelname)s %(resident)s%(message)s"))
    logging.getLogger().addHandler(handler)
    for name in _OUR_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)


def _forwarding(method: str) -> Callable[..., Awaitable[Any]]:
    async def forward(self: Shell, *args: Any, **kwargs: Any) -> Any:
        return await getattr(self._inner, method)(*args, **kwargs)

    forward.__name__ = method
    return forward


@cache
def _remote_class(kind: type[Any]) -> Any:
    names = [name for name, _ in getmembers(kind, iscoroutinefunction) if name[0] != "_" and name != "serve"]
    return ray.remote(type(kind.__name__, (Shell,), {name: _forwarding(name) for name in names}))


def create(name: str, launch: Launch, **options: Any) -> Any:
    """Return the handle of the named, detached actor, which is made unless it exists. This blocks."""
    settings = {
        "namespace": launch.namespace,
        "lifetime": "detached",
        "max_concurrency": MAX_CONCURRENT_CALLS,
    }
    remote = _remote_class(cast(Any, actor_class(name)))
    return remote.options(name=name, get_if_exists=True, num_cpus=0, **settings | options).remote(
        name, launch
    )
