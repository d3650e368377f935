"""One session with one server, from its handshake to its end. A broken link is replaced, never mended."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol

import anyio
import httpx2
from mcp import Client
from mcp.client.session import ClientRequestContext
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import (
    ElicitRequestParams,
    ElicitResult,
    Implementation,
    PromptListChangedNotification,
    ResourceListChangedNotification,
    ToolListChangedNotification,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from entities.capabilities.mcp.endpoint import Endpoint
from entities.capabilities.mcp.failures import causes
from entities.capabilities.mcp.listings import ListedTool
from entities.capabilities.mcp.offering import masked, offering
from entities.capabilities.mcp.questions import CURRENT, QUESTION_SECONDS, Call
from entities.capabilities.mcp.readers import Reader, on_the_wire
from entities.capabilities.mcp.results import Outcome, read_outcome
from entities.capabilities.mcp.schemas import acceptable
from entities.capabilities.mcp.wire import Wire
from entities.interface import Redactor, ToolError

log = logging.getLogger(__name__)

OPEN_SECONDS = 60.0
"""For the handshake and the list of tools. A first `npx` or `uv run` downloads its server in that time."""
MAX_INSTRUCTION_CHARS = 2000

_RELIST_PAUSE_SECONDS = 1.0
_LIST_CHANGED = (ToolListChangedNotification, ResourceListChangedNotification, PromptListChangedNotification)


class SessionExpired(ToolError):
    """The server did not run the request, because it no longer knows the session."""


class Observer(Protocol):
    async def listed(self, tools: list[ListedTool], instructions: str) -> None: ...

    async def failed(self, error: str, seconds: float) -> None:
        """The server could not be reached, which took this long to find out."""

    def saw(self, error: BaseException) -> None: ...

    async def asked(self, calls: Sequence[Call], params: Mapping[str, Any]) -> Mapping[str, Any]:
        """The server has a question about one of these calls. Returns the reply."""


class Link:
    """Starts to connect as soon as it is made. Its methods raise `ToolError`, with credentials masked."""

    def __init__(
        self, endpoint: Endpoint, label: str, redactor: Redactor, auth: httpx2.Auth | None, observer: Observer
    ) -> None:
        self._redactor, self._observer = redactor, observer
        self._new_wire = partial(Wire, endpoint, label=label, redactor=redactor, auth=auth)
        self._transport = endpoint.transport
        self._wire = self._new_wire(endpoint.transport)
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + OPEN_SECONDS)
        self._client: Client | None = None
        self._settled, self._changed = asyncio.Event(), asyncio.Event()
        self._listing = asyncio.Lock()
        self._error: str | None = None
        self._users = 0
        self._calls: list[Call] = []
        self._readers: dict[str, Reader] = {}
        self.retired = False
        self.tools: list[ListedTool] = []
        self.task = asyncio.create_task(self._run())

    @property
    def is_open(self) -> bool:
        return self._client is not None and not self.retired

    def retire(self) -> None:
        """Take no more work, and close once the calls under way have ended."""
        self.retired = True
        if not self._users:
            self._scope.cancel()

    def close(self) -> None:
        self.retired = True
        self._scope.cancel()

    async def opened(self) -> None:
        await self._settled.wait()
        if self._error is not None:
            raise ToolError(self._error)

    async def relist(self) -> None:
        try:
            await self._request(self._list, OPEN_SECONDS)
        except ToolError:
            self.retire()
            raise

    async def call(
        self, call: Call, tool: str, arguments: dict[str, Any], seconds: float, meta: Any
    ) -> Outcome:
        async def send(client: Client) -> dict[str, Any]:
            with self._under_way(call):
                if reader := self._readers.get(tool):
                    return await reader.run(client, arguments, meta)
                return on_the_wire(await client.call_tool(tool, arguments, meta=meta))

        with self._in_use():
            result = await self._request(send, seconds, call)
            # A tool that adds tools says so before it answers, and the next turn should find them.
            if self._changed.is_set() or self._listing.locked():
                with suppress(ToolError):
                    await self.relist()
        return read_outcome(result, self._redactor)

    @contextmanager
    def _under_way(self, call: Call) -> Iterator[None]:
        """A server may go on with a call that was given up, and its question must not pass for another person's."""
        token, given_up = CURRENT.set(call), False
        self._calls.append(call)
        try:
            yield
        except asyncio.CancelledError:
            given_up = True
            raise
        finally:
            CURRENT.reset(token)
            call.limit = None
            if given_up:
                asyncio.get_running_loop().call_later(QUESTION_SECONDS, self._calls.remove, call)
            else:
                self._calls.remove(call)

    async def _elicit(self, context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
        asked = masked(on_the_wire(params), self._redactor)
        if "requestedSchema" in asked:
            asked["requestedSchema"] = acceptable(asked["requestedSchema"])
        call = CURRENT.get() or self._wire.related.get(context.request_id)
        reply = await self._observer.asked([call] if call else list(self._calls), asked)
        return ElicitResult.model_validate(reply)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self.retired:
                self.retire()

    async def _request(
        self, send: Callable[[Client], Awaitable[Any]], seconds: float, call: Call | None = None
    ) -> Any:
        if self._client is None or self._scope.cancel_called:
            raise SessionExpired("The connection was closed before the request was sent.")
        with self._in_use():
            try:
                async with asyncio.timeout(seconds) as limit:
                    if call:
                        call.limit = limit, seconds
                    return await send(self._client)
            except TimeoutError:
                raise ToolError(
                    f"It did not answer in {seconds:g} seconds. The outcome is unknown."
                ) from None
            except SessionNotFoundError:
                self.retired = True
                raise SessionExpired("It keeps forgetting its session.") from None
            except ConnectionClosedError as error:
                self.retired = True
                if self._scope.cancel_called:
                    await asyncio.wait([self.task])  # for the child's exit code and last words
                if any(isinstance(cause, httpx2.ConnectError) for cause in causes(error)):
                    raise ToolError(self._wire.explain(error)) from None
                raise ToolError(f"The outcome is unknown. {self._wire.explain(error)}") from None
            except Exception as error:
                self._observer.saw(error)
                raise ToolError(self._wire.explain(error, printed=False)) from None

    async def _run(self) -> None:
        started = time.monotonic()
        try:
            error = await self._try_each_way()
            if not self._settled.is_set():
                self._error = error
                await self._observer.failed(error, time.monotonic() - started)
        finally:
            self.retired = True
            if not self._settled.is_set():
                self._error = self._error or "The connection was closed."
                self._settled.set()

    async def _try_each_way(self) -> str:
        """Hold the first session that opens. Returns why the first way ended."""
        first: str | None = None
        error: Exception | None = None
        with self._scope:
            # The handshake comes first because older servers crash on `server/discover`, or never answer it.
            for transport, mode in [
                (self._transport, "legacy"),
                (self._transport, "auto"),
                ("sse", "legacy"),
            ]:
                if transport != self._transport and self._wire.status not in (404, 405):
                    break
                self._wire = self._new_wire(transport)
                try:
                    await self._hold(mode)
                except Exception as raised:
                    self._observer.saw(error := raised)
                first = first or self._wire.explain(error)
                if self._client is not None or not _was_turned_down(error):
                    break
        if anyio.current_time() >= self._scope.deadline:
            error = ToolError(f"It did not answer in {OPEN_SECONDS:g} seconds.")
        return first or self._wire.explain(error)

    async def _hold(self, mode: str) -> None:
        client = Client(
            self._wire.streams(self._lost),
            mode=mode,
            client_info=Implementation(name="populace", version="1"),
            message_handler=self._notice,
            elicitation_callback=self._elicit,
            validate_tool_results=False,
            cache=None,
        )
        async with client, anyio.create_task_group() as tasks:
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                tasks.start_soon(self._listen, client)
            await self._list(client)
            self._client, self._scope.deadline = client, math.inf
            self._settled.set()
            while True:
                await self._changed.wait()
                with suppress(ToolError):
                    await self.relist()
                await anyio.sleep(_RELIST_PAUSE_SECONDS)

    def _lost(self) -> None:
        if (
            self._client is not None
        ):  # before that, the handshake fails by itself, and another way may be tried
            self.close()

    async def _notice(self, message: object) -> None:
        if isinstance(message, _LIST_CHANGED):
            self._changed.set()

    async def _listen(self, client: Client) -> None:
        """From protocol 2026-07-28 on, changes are sent only to those who subscribe."""
        try:
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self._changed.set()
        except Exception as error:
            log.info("No longer told of changed tools: %s", type(error).__name__)

    async def _list(self, client: Client) -> None:
        async with self._listing:
            self._changed.clear()
            self.tools, self._readers = await offering(client, self._redactor)
            instructions = self._redactor(client.instructions or "")[:MAX_INSTRUCTION_CHARS].strip()
            await self._observer.listed(self.tools, instructions)


def _was_turned_down(error: Exception | None) -> bool:
    """Whether a server answered, and so might answer differently to another way of asking."""
    first = next(causes(error), None)
    return isinstance(first, MCPError) and not isinstance(first, ConnectionClosedError)
