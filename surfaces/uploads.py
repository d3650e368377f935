"""Turns the files that a person sends, through any surface, into part of a message."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from entities.base import attachments, pictures
from entities.base.attachments import Attachment
from entities.base.errors import UserError
from entities.services.site import Services
from entities.store.declarations import granted, require_declaration
from entities.tools.hooks import READ_FILE


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    data: bytes
    media_type: str | None = None
    voice_seconds: float | None = None


async def take(site: Services, entity: str, person: str, uploads: Sequence[Upload]) -> dict[str, Any]:
    """Store the files, and return what they add to a message's body."""
    files, images = [], []
    for upload in uploads:
        kept = await asyncio.to_thread(
            attachments.keep,
            *(site.home.folder(entity), person, upload.name, upload.data, upload.media_type),
            sent=True,
            voice_seconds=upload.voice_seconds,
        )
        try:
            if picture := await asyncio.to_thread(pictures.read, upload.data):
                images.append(asdict(picture))
            else:
                kept = replace(kept, text=await _words_in(site, entity, kept, upload.data))
        except UserError as error:
            kept = replace(kept, unread=str(error))
        files.append(asdict(kept))
    return {"files": files, "images": images} if files else {}


async def _words_in(site: Services, entity: str, file: Attachment, data: bytes) -> str | None:
    """What the model reads of a file."""
    readers = await site.store.read(
        lambda tx: (found := require_declaration(tx, entity), READ_FILE.active(found, granted(tx, entity)))
    )
    for read_file in readers[1].values():
        if (text := await read_file(site, readers[0], file, data)) is not None:
            return text
    return None
