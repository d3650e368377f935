"""The actor `model/voice`, which holds the speech models for the whole fleet."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar

from entities.capabilities.voice import catalog
from entities.capabilities.voice.catalog import Listed
from entities.capabilities.voice.model_cache import ModelCache
from entities.capabilities.voice.recordings import Speech, Transcript
from entities.capabilities.voice.settings import VoiceError
from entities.interface import Services, Unreachable, UserError

if TYPE_CHECKING:
    from entities.capabilities.voice.engines import Engines

NAME = "model/voice"

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Limits:
    idle_seconds: float = 600
    request_seconds: float = 90
    """For one request, with its download and its wait in line. A bot takes no new message meanwhile."""
    hearing_seconds: float = 55
    """A transcription then stops where it is, so that a long note on a slow machine gives its start."""
    requests: int = 32


class VoiceModels:
    """Hears one note at a time and speaks one at a time, so a long recording holds up no answer."""

    def __init__(self, name: str, site: Services, limits: Limits | None = None) -> None:
        self._secrets, self._model_cache, self._limits = (
            site.secrets,
            ModelCache(site.environ),
            limits or Limits(),
        )
        self._ear, self._mouth = ThreadPoolExecutor(1, "ear"), ThreadPoolExecutor(1, "mouth")
        self._fetches: dict[object, asyncio.Future[Any]] = {}
        self._requests = 0
        self._busy_at = time.monotonic()
        self._leaving = False

    async def serve(self) -> None:
        idle_seconds = self._limits.idle_seconds
        try:
            while (
                (left := self._busy_at + idle_seconds - time.monotonic()) > 0
                or self._requests
                or self._fetches
            ):
                await asyncio.sleep(left if left > 0 else idle_seconds)
        finally:
            self._leaving = True

    async def voices(self) -> list[Listed]:
        async with self._request():
            return await self._fetch(self._model_cache.voices)

    async def prepare_voice(self, name: str) -> str:
        """Download a voice of the catalog, and return its name as the catalog spells it."""
        async with self._request():
            voice_id = catalog.pick(await self._fetch(self._model_cache.voices), name).voice_id
            await self._fetch(self._model_cache.voice, voice_id, Path())
            return voice_id

    async def speak(self, markdown: str, voice: str, base_dir: Path) -> Speech:
        """`voice` may hold `${…}`."""
        async with self._request() as stop:
            path = await self._fetch(self._model_cache.voice, self._secrets.expand(voice).strip(), base_dir)
            return await asyncio.wrap_future(
                self._mouth.submit(lambda: self._engines.speak(path, markdown, stop))
            )

    async def transcribe(
        self, data: bytes, model: str, base_dir: Path, language: str | None, max_seconds: float
    ) -> Transcript:
        """`model` may hold `${…}`."""
        async with self._request() as stop:
            asyncio.get_running_loop().call_later(self._limits.hearing_seconds, stop.set)
            folder = await self._fetch(
                self._model_cache.whisper, self._secrets.expand(model).strip(), base_dir
            )
            return await asyncio.wrap_future(
                self._ear.submit(lambda: self._engines.transcribe(folder, data, language, max_seconds, stop))
            )

    @cached_property
    def _engines(self) -> "Engines":
        from entities.capabilities.voice.engines import Engines

        return Engines()

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[Event]:
        """The event is set once nobody waits for the answer. Whatever goes wrong becomes a `UserError`."""
        if self._leaving:
            raise Unreachable(f"{NAME} is shutting down")
        if self._requests >= self._limits.requests:
            raise VoiceError(f"{self._requests} requests are waiting for the speech models. Try again later.")
        self._requests += 1
        stop = Event()
        try:
            async with asyncio.timeout(self._limits.request_seconds):
                yield stop
        except TimeoutError:
            if self._fetches:
                raise VoiceError("A speech model is still downloading. Try again in a few minutes.") from None
            raise VoiceError(f"It took more than {self._limits.request_seconds:g} seconds.") from None
        except UserError:
            raise
        except (
            Exception
        ) as error:  # the libraries' own classes, which a caller could not unpickle without them
            log.exception("%s failed", NAME)
            raise VoiceError(f"The speech model failed with {type(error).__name__}: {error!s:.300}") from None
        finally:
            stop.set()
            self._requests -= 1
            self._busy_at = time.monotonic()

    async def _fetch(self, find: Callable[..., T], *arguments: object) -> T:
        """Requests for the same files share one download, which goes on if they give up."""
        key = (find, arguments)
        if key not in self._fetches:
            self._fetches[key] = asyncio.ensure_future(asyncio.to_thread(find, *arguments))
            self._fetches[key].add_done_callback(lambda _: self._fetches.pop(key))
        found: T = await asyncio.shield(self._fetches[key])
        return found
