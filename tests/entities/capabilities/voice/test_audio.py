import wave
from io import BytesIO

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entities.capabilities.voice import audio
from entities.capabilities.voice.settings import VoiceError

TONE = np.sin(np.arange(96_000) * 2 * np.pi * 440 / 48_000).astype(np.float32) / 2
OGG = audio.encode(TONE, 48_000)


def recorded(container, codec):
    written, frame = BytesIO(), av.AudioFrame.from_ndarray(np.stack([TONE, TONE]), "fltp", "stereo")
    frame.sample_rate, frame.pts = 48_000, 0
    with av.open(written, "w", container) as file:
        stream = file.add_stream(codec, 48_000)
        file.mux(stream.encode(frame) + stream.encode(None))
    return written.getvalue()


@pytest.mark.parametrize(
    "kind", ["ogg libopus", "webm libopus", "mp4 aac", "wav pcm_s16le", "mp3 mp3", "flac flac", "adts aac"]
)
def test_what_phones_and_browsers_record_keeps_its_pitch_and_length(kind):
    samples, is_cut = audio.decode(recorded(*kind.split()), 60)
    seconds = len(samples) / audio.WHISPER_RATE
    assert seconds == pytest.approx(2, abs=0.1) and not is_cut
    assert np.abs(np.fft.rfft(samples)).argmax() / seconds == pytest.approx(440, abs=2)


def test_only_the_start_of_a_long_recording_is_decoded():
    samples, is_cut = audio.decode(OGG, 0.5)
    assert len(samples) == 8000 and is_cut


@pytest.mark.parametrize("rate", [10, 100_000_007])
def test_a_rate_that_would_take_gigabytes_is_refused(rate):
    with wave.open(written := BytesIO(), "w") as file:
        file.setparams((1, 1, rate, 0, "NONE", ""))
        file.writeframes(bytes(100))
    with pytest.raises(VoiceError, match=f"rate of {rate:,} Hz"):
        audio.decode(written.getvalue(), 60)


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.ogg").write_bytes(OGG)
    with pytest.raises(VoiceError, match="not Ogg"):
        audio.decode(b"ffconcat version 1.0\nfile private.ogg\n", 60)


def test_other_containers_are_refused():
    with pytest.raises(VoiceError, match="not Ogg"):
        audio.decode(recorded("au", "pcm_s16be"), 60)


@settings(max_examples=40)
@given(st.integers(0, len(OGG)), st.binary(max_size=50))
def test_a_damaged_note_gives_samples_or_a_reason(kept, junk):
    try:
        samples, _ = audio.decode(OGG[:kept] + junk, 1)
    except VoiceError as error:
        assert "damaged" in str(error)
    else:
        assert len(samples) <= audio.WHISPER_RATE
