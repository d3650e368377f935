"""Speaking in voice notes. With this family an Entity also hears them, and answers them aloud."""

import asyncio
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from entities.base import attachments
from entities.capabilities.voice import choice
from entities.capabilities.voice.client import ask
from entities.capabilities.voice.settings import DEFAULT_VOICE, MAX_SPOKEN_CHARS, VOICE_NAME, VoiceSettings
from entities.interface import (
    Arguments,
    Attachment,
    Commit,
    Context,
    Family,
    Result,
    Said,
    Tx,
    UserError,
    missing_extra,
    tool,
)
from entities.services.progress import Progress


def _voice_name(name: str) -> str:
    if (name := name.strip()) and not VOICE_NAME.fullmatch(name):
        raise ValueError(f"expected a name from list_tts_voices, such as {DEFAULT_VOICE}")
    return name


VoiceName = Annotated[str, AfterValidator(_voice_name)]


class Speak(Arguments):
    text: str = Field(min_length=1, max_length=MAX_SPOKEN_CHARS)
    voice_id: VoiceName | None = Field(None, description="For this note only. Default: your own voice.")


class Search(Arguments):
    query: str = Field("", max_length=200, description="A language, a country or a name.")
    limit: int = Field(25, ge=1, le=100)


class Choose(Arguments):
    voice_id: VoiceName = Field(description="From list_tts_voices.")


def _other_voice(ctx: Context, arguments: Speak | Choose) -> str | None:
    if ctx.origin.role == "guest" and arguments.voice_id:
        return "it may download another voice, and the person who asked is a guest"
    return None


async def _record(ctx: Context, text: str, voice_id: str | None = None) -> Attachment:
    voice = voice_id or await ctx.site.store.read(choice.current, ctx.entity)
    speech = await ask(ctx.site, lambda models: models.speak(ctx.redactor(text), voice, ctx.entity.base_dir))
    return await asyncio.to_thread(
        attachments.keep,
        ctx.folder,
        ctx.origin.person,
        "voice.ogg",
        speech.ogg,
        "audio/ogg",
        voice_seconds=speech.seconds,
    )


@tool(Speak, repeatable=True, gate=_other_voice)
async def speak(ctx: Context, arguments: Speak) -> Result:
    """Send the person a voice note that says this text."""
    note = await _record(ctx, arguments.text, arguments.voice_id)
    return Result(f"Sent a voice note of {note.voice_seconds:.0f} s.", files=(note,))


@tool(Search, repeatable=True)
async def list_tts_voices(ctx: Context, arguments: Search) -> dict[str, Any]:
    """Show your current voice, and the voices that you could speak in."""
    voices = await ask(ctx.site, lambda models: models.voices())
    found = [voice for voice in voices if voice.matches(arguments.query)]
    return {
        "current": await ctx.site.store.read(choice.current, ctx.entity),
        "matched": len(found),
        "voices": [
            {"voice_id": voice.voice_id, "language": voice.language, "megabytes": voice.megabytes}
            for voice in found[: arguments.limit]
        ],
    }


@tool(Choose, repeatable=True, gate=_other_voice)
async def set_tts_voice(ctx: Context, arguments: Choose) -> Commit:
    """Speak in this voice from now on, to everyone."""
    voice_id = await ask(ctx.site, lambda models: models.prepare_voice(arguments.voice_id))

    def choose(tx: Tx) -> str:
        choice.choose(tx, ctx.entity, voice_id)
        return f"Your voice is now {voice_id}."

    return Commit(choose)


async def _answer_aloud(ctx: Context, progress: Progress, answer: str) -> Said | None:
    was_spoken_to, has_spoken = (
        any(file.voice_seconds is not None for file in files)
        for files in (progress.received.files, progress.files)
    )
    if has_spoken or not was_spoken_to or not ctx.entity.section(VoiceSettings).answer_aloud:
        return None
    is_cut = len(answer) > MAX_SPOKEN_CHARS
    try:
        note = await _record(ctx, answer[:MAX_SPOKEN_CHARS].rsplit(None, 1)[0] if is_cut else answer)
    except UserError as error:
        return Said(text=ctx.redactor(f"This answer comes without a voice note. {error}"))
    return Said(text="The voice note holds only the start of this answer." * is_cut, files=(note,))


FAMILY = Family(
    "Hearing voice notes, and speaking in them",
    [speak, list_tts_voices, set_tts_voice],
    switch=VoiceSettings,
    extra="voice",
    lacks=lambda *_: missing_extra("voice"),
    before_reply=_answer_aloud,
)
