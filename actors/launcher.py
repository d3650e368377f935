"""What the supervisor asks of Ray: to list nodes, create actors on them, see them end, and keep spare workers."""

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray._private.state import actors as describe_actor
from ray.exceptions import RayError

from actors import release
from actors.fleet import RayFleet
from actors.launch import Launch
from actors.nodes import pinned_to, read_nodes
from entities.runtime.placement import BYTES_PER_PLACE, Labels, Node, takes_a_place
from entities.services.site import SUPERVISOR

log = logging.getLogger(__name__)

REPLENISH_AFTER_SECONDS = 0.25
NODES_FRESH_SECONDS = 0.9
OWN_NODE_FRESH_SECONDS = 30.0
VET_AGAIN_SECONDS = 30.0
MAX_PLACES_ASKED = 1000
_Bundle = tuple[dict[str, float], Labels]
_ASKING = "asking_for_nodes"
"""A file in the home. Ray keeps a request until it is withdrawn, which a successor must know to do."""


@ray.remote(num_cpus=0, max_retries=0)
def prestart() -> None:
    """Asking for a worker makes Ray start more, and a wake that finds one ready is ten times faster."""


@ray.remote(num_cpus=0, max_calls=1, max_retries=0)
def vet(launch: Launch, fleet_id: str | None, on_postgres: bool) -> str | None:
    """Say what keeps this node, which joined after the deployment, from running the fleet's actors."""
    if (installed := release.installed()) != launch.release:
        return f"it has populace {installed}, and the fleet was deployed with {launch.release}"
    if launch.home.read("fleet") != fleet_id:
        return f"it does not share the home {launch.home.root}"
    if not on_postgres:
        return "the fleet's store is SQLite, which is safe on only one node"
    return None if launch.home.database_url(os.environ) else "its POPULACE_DATABASE_URL is not set"


def named_actors(namespace: str) -> list[str]:
    """This blocks."""
    listed: Any = ray.util.list_named_actors(all_namespaces=True)
    return [actor["name"] for actor in listed if actor["namespace"] == namespace]


@dataclass(frozen=True, slots=True)
class _Held:
    handle: Any
    node: str
    memory: int


