"""How other actors reach `model/voice`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from entities.capabilities.voice.actor import NAME, VoiceModels
from entities.capabilities.voice.settings import VoiceError
from entities.interface import Services, Unreachable, missing_extra

RETRY_AFTER_SECONDS = 1
FROZEN_AFTER_SECONDS = 150
"""Longer than the actor gives a request, so that its own, better reason comes first."""

T = TypeVar("T")


async def ask(site: Services, request: Callable[[VoiceModels], Awaitable[T]]) -> T:
    """Raises `UserError`. No request has an effect, so one that lost its actor is made once more."""
    if missing := missing_extra("voice", "Speech"):
        raise VoiceError(missing)
    try:
        async with asyncio.timeout(FROZEN_AFTER_SECONDS):
            try:
                return await request(site.fleet.actor(NAME, VoiceModels))
            except Unreachable:
                await asyncio.sleep(RETRY_AFTER_SECONDS)
                return await request(site.fleet.actor(NAME, VoiceModels))
    except (Unreachable, TimeoutError):
        raise VoiceError(f"The actor {NAME} does not answer. Is memory short?") from None
