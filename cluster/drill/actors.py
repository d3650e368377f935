"""Measures and kills the actors of one namespace, and can reach no others."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

from actors.launcher import named_actors
from cluster.drill import inside
from cluster.drill.exercise import Census, Fault, Hit
from cluster.drill.world import SERVER
from entities.runtime.placement import HEAD_BRIDGE
from entities.services.site import SUPERVISOR
from entities.store.actors import entity_actor

ANSWER_SECONDS = 2.0


class Actors:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._doomed: set[str] = set()
        self._handles: dict[str, Any] = {}
        self._measured: dict[str, inside.Measured] = {}

    def faults(self, *, with_mcp: bool, with_hosts: bool = False) -> list[Fault]:
        """Every other one kills an Entity."""
        entity = Fault("entity", self._kill_entity)
        hosts = [
            *(entity, Fault("host", partial(self._strike_host, signal.SIGKILL))),
            *(entity, Fault("frozen host", partial(self._strike_host, signal.SIGSTOP))),
        ]
        faults = [
            *(hosts if with_hosts else ()),
            entity,
            Fault("bridge", self._kill_bridge),
            entity,
            Fault("supervisor", self._kill_supervisor),
        ]
        return faults + [entity, Fault("mcp", self._kill_mcp)] * with_mcp

    async def census(self) -> Census:
        """An actor that is too busy to answer counts as it last did."""
        names = await asyncio.to_thread(named_actors, self._namespace)
        answers = await asyncio.gather(*(self._measure(name) for name in names))
        found = self._measured = {
            name: known
            for name, answer in zip(names, answers, strict=True)
            if (known := answer or self._measured.get(name))
        }
        self._handles = {name: self._handles[name] for name in names if name in self._handles}
        nodes = [each.node for name, each in found.items() if name.startswith("entity/")]
        nodes += [each.node for each in found.values() for _ in each.residents]
        return Census(len(nodes), sum(each.memory for each in found.values()), frozenset(nodes))

    async def _kill_entity(self, candidates: Sequence[str]) -> Hit | None:
        hosts = self._hosts()
        for entity in candidates:
            if (name := entity_actor(entity)) in hosts and (host := self._handles.get(hosts[name])):
                with suppress(RayError, TimeoutError):
                    async with asyncio.timeout(ANSWER_SECONDS):
                        if await host.__ray_call__.remote(inside.end_resident, name):
                            return Hit(name, entity)
            elif await self._kill(name):
                return Hit(name, entity)
        return None

    async def _strike_host(self, how: int, candidates: Sequence[str]) -> Hit | None:
        hosts = self._hosts()
        for entity in candidates:
            if (host := hosts.get(entity_actor(entity))) and host not in self._doomed:
                if how == signal.SIGKILL:
                    return Hit(host, entity) if await self._kill(host) else None
                ending = asyncio.ensure_future(self._kill(host, how))  # it is for the supervisor to end it
                await asyncio.wait([ending], timeout=ANSWER_SECONDS + 2 * inside.DIE_AFTER_SECONDS)
                return None if ending.done() else Hit(host, entity, over=ending)
        return None

    def _hosts(self) -> dict[str, str]:
        return {resident: name for name, each in self._measured.items() for resident in each.residents}

    async def _kill_bridge(self, candidates: Sequence[str]) -> Hit | None:
        return Hit(HEAD_BRIDGE, candidates[0]) if await self._kill(HEAD_BRIDGE) else None

    async def _kill_supervisor(self, candidates: Sequence[str]) -> Hit | None:
        return Hit(SUPERVISOR) if await self._kill(SUPERVISOR) else None

    async def _kill_mcp(self, candidates: Sequence[str]) -> Hit | None:
        name = f"mcp/{SERVER}"
        return Hit(name, candidates[0], needs_tool=True) if await self._kill(name) else None

    async def _kill(self, name: str, how: int = signal.SIGKILL) -> bool:
        """True once Ray has seen it die. One that is not yet running is left alone."""
        if name in self._doomed:
            return False
        self._doomed.add(name)
        try:
            if await self._measure(name) and (handle := self._handles.pop(name, None)):
                life = handle.serve.remote()
                handle.__ray_call__.remote(inside.die, how)
                await life  # returns if it fell asleep first
        except RayError:
            return True
        finally:
            self._doomed.remove(name)
        return False

    async def _measure(self, name: str) -> inside.Measured | None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                if name not in self._handles:
                    self._handles[name] = await asyncio.to_thread(ray.get_actor, name, self._namespace)
                return inside.Measured(*await self._handles[name].__ray_call__.remote(inside.measure))
        except (ValueError, RayError):
            self._handles.pop(name, None)
            self._measured.pop(name, None)
        except TimeoutError:
            pass
        return None
