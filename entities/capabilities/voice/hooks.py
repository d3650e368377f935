import re

from entities.capabilities.voice.client import ask
from entities.capabilities.voice.settings import VoiceSettings
from entities.interface import Attachment, Declaration, Services, UserError


async def read_file(site: Services, declaration: Declaration, file: Attachment, data: bytes) -> str | None:
    """What was said in a voice note, or why that is unknown."""
    if file.voice_seconds is None or not (settings := declaration.section(VoiceSettings)).enabled:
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
