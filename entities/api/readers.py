"""Writing to a client that may have stopped reading."""

import asyncio
from collections.abc import Awaitable

from aiohttp import web

STUCK_SECONDS = 20.0


async def unless_stuck(request: web.Request, writing: Awaitable[None]) -> None:
    """A reader that takes nothing for so long is dropped, with what was buffered for it."""
    try:
        async with asyncio.timeout(STUCK_SECONDS):
            await writing
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionResetError("the client stopped reading") from None


async def write(request: web.Request, response: web.StreamResponse, text: str) -> None:
    """In pieces, so that a slow reader is not taken for a stuck one."""
    data = memoryview(text.encode())
    for start in range(0, len(data), 2**16):
        await unless_stuck(request, response.write(data[start : start + 2**16]))
