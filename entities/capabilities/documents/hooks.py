from entities.interface import Attachment, Declaration, Services, granted

MAX_CHARS = 16_000


async def read_file(site: Services, declaration: Declaration, file: Attachment, data: bytes) -> str | None:
    from entities.capabilities.documents.reading import text_of

    if file.voice_seconds is not None:
        return None
    if data.startswith(b"%PDF-") and "pdf" in await site.store.read(granted, declaration.id):
        return None  # read_pdf takes a password, and passes over scanned pages
    return await text_of(data, MAX_CHARS) or "[The file is empty.]"
