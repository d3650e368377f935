"""Sending files: pages with the headers that confine them, and archives too large to hold in memory."""

import asyncio
from base64 import b64encode
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from aiohttp import web

CHUNK_BYTES = 2**20
SILENCE_SECONDS = 120.0


def allowed_script(script: str) -> str:
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"


def page_headers(media_type: str, policy: tuple[str, ...]) -> dict[str, str]:
    return {
        "Content-Type": f"{media_type}; charset=utf-8",
        "Content-Security-Policy": "; ".join(policy),
        "Cross-Origin-Opener-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }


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
