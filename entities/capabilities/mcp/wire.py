"""One transport to one server, with what the SDK would choke on mended on the way in."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import ContentBlock, JSONRPCRequest, JSONRPCResponse
from pydantic import TypeAdapter, ValidationError

from entities.base.json_size import json_chars
from entities.capabilities.mcp.endpoint import MAX_MESSAGE_BYTES, Endpoint
from entities.capabilities.mcp.failures import MAX_DETAIL_CHARS, explain
from entities.capabilities.mcp.http import Clients
from entities.capabilities.mcp.questions import CURRENT, Call
from entities.capabilities.mcp.schemas import acceptable
from entities.capabilities.mcp.stdio import Child
from entities.interface import Redactor

Streams = tuple[Any, Any]
"""To read from and to write to. The SDK keeps their types to itself."""

MAX_TOOLS = 1000
MAX_LISTING_CHARS = 4_000_000

_BLOCK: TypeAdapter[ContentBlock] = TypeAdapter(ContentBlock)


class Wire:
    def __init__(
        self, endpoint: Endpoint, transport: str, label: str, redactor: Redactor, auth: httpx2.Auth | None
    ) -> None:
        self._endpoint, self._transport, self._redactor, self._auth = endpoint, transport, redactor, auth
        self._child = Child(endpoint, label, redactor)
        self.status: int | None = None
        """Of the last message sent over HTTP, if that failed."""
        self.related: WeakValueDictionary[str | int, Call] = WeakValueDictionary()
        """For each of the server's requests that came in the HTTP answer to a call, that call."""

    @asynccontextmanager
    async def streams(self, on_end: Callable[[], None]) -> AsyncIterator[Streams]:
        mended, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()

        def end() -> None:
            mended.close()  # which fails every request that waits for an answer
            on_end()

        async with mended, incoming, self._open(end) as (read, write), anyio.create_task_group() as tasks:
            tasks.start_soon(self._relay, read, mended, end)
            yield incoming, write
            tasks.cancel_scope.cancel()

    def explain(self, error: BaseException | None, *, printed: bool = True) -> str:
        """Call it once the wire is closed, to have all that a dying child printed."""
        summary, _, detail = (self._child.ending or explain(error, self.status)).partition("\n")
        detail = self._redactor(detail)[:MAX_DETAIL_CHARS]
        last_words = self._child.printed[-MAX_DETAIL_CHARS:] if printed else ""
        return "\n".join(filter(None, [self._redactor(summary), detail, last_words]))

    def _open(self, on_end: Callable[[], None]) -> AbstractAsyncContextManager[Streams]:
        return self._child.streams() if self._transport == "stdio" else self._over_http(on_end)

    @asynccontextmanager
    async def _over_http(self, on_end: Callable[[], None]) -> AsyncIterator[Streams]:
        url, is_sse = self._endpoint.url, self._transport == "sse"

        async def note(response: httpx2.Response) -> None:
            posted = response.request.method == "POST"
            if posted or is_sse:
                self.status = response.status_code if response.is_error else None
            for_oauth = self._auth is not None and response.status_code in (401, 403, 404)
            if is_sse and posted and response.is_error and not for_oauth:
                on_end()  # the SDK would leave the caller waiting for an answer

        client = Clients(self._endpoint, self._redactor)(
            headers=self._endpoint.headers, auth=self._auth, event_hooks={"response": [note]}
        )
        if is_sse:
            async with sse_client(
                url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams:
                yield streams
        else:
            transport = streamable_http_client(
                url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
            )
            async with client, transport as streams:
                yield streams

    async def _relay(
        self, read: Any, mended: ObjectSendStream[SessionMessage | Exception], on_end: Callable[[], None]
    ) -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for item in read:
                message = item.message if isinstance(item, SessionMessage) else None
                if isinstance(message, JSONRPCResponse):
                    await _mend(message.result)
                elif isinstance(message, JSONRPCRequest) and self._transport == "http":
                    self.related.pop(message.id, None)
                    # The SDK reads each answer in the context of the task that made the request.
                    if call := read.last_context.get(CURRENT):
                        self.related[message.id] = call
                await mended.send(item)
        on_end()


async def _mend(result: dict[str, Any]) -> None:
    if isinstance(result.get("content"), list):
        result["content"] = [_mend_block(block) for block in result["content"]]
    elif "structuredContent" in result:
        result.setdefault("content", [])
    elif isinstance(result.get("tools"), list):
        result["tools"] = await anyio.to_thread.run_sync(_mend_tools, result["tools"])


def _mend_block(block: Any) -> Any:
    """The SDK refuses a whole result for one block that it does not know, so that one becomes text."""
    try:
        _BLOCK.validate_python(block, by_name=False)
        if "type" in block:
            return block
    except ValidationError:
        pass
    return {
        "type": "text",
        "text": block if isinstance(block, str) else json.dumps(block, ensure_ascii=False),
    }


def _mend_tools(tools: list[Any]) -> list[dict[str, Any]]:
    """The SDK refuses a whole page for one tool's flaw, so each is cut down to what is used, and made valid."""
    mended, size = [], 0
    for tool in tools[: MAX_TOOLS + 1]:
        if isinstance(tool, dict) and isinstance(tool.get("name"), str) and tool["name"]:
            schema, hints = acceptable(tool.get("inputSchema")), tool.get("annotations")
            mended.append(
                {
                    "name": tool["name"],
                    "description": tool["description"] if isinstance(tool.get("description"), str) else "",
                    "inputSchema": schema,
                    "annotations": {
                        "readOnlyHint": isinstance(hints, dict) and hints.get("readOnlyHint") is True
                    },
                }
            )
            if (size := size + json_chars([tool["name"], schema])) > MAX_LISTING_CHARS:
                break  # these are enough for the list to be refused
    return mended
