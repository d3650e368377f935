"""HTTP for the SDK that connects only to admitted addresses, and reads only so much."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable
from typing import Any

import httpcore2
import httpx2

from entities.capabilities.mcp.endpoint import MAX_MESSAGE_BYTES, SCHEMES, Endpoint
from entities.gates.addresses import Guard
from entities.interface import Redactor, Refused

CONNECT_SECONDS = 10.0

_SESSION = "mcp-session-id"


class RefusedByUs(httpx2.TransportError):
    """A request or an answer that we turned down. The message is our own."""


class _GuardedNetwork(httpcore2.AsyncNetworkBackend):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        try:
            *others, last = await asyncio.wait_for(self._guard.resolve(host, port), timeout)
        except OSError as error:
            raise httpcore2.ConnectError(f"{host} could not be looked up") from error
        network = httpcore2.AnyIOBackend()
        for address in others[:3]:
            try:
                return await network.connect_tcp(address, port, CONNECT_SECONDS / 3)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await network.connect_tcp(last, port, timeout)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise RefusedByUs(f"It sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB.")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


class _GuardedTransport(httpx2.AsyncHTTPTransport):
    """Every request passes here, be it a redirect or a step of OAuth. No proxy is used: it would do the connecting."""

    def __init__(self, guard: Guard, tls: ssl.SSLContext, redactor: Redactor) -> None:
        super().__init__(verify=tls, trust_env=False)
        self._guard, self._redactor = guard, redactor
        # httpx2 has no argument for the network backend.
        self._pool = httpcore2.AsyncConnectionPool(
            tls, max_connections=100, keepalive_expiry=4, network_backend=_GuardedNetwork(guard)
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self._redactor.add(request.headers.get("authorization", "").rpartition(" ")[2])
        request.headers["accept-encoding"] = "identity"  # so that the bound is on what ends up in memory
        try:
            self._guard.check_url(str(request.url), SCHEMES)
            response = await super().handle_async_request(request)
        except Refused as refusal:
            raise RefusedByUs(str(refusal)) from None
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            await response.aclose()
            raise RefusedByUs("It compressed its answer, though it was asked not to.")
        if not _is_event_stream(request, response):  # the SDK bounds each event
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream)
        # The specification says 404 for a forgotten session, but servers built from the TypeScript examples say 400.
        if response.status_code == 400 and _SESSION in request.headers:
            body = await response.aread()
            if b"session" in body.lower():
                response.status_code = 404
        return response


def _is_event_stream(request: httpx2.Request, response: httpx2.Response) -> bool:
    return (
        response.status_code == 200
        and "text/event-stream" in request.headers.get("accept", "")
        and response.headers.get("content-type", "").lower().startswith("text/event-stream")
    )


class Clients:
    """Makes the HTTP clients for one server."""

    def __init__(self, endpoint: Endpoint, redactor: Redactor) -> None:
        self._guard = Guard(endpoint.allow)
        self._guard.check_url(endpoint.url, SCHEMES)
        self._tls = httpx2.create_ssl_context()
        self._redactor = redactor

    def __call__(self, **options: Any) -> httpx2.AsyncClient:
        transport = _GuardedTransport(self._guard, self._tls, self._redactor)
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)  # each call has its own limit
        return httpx2.AsyncClient(transport=transport, timeout=timeout, trust_env=False, **options)
