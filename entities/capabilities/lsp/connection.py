"""pygls's JSON-RPC, carried by an execution client's process and not by a child of its own."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.io_ import run_async
from pygls.protocol import (
    JsonRPCNotification,
    JsonRPCRequestMessage,
    JsonRPCResponseMessage,
    default_converter,
)

from entities.capabilities.execution.interface import Process
from entities.capabilities.lsp.ended import Ended
from entities.interface import ToolError

MAX_MESSAGE_BYTES = 32 * 2**20

_ASK_AGAIN = (-32800, -32801, -32802)
"""RequestCancelled, ContentModified and ServerCancelled: the server's view changed under the request."""
_MAX_ATTEMPTS = 8
_LAST_WORDS_SECONDS = 5

# It logs each message that it sends, with whole files in it, and each notification that has no handler.
logging.getLogger("pygls").setLevel(logging.CRITICAL)


class _Reader(asyncio.StreamReader):
    async def readexactly(self, n: int) -> bytes:
        if n > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message of {n:,} bytes, where the limit is {MAX_MESSAGE_BYTES:,}")
        return await super().readexactly(n)


class _Outbox(asyncio.Queue[bytes]):
    def write(self, data: bytes) -> None:
        self.put_nowait(data)

    def close(self) -> None:
        pass


def plain_client() -> JsonRPCClient:
    """One that leaves payloads as JSON, so that a server's small departure from the schema loses no reply."""
    converter = default_converter()  # type: ignore[no-untyped-call]
    for kind in (JsonRPCNotification, JsonRPCRequestMessage):
        converter.register_structure_hook(kind, lambda data, cls: cls(**{"params": None, **data}))
    converter.register_structure_hook(
        JsonRPCResponseMessage, lambda data, cls: cls(**{"result": None, **data})
    )
    return JsonRPCClient(converter_factory=lambda: converter)


class Connection:
    def __init__(
        self, name: str, client: JsonRPCClient, process: Process, handlers: Mapping[str, Callable[[Any], Any]]
    ) -> None:
        self._name, self._process, self._protocol = name, process, client.protocol
        for method, handler in handlers.items():
            client.feature(method)(_as_function(handler))
        self._outbox = _Outbox()
        self._protocol.set_writer(self._outbox)
        self._end = asyncio.create_task(self._carry())

    @property
    def open(self) -> bool:
        return not self._end.done()

    def notify(self, method: str, params: Any) -> None:
        self._protocol.notify(method, params)

    async def request(self, method: str, params: Any) -> Any:
        for attempt in range(_MAX_ATTEMPTS):
            try:
                return await self.until(self._protocol.send_request_async(method, params))
            except JsonRpcException as error:
                if error.code not in _ASK_AGAIN:
                    raise ToolError(f"{self._name} could not answer: {error.message}") from None
            await asyncio.sleep(0.05 * 2**attempt)
        raise ToolError(f"{self._name} keeps dropping the request. Try again in a moment.")

    async def until(self, future: asyncio.Future[Any]) -> Any:
        """The future's result, unless the server ends first."""
        try:
            await asyncio.wait([future, self._end], return_when=asyncio.FIRST_COMPLETED)
            return future.result() if future.done() else self._raise_end()
        finally:
            future.cancel()

    async def close(self) -> None:
        self._end.cancel()
        await self._process.kill()
        await asyncio.wait([self._end])

    def _raise_end(self) -> NoReturn:
        raise Ended(f"{self._name} was stopped.") if self._end.cancelled() else self._end.result()

    async def _carry(self) -> Ended:
        reader = _Reader()
        pumps = [asyncio.create_task(self._receive(reader)), asyncio.create_task(self._send())]
        try:
            with suppress(asyncio.IncompleteReadError):
                await run_async(threading.Event(), reader, self._protocol)
            outcome = await self._process.wait(_LAST_WORDS_SECONDS)
            ended = Ended(f"{self._name} ended with exit code {outcome.exit_code}.", outcome)
        except ValueError as error:
            ended = Ended(f"{self._name} was stopped for what it sent ({error}).")
        except ToolError as error:
            ended = Ended(f"{self._name} is out of reach. {error}")
        finally:
            for pump in pumps:
                pump.cancel()
        await self._process.kill()
        return ended

    async def _receive(self, reader: _Reader) -> None:
        try:
            while data := await self._process.receive():
                reader.feed_data(data)
                await asyncio.sleep(0)  # `receive` need not yield, and the reader must keep up
            reader.feed_eof()
        except ToolError as error:
            reader.set_exception(error)

    async def _send(self) -> None:
        with suppress(ToolError):
            while True:
                batch = [await self._outbox.get()]
                batch += [self._outbox.get_nowait() for _ in range(self._outbox.qsize())]
                await self._process.send(b"".join(batch))
        # With a message lost, no later answer could be trusted.
        await self._process.kill()


def _as_function(handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """pygls sets attributes on a handler, which a bound method does not take."""
    return lambda params: handler(params)
