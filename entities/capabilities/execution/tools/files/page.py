"""Reads one page of a file of any size, and says how to read on."""

import glob
import posixpath
import re
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from itertools import islice

from entities.capabilities.execution.interface import Execution
from entities.capabilities.execution.survey import Query
from entities.capabilities.execution.tools.files.edit import refuse_utf16
from entities.capabilities.execution.tools.files.review import numbered
from entities.capabilities.execution.workspace import Chunk
from entities.interface import Image, Result, ToolError

MAX_IMAGE_BYTES = 20_000_000
"""The runner scales a picture down to what providers take."""

_SCAN_BYTES = 4 * 2**20
_MAX_SCAN_BYTES = 256 * 2**20
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


async def read_page(
    execution: Execution,
    path: str,
    room: int,
    first: int,
    last: int | None,
    offset: int | None,
    redact: Callable[[str], str],
) -> Result:
    """Lines are numbered, unless it reads from an `offset`."""
    head = await _chunk(execution, path, 0, 8192)
    for media_type, magic in _IMAGES.items():
        if re.match(magic, head.data, re.S):
            data = await execution.read(path, MAX_IMAGE_BYTES)
            return Result(
                f"{path}: {media_type}, {len(data):,} bytes", (Image(media_type, b64encode(data).decode()),)
            )
    refuse_utf16(head.data)
    if b"\0" in head.data:
        raise ToolError(f"{path} is a binary file of {head.size:,} bytes, not text or an image.")
    if not head.size:
        return Result("[The file is empty.]")
    start = await _offset_of_line(execution, path, first) if offset is None else offset
    chunk = await _chunk(execution, path, start, room)
    if not chunk.data:
        raise ToolError(f"{path} ends before that. It has {chunk.size:,} bytes.")
    page = chunk.data if last is None else b"".join(islice(BytesIO(chunk.data), last - first + 1))
    page = page if offset is not None else _leaving_room_for_numbers(page, first, room)
    more = ""
    if start + len(page) < chunk.size:
        page = page[: _break_in(page)]
        by_line = offset is None and page.endswith(b"\n")
        line = first + page.count(b"\n")
        onward = f"start_line={line}" if by_line else f"offset={start + len(page)}"
        more = f"\n[{chunk.size - start - len(page):,} more bytes. Read on with {onward}.]"
    text = redact(page.decode("utf-8-sig", "replace"))  # with numbers, a secret of several lines would pass
    if offset is None:
        text = numbered(text.removesuffix("\n").split("\n"), first)
    return Result(text + more)


def _leaving_room_for_numbers(page: bytes, first: int, room: int) -> bytes:
    size = 0
    for number, line in enumerate(BytesIO(page), first):
        room -= len(line) + len(str(number)) + 1
        if room < 0 and size:
            break
        size += len(line)
    return page[:size]


def _break_in(page: bytes) -> int:
    """After the last whole line, or in a line too long for the page, before its last character."""
    if end := page.rfind(b"\n") + 1:
        return end
    return max(1, len(page.rstrip(bytes(range(0x80, 0xC0)))) - 1)


async def _offset_of_line(execution: Execution, path: str, line: int) -> int:
    offset, ahead = 0, line - 1
    while ahead:
        if offset >= _MAX_SCAN_BYTES:
            raise ToolError(f"Line {line} is too far into {path} to count to. Give `offset`.")
        if not (data := (await _chunk(execution, path, offset, _SCAN_BYTES)).data):
            raise ToolError(f"{path} ends before line {line}, after {line - 1 - ahead} whole lines.")
        if (count := data.count(b"\n")) >= ahead:
            return offset + len(data) - len(data.split(b"\n", ahead)[-1])
        offset, ahead = offset + len(data), ahead - count
    return offset


async def _alike(execution: Execution, path: str) -> str:
    with suppress(ToolError):
        if (name := posixpath.basename(path)) and (
            found := (await execution.survey(Query("names", glob=glob.escape(name), limit=5))).found
        ):
            return f"Did you mean {' or '.join(each.path for each in found)}?"
    return "Call list_directory to see what there is."


async def _chunk(execution: Execution, path: str, offset: int, limit: int) -> Chunk:
    if (chunk := await execution.read_chunk(path, offset, limit)) is None:
        raise ToolError(f"{path}: no such file. {await _alike(execution, path)}")
    return chunk
