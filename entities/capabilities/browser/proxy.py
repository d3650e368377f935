"""The browser's only way out: a SOCKS5 proxy (RFC 1928) that connects to nothing but what the guard resolved.

Playwright's request hooks would miss redirects and workers' sockets, and would leave the look-up to Chromium,
which could get another answer. A proxy is asked for every connection, by name.
"""

import asyncio
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress
from ipaddress import ip_address

from entities.base.tasks import Tasks
from entities.gates.addresses import Guard
from entities.interface import Refused, ToolError

MAX_CONNECTIONS = 128
MAX_BYTES = 200 * 2**20
"""From one call to the next, so that a page left open can't go on downloading."""
MAX_PROBLEMS = 100
HANDSHAKE_SECONDS = 10
CONNECT_SECONDS = 10
NEXT_ADDRESS_SECONDS = 3

_VERSION, _NO_AUTHENTICATION, _CONNECT = 5, 0, 1
_NAME, _ADDRESS_BYTES = 3, {1: 4, 4: 16}
_SUCCEEDED, _NOT_ALLOWED = (bytes([_VERSION, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))


class Proxy:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self.problems: dict[str, ToolError] = {}
        """By host, why connections failed. SOCKS can't tell the browser."""
        self._bytes = 0
        self._connections = Tasks()
        self._server: asyncio.Server | None = None

    async def start(self) -> str:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def renew(self, guard: Guard | None = None) -> None:
        """A call begins. Connections that an earlier guard admitted end with it."""
        self._bytes = 0
        self.problems.clear()
        if guard:
            self._guard = guard
            self._hang_up()

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._hang_up()

    def _hang_up(self) -> None:
        for connection in self._connections:
            connection.cancel()

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            return writer.close()
        self._connections.start(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError):
            host, port = await asyncio.wait_for(_handshake(reader, writer), HANDSHAKE_SECONDS)
            try:
                their_reader, their_writer = await self._connect(host, port)
            except ToolError as error:
                self._note(host, error)
                return writer.write(_NOT_ALLOWED)
            with closing(their_writer):
                writer.write(_SUCCEEDED)
                await asyncio.gather(
                    self._pump(host, reader, their_writer), self._pump(host, their_reader, writer)
                )

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                addresses = await self._guard.resolve(host, port)
                # The first address is the best; the last is the likeliest to be of the other IP version.
                *others, last = dict.fromkeys([addresses[0], *reversed(addresses)])
                for address in others:
                    with suppress(OSError):
                        return await asyncio.wait_for(
                            asyncio.open_connection(address, port), NEXT_ADDRESS_SECONDS
                        )
                return await asyncio.open_connection(last, port)
        except OSError as error:
            raise ToolError(f"{host} can't be reached: {error.strerror or 'it does not answer'}.") from None

    async def _pump(self, host: str, source: StreamReader, sink: StreamWriter) -> None:
        with closing(sink), suppress(OSError):
            while data := await source.read(2**16):
                self._bytes += len(data)
                if self._bytes > MAX_BYTES:
                    return self._note(
                        host, Refused(f"The page moved more than {MAX_BYTES // 2**20} MB.", "network")
                    )
                sink.write(data)
                await sink.drain()

    def _note(self, host: str, error: ToolError) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems[host] = error


async def _handshake(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    version, count = await reader.readexactly(2)
    if version != _VERSION or _NO_AUTHENTICATION not in await reader.readexactly(count):
        raise ValueError("not SOCKS5 without authentication")
    writer.write(bytes([_VERSION, _NO_AUTHENTICATION]))
    version, command, _, kind = await reader.readexactly(4)
    if (version, command) != (_VERSION, _CONNECT) or kind not in (_NAME, *_ADDRESS_BYTES):
        raise ValueError("not a request to connect")
    if kind == _NAME:
        host = (await reader.readexactly(ord(await reader.readexactly(1)))).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(_ADDRESS_BYTES[kind])))
    return host, int.from_bytes(await reader.readexactly(2))
