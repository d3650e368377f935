"""The words in a voice note, for the surface that takes it."""

import re

from entities.catalog.grants import granted
from entities.catalog.read import load_declaration
from entities.errors import UserError
from entities.site import Site
from entities.voice.client import ask
from entities.voice.settings import VoiceSettings


async def transcript(site: Site, entity: str, data: bytes) -> str | None:
    """What was said, or why that is unknown. None for an Entity without the `voice` family."""
    declaration = await site.store.read(
        lambda tx: load_declaration(tx, entity) if "voice" in granted(tx, entity) else None
    )
    if declaration is None or not (settings := declaration.section(VoiceSettings)).enabled:
        return None
    model, base_dir, max_seconds = settings.transcription_model, declaration.base_dir, settings.max_seconds
    language = re.split("[-_]", (settings.language or "").strip().lower())[0] or None
    try:
        heard = await ask(
            site, lambda models: models.transcribe(data, model, base_dir, language, max_seconds)
        )
    except UserError as error:
        return f"[It could not be transcribed. Tell the person why: {error}]"
    if heard.cut_at_seconds is None:
        return heard.text
    return f"{heard.text} [Only its first {heard.cut_at_seconds:.0f} seconds were transcribed.]"
