"""The actor `model/embedded`. Requests reach llama.cpp through its methods, so no port faces the network."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

from yarl import URL

from entities.base.messages import Unavailable
from entities.capabilities.embedded.answering import AnsweringDialect, after_a_thought
from entities.capabilities.embedded.engine import Engine
from entities.capabilities.embedded.weights import FALLBACK, Weights, fetch
from entities.interface import ConfigError, ModelError, ModelServer, Reply, Request, Services, Unreachable
from entities.models import remote
from entities.models.connections import Connections
from entities.models.openai import OpenAIDialect
from entities.models.wire import without_images

NAME = "model/embedded"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Limits:
    idle_seconds: float = 600
    abandoned_seconds: float = 30
    """A request that nobody has polled for so long is stopped."""
    poll_seconds: float = 5
    batch_seconds: float = 0.05
    silence_seconds: float = 900
    """A long prompt on a small CPU is minutes of silence."""
    requests: int = 256
    loaded_models: int = 2


@dataclass(frozen=True, slots=True)
class Batch:
    """What happened since the last poll, in this order."""

    reset: bool
    status: str
    text: str
    reply: Reply | None


class _Job:
    """A request in progress, and the sink for its text."""

    task: asyncio.Task[Reply]

    def __init__(self) -> None:
        self.polled_at = time.monotonic()
        self.news = asyncio.Event()
        self._text: list[str] = []
        self._was_reset = False
        self._status = ""

    def status(self, text: str) -> None:
        self._status = text
        self.news.set()

    def delta(self, text: str) -> None:
        self._text.append(text)
        self.news.set()

    def reset(self) -> None:
        self._text, self._was_reset = [], True
        self.news.set()

    def take(self) -> Batch:
        reply = self.task.result() if self.task.done() else None
        batch = Batch(self._was_reset, self._status, "".join(self._text), reply)
        self._text, self._was_reset, self._status = [], False, ""
        self.news.clear()
        return batch


class EmbeddedModel:
    """Answers one request at a time, in order of arrival, so a model is never unloaded while in use."""

    def __init__(self, name: str, site: Services, limits: Limits | None = None) -> None:
        self._site = site
        self._limits = limits or Limits()
        self._connections = Connections()
        self._jobs: dict[str, _Job] = {}
        self._fetches: dict[tuple[str, Path], asyncio.Task[Weights]] = {}
        self._engines: dict[Path, Engine] = {}
        """The one used longest ago comes first."""
        self._reported: set[str] = set()
        self._turn = asyncio.Lock()
        self._busy_at = time.monotonic()
        self._leaving = False

    async def serve(self) -> None:
        limits = self._limits
        try:
            while self._jobs or self._fetches or time.monotonic() - self._busy_at < limits.idle_seconds:
                await asyncio.sleep(min(limits.idle_seconds, limits.abandoned_seconds / 2))
                for job_id, job in list(self._jobs.items()):
                    if time.monotonic() - job.polled_at > limits.abandoned_seconds:
                        await self.cancel(job_id)
        finally:
            self._leaving = True
            tasks = [job.task for job in self._jobs.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for engine in self._engines.values():
                await engine.stop()
            await self._connections.close()

    async def start(self, job_id: str, server: ModelServer, base_dir: Path, request: Request) -> None:
        """Queue a request under an id of the caller's choosing."""
        if self._leaving:
            raise Unreachable(f"{NAME} is shutting down")
        if job_id in self._jobs:
            return
        if len(self._jobs) >= self._limits.requests:
            raise Unavailable(f"{len(self._jobs)} requests are waiting for the embedded model.")
        job = self._jobs[job_id] = _Job()
        job.task = asyncio.ensure_future(self._answer(server, base_dir, request, job))
        job.task.add_done_callback(lambda _: job.news.set())

    async def poll(self, job_id: str) -> Batch:
        """Wait a few seconds for news. Raises `Unreachable` if the request is lost and must start again."""
        if job := self._jobs.get(job_id):
            job.polled_at = time.monotonic()
            try:
                await asyncio.wait_for(job.news.wait(), self._limits.poll_seconds)
            except TimeoutError:
                return Batch(False, "", "", None)
            await asyncio.wait([job.task], timeout=self._limits.batch_seconds)
        if job is None or job.task.cancelled():
            raise Unreachable(f"{NAME} no longer has this request")
        if job.task.done():
            await self.cancel(job_id)
        return job.take()

    async def cancel(self, job_id: str) -> None:
        if job := self._jobs.pop(job_id, None):
            job.task.cancel()
            self._busy_at = time.monotonic()

    async def _answer(self, server: ModelServer, base_dir: Path, request: Request, job: _Job) -> Reply:
        try:
            weights = await self._weights(self._site.secrets.expand(server.model or ""), base_dir)
        except ConfigError as error:
            raise ModelError(str(error)) from None
        images = {image for message in request.messages for image in getattr(message, "images", ())}
        temperature = weights.temperature if request.temperature is None else request.temperature
        request = replace(request, messages=without_images(request.messages, images), temperature=temperature)
        if self._turn.locked():
            job.status("Waiting for the model, which is answering someone else")
        async with self._turn:
            if weights.path not in self._engines:
                job.status("Loading the model")
            engine = await self._engine(weights.path)
            extra = {"return_progress": True, **server.extra_body}
            is_helped = weights.name == str(FALLBACK)
            dialect = (AnsweringDialect if is_helped else OpenAIDialect)(weights.name, "", extra)
            endpoint = remote.Endpoint(URL(engine.url), engine.key, self._limits.silence_seconds, None)
            llama = remote.RemoteModel(dialect, endpoint, self._connections, remote.Limits())
            call = asyncio.ensure_future(
                after_a_thought(llama.complete, request, job) if is_helped else llama.complete(request, job)
            )
            try:
                await asyncio.wait([call, engine.ended], return_when=asyncio.FIRST_COMPLETED)
                if not call.done():
                    raise Unreachable(f"llama.cpp ended: {engine.last_words}")
                return replace(call.result(), model=weights.name)
            finally:
                call.cancel()

    async def _weights(self, model: str, base_dir: Path) -> Weights:
        """Requests for one model share one download, which goes on if they are cancelled."""
        key = (model, base_dir)
        if key not in self._fetches:
            self._fetches[key] = asyncio.ensure_future(
                asyncio.to_thread(
                    fetch, model, base_dir=base_dir, environ=self._site.environ, report=self._report
                )
            )
            self._fetches[key].add_done_callback(lambda _: self._fetches.pop(key))
        return await asyncio.shield(self._fetches[key])

    def _report(self, line: str) -> None:
        if line not in self._reported:  # the notice comes with every request
            self._reported.add(line)
            log.info("%s", line)

    async def _engine(self, path: Path) -> Engine:
        self._engines = {loaded: e for loaded, e in self._engines.items() if not e.ended.done()}
        if path not in self._engines and len(self._engines) >= self._limits.loaded_models:
            await self._engines.pop(next(iter(self._engines))).stop()
        engine = self._engines.pop(path, None)
        self._engines[path] = engine or await Engine.load(path, self._site.environ)
        return self._engines[path]
