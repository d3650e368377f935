"""The text of any file that has some."""

import asyncio

from entities.base.text import decoded
from entities.capabilities.documents import converting
from entities.capabilities.web import child
from entities.capabilities.web.reading import parsers
from entities.interface import UserError


async def text_of(data: bytes, max_chars: int) -> str:
    """Raises `UserError`, with the reason in whole sentences."""
    if not converting.is_document(data):
        if (text := await asyncio.to_thread(decoded, data)) is None:
            raise UserError("It is not text, a picture or a document.")
        text = text[: max_chars + 1]
    else:
        try:
            async with parsers():
                text = str(await child.run(converting.SCRIPT, max_chars + 1, data))
        except child.Declined as error:
            raise UserError(str(error)) from None
        except child.Unreadable as error:
            raise UserError(f"Reading it {error}.") from None
    return text[:max_chars] + f"\n[Only the first {max_chars:,} characters are shown.]" * (
        len(text) > max_chars
    )
