"""`tools.voice`, and what bounds a voice."""

import re
from typing import ClassVar

from pydantic import Field

from entities.base.errors import UserError
from entities.config.section import Switch

DEFAULT_VOICE = "en_US-ljspeech-medium"
VOICE_NAME = re.compile(r"[a-z]{2,3}_[a-z]{2}-\w{1,60}-(x_low|low|medium|high)", re.IGNORECASE)
"""A voice of piper's catalog. It is all that a tool may name, so no argument becomes a path."""
MAX_SPOKEN_CHARS = 3000


class VoiceError(UserError):
    """Something could not be heard or spoken. The message says why."""


class VoiceSettings(Switch):
    path: ClassVar[str] = "tools.voice"

    voice_id: str | None = Field(
        DEFAULT_VOICE, max_length=1024, description="A piper voice, by name or as the path of its .onnx file."
    )
    transcription_model: str = Field(
        "openai/whisper-base", min_length=1, max_length=1024, description="Whisper, by hub name or folder."
    )
    language: str | None = Field(None, max_length=20, description="Such as `de`. Default: detected.")
    max_seconds: float = Field(300, gt=0, le=1800, description="How much of a voice note is transcribed.")
    answer_aloud: bool = Field(True, description="Answer a voice note with a voice note, besides the text.")
