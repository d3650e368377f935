"""Takes a fleet's actors off the cluster. Its store and home are not touched.

The actors may be of another release, so this calls them with plain values only.
"""

import asyncio
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

from actors.kinds import KINDS
from actors.launcher import named_actors
from entities.base.errors import UserError
from entities.runtime.placement import BRIDGES
from entities.services.site import SUPERVISOR

DRAIN_SECONDS = 30.0
"""How long a step that is under way may take to finish."""
ANSWER_SECONDS = 30.0


async def identity(namespace: str) -> dict[str, str] | None:
    """The `home` and `release` of the namespace's fleet. None if it has none, and empty if that is mute."""
    with suppress(TimeoutError, AttributeError):  # another program may have a "supervisor" too
        async with asyncio.timeout(ANSWER_SECONDS):
            while names := await _names(namespace):
                if handle := await _find(names[0], namespace):
                    with suppress(RayError):
                        return dict(await handle.identity.remote())
                await asyncio.sleep(0.25)
            return None
    return {}


async def down(namespace: str, drain_seconds: float = DRAIN_SECONDS) -> int:
    """Let Entities finish their steps and put their work back, then end every actor. Return how many ran."""
    found = await _names(namespace)
    if handle := await _find(SUPERVISOR, namespace):
        with suppress(RayError, TimeoutError):
            async with asyncio.timeout(drain_seconds + ANSWER_SECONDS):
                await handle.drain.remote(drain_seconds)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            while names := await _names(namespace):
                for name in names:
                    if handle := await _find(name, namespace):
                        await asyncio.to_thread(ray.kill, handle)
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise UserError(
            f"Ray has not ended all the actors in the namespace {namespace}. Try again."
        ) from None
    return len(found)


async def end_bridges(namespace: str) -> None:
    """The supervisor starts them again, with the settings that the store has by then."""
    for name in await _names(namespace):
        if name.startswith(BRIDGES) and (handle := await _find(name, namespace)):
            await asyncio.to_thread(ray.kill, handle)
            with suppress(RayError):
                await handle.serve.remote()


async def _names(namespace: str) -> list[str]:
    """The fleet's actors, the supervisor first. Others in its namespace are not its own."""
    names = await asyncio.to_thread(named_actors, namespace)
    ours = [name for name in names if name == SUPERVISOR or ("/" in name and name.startswith((*KINDS,)))]
    return sorted(ours, key=lambda name: name != SUPERVISOR)


async def _find(name: str, namespace: str) -> Any:
    with suppress(ValueError):
        return await asyncio.to_thread(ray.get_actor, name, namespace)
