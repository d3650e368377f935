"""The real speech models, and a person who talks and listens with them."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Event

from entities.base.errors import UserError
from entities.capabilities.voice.model_cache import ModelCache
from tests.support.programs import missing

ROOT = Path(__file__).parents[2]
WHISPER = "openai/whisper-tiny"
OTHER_VOICE = "en_US-john-medium"
SPEAKING = {"grants": ["voice"], "tools": {"voice": {"transcription_model": WHISPER}}}


class Person:
    def __init__(self):
        if not find_spec("piper"):
            missing("the voice extra")
        for hf_home in filter(None, (os.environ.get("HF_HOME"), str(ROOT / ".cache/huggingface"))):
            self.environ = {"HF_HOME": hf_home, "HF_HUB_OFFLINE": "1"}
            with suppress(UserError):
                model_cache = ModelCache(self.environ)
                self.voice, self.whisper = (
                    model_cache.voice(OTHER_VOICE, ROOT),
                    model_cache.whisper(WHISPER, ROOT),
                )
                break
        else:
            missing("the speech models (.ci/setup.d/voice.sh)")
        from entities.capabilities.voice.engines import Engines

        self._engines = Engines()

    def say(self, text):
        return self._engines.speak(self.voice, text, Event()).ogg

    def hear(self, ogg):
        return self._engines.transcribe(self.whisper, ogg, "en", 60, Event()).text.lower()


def mostly(heard, said):
    """Piper never says a thing the same way twice, and the smallest Whisper misses a word now and then."""
    words = [word.strip(".,?!*") for word in said.lower().split()]
    return sum(word in heard.lower() for word in words) >= 0.6 * len(words)
