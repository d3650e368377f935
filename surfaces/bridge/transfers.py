"""Files that are too large to hold in memory, on their way through the bridge."""

import asyncio
from contextlib import suppress
from pathlib import Path

from aiohttp import web

CHUNK_BYTES = 2**20
SILENCE_SECONDS = 120.0


async def send_zip(request: web.Request, path: Path, name: str) -> web.StreamResponse:
    """Returns once the file has been read, so the caller may then delete it."""
    response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{name}"'})
    response.force_close()  # so that a reader that was given up on sees the end
    with path.open("rb") as file, suppress(ConnectionError, TimeoutError):
        response.content_type, response.content_length = "application/zip", path.stat().st_size
        await response.prepare(request)
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            await asyncio.wait_for(response.write(chunk), SILENCE_SECONDS)
    return response
