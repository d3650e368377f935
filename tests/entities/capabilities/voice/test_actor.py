import asyncio
import os
from pathlib import Path
from threading import Event

import numpy as np
import pytest

from entities.capabilities.voice import audio
from entities.capabilities.voice.actor import NAME, Limits, VoiceModels
from entities.capabilities.voice.model_cache import ModelCache
from entities.capabilities.voice.settings import DEFAULT_VOICE, VoiceError
from entities.services.site import Unreachable
from tests.support.speech import WHISPER

SILENCE = audio.encode(np.zeros(32_000, np.float32), 16_000)


async def test_silence_is_not_given_words(site, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "true")
    models = VoiceModels(NAME, site)
    with pytest.raises(VoiceError, match="No speech"):
        await models.transcribe(SILENCE, WHISPER, Path(), "en", 60)
    with pytest.raises(VoiceError, match=r"tools\.voice\.language"):
        await models.transcribe(SILENCE, WHISPER, Path(), "klingon", 60)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


async def test_a_slow_download_is_shared_and_outlasts_its_requests(site, monkeypatch):
    arrived, started = Event(), []

    def download(*_):
        started.append(True)
        arrived.wait(60)

    monkeypatch.setattr(ModelCache, "voice", download)
    models = VoiceModels(NAME, site, Limits(idle_seconds=0.01, request_seconds=0.2, requests=2))
    requests = [asyncio.ensure_future(models.speak("Hello.", DEFAULT_VOICE, Path())) for _ in range(3)]
    life = asyncio.ensure_future(models.serve())
    first, second, third = map(str, await asyncio.gather(*requests, return_exceptions=True))
    assert "still downloading" in first and first == second and "2 requests are waiting" in third
    assert not life.done()
    arrived.set()
    await life
    assert len(started) == 1
    with pytest.raises(Unreachable):
        await models.voices()


async def test_a_damaged_voice_is_an_error_and_the_actor_goes_on(site, tmp_path):
    (tmp_path / "bad.onnx").write_text("no model")
    (tmp_path / "bad.onnx.json").write_text("{}")
    models = VoiceModels(NAME, site)
    with pytest.raises(VoiceError, match="failed with"):
        await models.speak("Hello.", "bad.onnx", tmp_path)
    assert DEFAULT_VOICE in [voice.voice_id for voice in await models.voices()]


async def test_speech_has_a_longest_length(site, monkeypatch):
    monkeypatch.setattr("entities.capabilities.voice.engines.MAX_SPOKEN_SECONDS", 1)
    with pytest.raises(VoiceError, match="seconds to say"):
        await VoiceModels(NAME, site).speak("Hello there. " * 200, DEFAULT_VOICE, Path())


async def test_a_transcription_that_runs_out_of_time_gives_its_start(site, person):
    words, _ = audio.decode(person.say("Please tell me when the next train leaves."), 60)
    pause = np.zeros(20 * audio.WHISPER_RATE, np.float32)
    note = audio.encode(np.concatenate([words, pause]), audio.WHISPER_RATE)
    heard = await VoiceModels(NAME, site, Limits(hearing_seconds=0)).transcribe(
        note, WHISPER, Path(), "en", 60
    )
    assert heard.text and 0 < heard.cut_at_seconds < 20