class RayLauncher:
    def __init__(self, launch: Launch, fleet: RayFleet, create: Callable[..., Any]) -> None:
        self._launch, self._fleet, self._create = launch, fleet, create
        self._held: dict[str, _Held] = {}
        self._nodes: list[Node] = []
        self._read_at = float("-inf")
        self._fit = set(launch.checked)
        self._vetting: dict[str, asyncio.Task[None]] = {}
        self._replenishing: asyncio.TimerHandle | None = None
        self._asked: list[_Bundle] | None = None if launch.home.read(_ASKING) else []
        self._asked_at = float("-inf")

    async def nodes(self) -> list[Node]:
        fresh_for = NODES_FRESH_SECONDS if self._launch.release else OWN_NODE_FRESH_SECONDS
        if time.monotonic() - self._read_at > fresh_for:
            declared: Counter[str] = Counter()
            for held in self._held.values():
                declared[held.node] += held.memory
            cores = None if self._launch.release else os.cpu_count()  # the Ray of `up` is told a fixed number
            self._nodes, self._read_at = (
                await asyncio.to_thread(read_nodes, declared, cores),
                time.monotonic(),
            )
            self._welcome()
        return [node for node in self._nodes if node.id in self._fit or node.draining]

    async def adopt(self) -> dict[str, str]:
        for name in await asyncio.to_thread(named_actors, self._launch.namespace):
            if name != SUPERVISOR and (held := await asyncio.to_thread(self._find, name)):
                self._held[name] = held
                self._fit.add(held.node)
                self._fleet.remember(name, held.handle)
        return {name: held.node for name, held in self._held.items()}

    async def start(self, name: str, node: Node, memory: int) -> None:
        options = {"scheduling_strategy": pinned_to(node), "memory": memory or None}
        handle = await asyncio.to_thread(self._create, name, self._launch, **options)
        self._held[name] = _Held(handle, node.id, memory)
        self._fleet.remember(name, handle)
        self._replenish_soon()

    async def outlive(self, name: str) -> bool:
        in_good_order = False
        with suppress(RayError):
            in_good_order = await self._held[name].handle.serve.remote()
        await self.kill(name)
        while await asyncio.to_thread(self._exists, name):
            await asyncio.sleep(0.01)
        del self._held[name]
        if not in_good_order:
            self._read_at = float("-inf")  # its node may be gone
        return in_good_order

    async def kill(self, name: str) -> None:
        if held := self._held.get(name):
            await asyncio.to_thread(ray.kill, held.handle)

    async def ask_for(self, places: Sequence[Labels], memory: int, hosts: Sequence[Labels]) -> None:
        """A place's sliver of CPU keeps the autoscaler from counting on a head that runs no work."""
        wanted = [({"memory": memory, "CPU": 0.001}, labels) for labels in places[:MAX_PLACES_ASKED]]
        wanted += [({"CPU": 1}, labels) for labels in hosts[:MAX_PLACES_ASKED]]
        too_soon = wanted and time.monotonic() - self._asked_at < NODES_FRESH_SECONDS
        if wanted == self._asked or too_soon or not self._launch.release:  # the Ray of `up` can't grow
            return
        self._asked, self._asked_at = wanted, time.monotonic()
        try:
            await asyncio.to_thread(_request, self._launch.home.root / _ASKING, wanted)
        except (RayError, OSError, ValueError) as error:
            log.warning("Ray's autoscaler was not told how many places are needed: %s", error)

    def _find(self, name: str) -> _Held | None:
        try:
            handle = ray.get_actor(name, self._launch.namespace)
        except ValueError:
            return None
        described = describe_actor(handle._actor_id.hex())
        if described.get("State") != "ALIVE":  # it has no node yet, and has done nothing
            ray.kill(handle)
            return None
        return _Held(handle, described["Address"]["NodeID"], BYTES_PER_PLACE * takes_a_place(name))

    def _exists(self, name: str) -> bool:
        try:
            ray.get_actor(name, self._launch.namespace)
        except ValueError:
            return False
        return True

    def _welcome(self) -> None:
        alive = {node.id for node in self._nodes}
        self._fit &= alive
        for id in self._vetting.keys() - alive:
            self._vetting.pop(id).cancel()
        for node in (node for node in self._nodes if not node.draining):
            if node.head and not self._launch.release:
                self._fit.add(node.id)
            if node.id not in self._fit and node.id not in self._vetting and self._launch.release:
                self._vetting[node.id] = asyncio.ensure_future(self._vet(node))

    async def _vet(self, node: Node) -> None:
        home = self._launch.home
        may_host = node.head or bool(home.database_url(os.environ))
        while True:
            task = vet.options(scheduling_strategy=pinned_to(node))
            try:
                problem = await task.remote(self._launch, home.read("fleet"), may_host)
            except RayError as error:
                problem = f"it can't run populace ({str(error).strip().splitlines()[-1]})"
            if problem is None:
                log.info("%s has joined", node)
                return self._fit.add(node.id)
            log.warning("%s gets no actors: %s", node, problem)
            await asyncio.sleep(VET_AGAIN_SECONDS)

    def _replenish_soon(self) -> None:
        """Not at once: starting a worker would take the processor from the Entity that is waking."""
        if self._replenishing:
            self._replenishing.cancel()
        if self._launch.spare_workers:
            self._replenishing = asyncio.get_running_loop().call_later(
                REPLENISH_AFTER_SECONDS, lambda: [prestart.remote() for _ in "12"]
            )


def _request(reminder: Path, places: list[_Bundle]) -> None:
    from ray.autoscaler.sdk import request_resources

    if places:
        reminder.write_text("yes")
    request_resources(
        bundles=[resources for resources, _ in places],
        bundle_label_selectors=[dict(labels) for _, labels in places],
    )
    if not places:
        reminder.unlink(missing_ok=True)
