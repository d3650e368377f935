"""Reads the JSON that a client sends."""

import re
from codecs import BOM_UTF8

from aiohttp import web

from entities.base.errors import TooLarge
from entities.base.json_size import MAX_VALUES, check_values

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_HALF_A_PAIR = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F][0-9a-fA-F]{2})"
)


async def read_body(request: web.Request, limit: int, max_values: int) -> bytes:
    return storable_json((await read_bytes(request, limit)).removeprefix(BOM_UTF8), max_values) or b"{}"


async def read_bytes(request: web.Request, limit: int) -> bytes:
    body = bytearray()
    while max(len(body), request.content_length or 0) <= limit:
        if not (chunk := await request.content.readany()):
            return bytes(body)
        body += chunk
    raise TooLarge(f"This request's body may have {limit // 2**20} MiB at most.")


def storable_json(text: str | bytes, max_values: int = MAX_VALUES) -> bytes:
    """Half of a surrogate pair, as left by a client that cuts text in an emoji, becomes U+FFFD."""
    data = text.encode() if isinstance(text, str) else text
    check_values(data, max_values)
    if not _SURROGATE.search(data):
        return data
    mended = bytearray(data)  # in place, since `sub` takes 100 bytes or more for each match
    for half in _HALF_A_PAIR.finditer(data.replace(rb"\\", b"__")):
        mended[half.start() : half.end()] = rb"\ufffd"
    return bytes(mended)
