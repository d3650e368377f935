"""Execution on an executor. Whatever fails there, nothing runs here."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import aiohttp
from pydantic import ValidationError

from entities.capabilities.execution.interface import Command, Execution, Outcome, Process
from entities.capabilities.execution.local import CommandSettings, check_size
from entities.capabilities.execution.personal import Personal
from entities.capabilities.execution.survey import Findings, Query
from entities.capabilities.execution.wire import POLL_SECONDS, Action, Reply, Request
from entities.capabilities.execution.workspace import Chunk, Entry
from entities.interface import Refused, ToolError

_SLOWEST_ACTION_SECONDS = 75
_FAREWELL_SECONDS = 15


@dataclass(frozen=True, slots=True)
class ExecutorClient:
    """The way to the executor, for one tool call of one actor."""

    url: str
    token: str = field(repr=False)
    patience_seconds: float
    fleet: str
    entity: str
    actor: str
    epoch: int
    call_key: str
    personal: Personal | None

    def new_id(self) -> str:
        return f"{self.call_key[:400]}/{uuid.uuid4().hex}"

    async def call(self, action: Action, returns: Any, request_id: str | None = None, **payload: Any) -> Any:
        """Send one request, under one id, until it is answered or patience runs out."""
        sender = {"fleet": self.fleet, "entity": self.entity, "actor": self.actor, "epoch": self.epoch}
        try:
            id = request_id or self.new_id()
            request = Request(id=id, personal=self.personal, action=action, payload=payload, **sender)
            body = request.model_dump_json().encode()
        except ValueError:
            raise ToolError("The request holds text that is not valid Unicode.") from None
        held = {"survey": _SLOWEST_ACTION_SECONDS, "wait": POLL_SECONDS, "receive": POLL_SECONDS}.get(
            action, 0
        )
        clock, pause, deadline, maybe_sent = asyncio.get_running_loop().time, 0.1, None, False
        while True:
            try:
                return await self._post(body, returns, held + self.patience_seconds)
            except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
                raise ToolError("tools.execution.base_url must look like http://host:7710.") from None
            except (aiohttp.ClientError, TimeoutError) as error:
                maybe_sent |= not isinstance(error, aiohttp.ClientConnectorError)
                deadline = deadline or clock() + self.patience_seconds
                if clock() + pause > deadline:
                    raise ToolError(
                        f"The executor did not answer ({str(error) or 'timed out'}). "
                        + ("The outcome is unknown." if maybe_sent else "This request did not reach it.")
                    ) from None
            await asyncio.sleep(pause)
            pause = min(2 * pause, 2)

    async def _post(self, body: bytes, returns: Any, silence_seconds: float) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        timeout = aiohttp.ClientTimeout(total=silence_seconds + len(body) / 2**20)
        payload = aiohttp.BytesIOPayload(BytesIO(body))
        async with aiohttp.request(
            "POST", self.url, data=payload, headers=headers, timeout=timeout, allow_redirects=False
        ) as response:
            if response.status in (502, 503, 504):  # a proxy that can't reach it for now
                raise aiohttp.ClientError(f"HTTP {response.status}")
            try:
                reply = Reply[returns].model_validate_json(await response.read())
            except ValidationError:
                raise ToolError(
                    f"What answered at tools.execution.base_url (HTTP {response.status}) is not `populace executor`."
                ) from None
        if not reply.ok:
            raise Refused(reply.error) if reply.refused else ToolError(reply.error)
        return reply.value


class Remote(Execution):
    def __init__(
        self, line: ExecutorClient, terms: Callable[[], CommandSettings], updating: asyncio.Lock
    ) -> None:
        super().__init__(updating)
        self._line = line
        self._terms = terms

    async def root(self) -> str:
        return str(await self._line.call("root", str))

    async def start(self, command: Command) -> Process:
        name = self._line.new_id()
        try:
            await self._line.call("start", None, name, command=command, terms=self._terms())
        except asyncio.CancelledError:
            await _kill(self._line, name)
            raise
        return _RemoteProcess(self._line, name)

    async def read_chunk(self, path: str, offset: int, limit: int) -> Chunk | None:
        chunk: Chunk | None = await self._line.call("read", Chunk, path=path, offset=offset, limit=limit)
        return chunk

    async def write(self, path: str, data: bytes | None, expect: str | None = None) -> bool:
        check_size(data)
        return bool(await self._line.call("write", bool, path=path, data=data, expect=expect))

    async def append(self, path: str, data: bytes) -> None:
        check_size(data)
        await self._line.call("append", None, path=path, data=data)

    async def entries(self, path: str) -> list[Entry]:
        return list(await self._line.call("entries", list[Entry], path=path))

    async def survey(self, query: Query) -> Findings:
        findings: Findings = await self._line.call("survey", Findings, query=query)
        return findings


class _RemoteProcess(Process):
    """One `wait` is always under way. That is how the executor knows that this actor is alive."""

    def __init__(self, line: ExecutorClient, name: str) -> None:
        self._line = line
        self._name = name
        self._received = 0
        self._sending = asyncio.Lock()
        self._end = asyncio.create_task(self._follow())

    @property
    def running(self) -> bool:
        return not self._end.done()

    async def wait(self, seconds: float | None = None) -> Outcome:
        await asyncio.wait([self._end], timeout=seconds)
        if self.running:
            return await self._poll(0)
        if self._end.cancelled():
            raise ToolError("The executor did not confirm the kill. It ends the process by itself shortly.")
        if isinstance(end := self._end.result(), ToolError):
            raise end
        return end

    async def kill(self) -> Outcome:
        if self.running:
            try:
                await _kill(self._line, self._name)
                await asyncio.wait([self._end], timeout=_FAREWELL_SECONDS)
            finally:
                self._end.cancel()
            await asyncio.wait([self._end])
        try:
            return await self.wait()
        except ToolError as error:
            return Outcome(137, "", str(error), "abandoned")

    async def send(self, data: bytes) -> None:
        async with self._sending:
            await self._line.call("send", None, process=self._name, data=data)

    async def receive(self) -> bytes:
        data: bytes | None = None
        while data is None:
            data = await self._line.call("receive", bytes, process=self._name, offset=self._received)
        self._received += len(data)
        return data

    async def _follow(self) -> Outcome | ToolError:
        try:
            while (outcome := await self._poll(POLL_SECONDS)).exit_code is None:
                pass
        except ToolError as error:
            return ToolError(f"The command had started, and its outcome is unknown. {error}")
        return outcome

    async def _poll(self, seconds: float) -> Outcome:
        outcome: Outcome = await self._line.call("wait", Outcome, process=self._name, seconds=seconds)
        return outcome


async def _kill(line: ExecutorClient, name: str) -> None:
    """If this doesn't get through, the executor kills the process for want of a `wait`."""
    with suppress(ToolError, TimeoutError):
        async with asyncio.timeout(_FAREWELL_SECONDS):
            await line.call("kill", None, process=name)
