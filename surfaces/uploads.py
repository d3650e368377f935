"""Turns the files that a person sends, through any surface, into part of a message."""

import asyncio
from codecs import getincrementaldecoder
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from entities import attachments, pictures
from entities.attachments import Attachment
from entities.site import Site
from entities.voice.hearing import transcript

MAX_READ_BYTES = 16_000


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    data: bytes
    media_type: str | None = None
    voice_seconds: float | None = None


async def take(site: Site, entity: str, person: str, uploads: Sequence[Upload]) -> dict[str, Any]:
    """Store the files, and return what they add to a message's body."""
    files, images = [], []
    for upload in uploads:
        kept = await asyncio.to_thread(
            attachments.keep,
            *(site.home.folder(entity), person, upload.name, upload.data, upload.media_type),
            sent=True,
            voice_seconds=upload.voice_seconds,
        )
        if picture := await asyncio.to_thread(pictures.from_bytes, upload.data):
            images.append(asdict(picture))
        else:
            kept = replace(kept, text=await _words_in(site, entity, kept, upload.data))
        files.append(asdict(kept))
    return {"files": files, "images": images} if files else {}


async def _words_in(site: Site, entity: str, file: Attachment, data: bytes) -> str | None:
    """What the model reads of a file. Every voice note that an Entity is sent passes through here."""
    if file.voice_seconds is not None:
        return await transcript(site, entity, data)
    if file.media_type == "application/pdf":
        return None
    try:
        text = getincrementaldecoder("utf-8-sig")().decode(data[:MAX_READ_BYTES])
    except UnicodeDecodeError:
        return None
    if "\0" in text:
        return None
    return text + f"\n[Only the first {MAX_READ_BYTES:,} bytes are shown.]" * (len(data) > MAX_READ_BYTES)
