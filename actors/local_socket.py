"""A Unix socket to an actor on the same node, for the calls that every turn or wake makes.

A Ray call costs about 2 ms of CPU, and one on this socket a tenth of that. Ray still names, places and ends the actor,
and carries every call when there is no line. The socket lies beside Ray's own, and only its owner can open it.
"""

import asyncio
import pickle
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, cast

from entities.base.tasks import Tasks

METHODS = frozenset(
    {"nudge", "answer", "watch", "relay", "rouse", "until_live", "admit", "nudge_each", "departures"}
)
"""Each returns within a bounded time, so a call need not be cancelled."""
_LENGTH_BYTES = 4


class _End(asyncio.Protocol):
    """Sends and takes frames of a call's number and a value."""

    def __init__(self, take: Callable[[int, Any], None]) -> None:
        self._take, self._unread, self._unsent = take, bytearray(), bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= (end := _LENGTH_BYTES + int.from_bytes(unread[:_LENGTH_BYTES])):
            frame = pickle.loads(unread[_LENGTH_BYTES:end])
            del unread[:end]
            self._take(*frame)

    def send(self, number: int, value: object) -> None:
        frame = pickle.dumps((number, value))
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += len(frame).to_bytes(_LENGTH_BYTES) + frame

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, bytearray()
        if not self.transport.is_closing():
            self.transport.write(unsent)


class SocketClient(_End):
    """The caller's end."""

    def __init__(self) -> None:
        super().__init__(self._settle)
        self._numbers = count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    @classmethod
    async def open(cls, path: Path) -> "SocketClient | None":
        """None if the actor is on another node, or does not listen yet."""
        try:
            return (await asyncio.get_running_loop().create_unix_connection(cls, str(path)))[1]
        except OSError:
            return None

    async def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Raises `ConnectionError` if the actor ends first."""
        if self.transport.is_closing():
            raise ConnectionResetError
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self.send(number, (method, args, kwargs))
        return await answer

    def connection_lost(self, error: Exception | None) -> None:
        for number in list(self._waiting):
            self._settle(number, ConnectionResetError())

    def _settle(self, number: int, value: Any) -> None:
        answer = self._waiting.pop(number)
        if not answer.cancelled():
            (answer.set_exception if isinstance(value, Exception) else answer.set_result)(value)


class _Answering(_End):
    def __init__(self, actor: object) -> None:
        super().__init__(self._begin)
        self._actor = actor
        self._calls = Tasks()

    def _begin(self, number: int, call: Any) -> None:
        self._calls.start(self._answer(number, *call))

    async def _answer(self, number: int, method: str, args: Any, kwargs: Any) -> None:
        try:
            self.send(number, await getattr(self._actor, method)(*args, **kwargs))
        except Exception as error:
            self.send(number, error)


@asynccontextmanager
async def listening(path: Path, actor: object) -> AsyncIterator[None]:
    """Take new lines to this actor for the length of the block. If no socket can be made, callers use Ray."""
    with suppress(OSError):
        path.unlink(missing_ok=True)  # the supervisor keeps its id when Ray restarts it
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(path))
        path.chmod(0o600)  # before it listens
        await asyncio.get_running_loop().create_unix_server(lambda: _Answering(actor), sock=listener)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
