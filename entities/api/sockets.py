"""What the bridge's WebSockets share: signing in, running both ways, and closing."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import cast

from aiohttp import WSCloseCode, web
from pydantic import ValidationError

from entities.api.access import bearer
from entities.api.routing import MAX_BODY_BYTES, Call, Shape
from entities.base.errors import StoreUnavailable, Unauthorized, UserError
from entities.base.events import to_json

SIGN_IN_SECONDS = 10.0
MAX_SIGN_IN_BYTES = 4096


class SignIn(Shape):
    token: str


class _ReadLimit(asyncio.Protocol):
    """Stands before a connection's own protocol until it has signed in, and stops reading past the limit."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._left = transport, MAX_SIGN_IN_BYTES
        self._own = cast(asyncio.Protocol, transport.get_protocol())
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._left -= len(data)
        self._own.data_received(data)
        if self._left < 0:
            self._transport.pause_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._own.connection_lost(exc)

    def lift(self) -> None:
        self._transport.set_protocol(self._own)
        self._transport.resume_reading()


async def serve(
    call: Call,
    admit: Callable[[Call], Awaitable[object]],
    session: Callable[[web.WebSocketResponse, str], Awaitable[None]],
) -> web.WebSocketResponse:
    """`admit` may refuse a token in the header while HTTP can still say so. `session` is given the token."""
    socket = web.WebSocketResponse(heartbeat=30, max_msg_size=MAX_BODY_BYTES)
    secret = bearer(call.request.headers.get("Authorization", ""))
    if secret or not socket.can_prepare(call.request).ok:
        await admit(replace(call, token=await call.access.identify(secret)))
    await socket.prepare(call.request)
    with suppress(ConnectionError):
        try:
            await session(socket, secret or await _signed_in(call, socket))
        except UserError as error:
            await send_error(socket, error, final=True)
            await socket.close(code=WSCloseCode.POLICY_VIOLATION)
        except StoreUnavailable:
            await socket.close(code=WSCloseCode.TRY_AGAIN_LATER)
    return socket


async def until_one_ends(*halves: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(half) for half in halves]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def send_error(socket: web.WebSocketResponse, error: UserError, *, final: bool = False) -> None:
    """After a `final` one the socket closes, and opening it again would not help."""
    body = {"code": error.code, "message": str(error)}
    await socket.send_str(to_json({"type": "error", "error": body, "final": final}))


async def _signed_in(call: Call, socket: web.WebSocketResponse) -> str:
    if call.request.transport is None:
        raise ConnectionResetError
    rationed = _ReadLimit(call.request.transport)
    try:
        frame = await socket.receive_str(timeout=SIGN_IN_SECONDS)
        secret = SignIn.model_validate_json(frame[:MAX_SIGN_IN_BYTES]).token
    except (TimeoutError, TypeError, ValidationError):
        raise Unauthorized('The first frame must be {"token": "…"}.') from None
    await call.access.identify(secret)
    rationed.lift()
    return secret
