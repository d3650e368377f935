"""Piper and faster-whisper at work. Each call blocks, and gives up between steps once `stop` is set."""

import json
import os
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np

from entities.capabilities.voice import audio
from entities.capabilities.voice.reading import passages
from entities.capabilities.voice.recordings import Speech, Transcript
from entities.capabilities.voice.settings import VoiceError

if TYPE_CHECKING:
    from piper import PiperVoice

THREADS = max(1, min(4, (os.cpu_count() or 1) // 2))
"""For each of the two, which run side by side. More threads than free cores spend their time waiting."""
LOADED_VOICES = 4
LOADED_WHISPERS = 2
MAX_SPOKEN_SECONDS = 300
PAUSE_SECONDS = 0.2
FINISHED_ANYWAY_SECONDS = 5
"""A transcription that is this near its end does not stop."""


class Engines:
    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = (
            "1"  # else ONNX Runtime reports to Microsoft, from its import on
        )
        self._voice = lru_cache(LOADED_VOICES)(_load_voice)
        self._whisper = lru_cache(LOADED_WHISPERS)(_load_whisper)

    def speak(self, path: Path, markdown: str, stop: Event) -> Speech:
        voice = self._voice(path)
        rate, count = voice.config.sample_rate, 0
        parts, pause = [], np.zeros(int(PAUSE_SECONDS * rate), np.float32)
        for sentence in (one for passage in passages(markdown) for one in voice.synthesize(passage)):
            parts += [sentence.audio_float_array, pause]
            count += len(parts[-2]) + len(pause)
            if stop.is_set() or count > MAX_SPOKEN_SECONDS * rate:
                raise VoiceError(f"That takes more than {MAX_SPOKEN_SECONDS} seconds to say.")
        if not parts:
            raise VoiceError("It holds no words to read aloud.")
        return Speech(audio.encode(np.concatenate(parts), rate), round(count / rate, 2))

    def transcribe(
        self, folder: Path, data: bytes, language: str | None, max_seconds: float, stop: Event
    ) -> Transcript:
        samples, is_cut = audio.decode(data, max_seconds)
        whisper = self._whisper(folder)
        if language and language not in whisper.supported_languages:
            raise VoiceError(f"tools.voice.language: this Whisper model does not know {language!a}.")
        # Given silence, or its own last words as a prompt, Whisper makes things up.
        segments, about = whisper.transcribe(
            samples, language, beam_size=1, vad_filter=True, condition_on_previous_text=False
        )
        words, cut_at = [], max_seconds if is_cut else None
        for segment in segments:
            words += segment.text.split()
            if stop.is_set() and about.duration - segment.end > FINISHED_ANYWAY_SECONDS:
                cut_at = segment.end
                break
        if not words:
            raise VoiceError("No speech was heard in it.")
        return Transcript(" ".join(words), cut_at)


def _load_voice(path: Path) -> "PiperVoice":
    from onnxruntime import InferenceSession, SessionOptions  # type: ignore[import-untyped]
    from piper import PiperConfig, PiperVoice

    config, options = PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes())), SessionOptions()
    options.intra_op_num_threads = THREADS
    return PiperVoice(InferenceSession(path, options, ["CPUExecutionProvider"]), config)


def _load_whisper(folder: Path) -> Any:
    from faster_whisper import WhisperModel

    return WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=THREADS)
