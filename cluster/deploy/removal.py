"""Takes a fleet's actors off the cluster. Its store and home are not touched.

The actors may be of another release, so this calls them with plain values only.
"""

import asyncio
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

from actors.host import named_actors
from entities import supervisor
from entities.errors import UserError
from entities.placement import BRIDGES

DRAIN_SECONDS = 30.0
"""How long a step that is under way may take to finish."""
ANSWER_SECONDS = 30.0


async def identity(namespace: str) -> dict[str, str] | None:
    """The `home` and `release` of the namespace's supervisor. None if it has none, empty if that is mute."""
    with suppress(TimeoutError):
        async with asyncio.timeout(ANSWER_SECONDS):
            while handle := await _find(supervisor.NAME, namespace):
                with suppress(RayError):
                    return dict(await handle.identity.remote())
                await asyncio.sleep(0.25)
            return None
    return {}


async def down(namespace: str, drain_seconds: float = DRAIN_SECONDS) -> int:
    """Let Entities finish their steps and put their work back, then end every actor. Return how many ran."""
    found = await asyncio.to_thread(named_actors, namespace)
    if supervisor.NAME not in found:
        return 0  # whatever else is in that namespace is not a fleet
    if handle := await _find(supervisor.NAME, namespace):
        with suppress(RayError, TimeoutError):
            async with asyncio.timeout(drain_seconds + ANSWER_SECONDS):
                await handle.drain.remote(drain_seconds)
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            while names := await asyncio.to_thread(named_actors, namespace):
                for name in sorted(names, key=lambda name: name != supervisor.NAME):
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
    for name in await asyncio.to_thread(named_actors, namespace):
        if name.startswith(BRIDGES) and (handle := await _find(name, namespace)):
            await asyncio.to_thread(ray.kill, handle)
            with suppress(RayError):
                await handle.serve.remote()


async def _find(name: str, namespace: str) -> Any:
    with suppress(ValueError):
        return await asyncio.to_thread(ray.get_actor, name, namespace)
