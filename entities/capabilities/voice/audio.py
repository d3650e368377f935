"""Samples from whatever a surface was sent, and Ogg Opus for the surfaces."""

from io import BytesIO
from itertools import chain

import av
import numpy as np
from numpy.typing import NDArray

from entities.capabilities.voice.settings import VoiceError

Samples = NDArray[np.float32]

WHISPER_RATE = 16_000
OPUS_RATE = 48_000
OPUS_BITS_PER_SECOND = 32_000
MIN_RATE, MAX_RATE = 4000, 384_000
"""Resampling from a rate far outside these takes gigabytes, however small the file."""

_RECORDINGS = "ogg,webm,mp4,wav,mp3,flac,aac"
"""FFmpeg also knows playlists, which name other files and addresses for it to open."""


def decode(data: bytes, max_seconds: float) -> tuple[Samples, bool]:
    """The start of a recording, and whether there was more. The length that a file declares is not trusted."""
    most, count = int(max_seconds * WHISPER_RATE), 0
    parts = [np.zeros(0, np.float32)]
    resampler = av.AudioResampler("flt", "mono", WHISPER_RATE)
    try:
        with av.open(BytesIO(data), "r", container_options={"format_whitelist": _RECORDINGS}) as file:
            frames = chain(map(_checked, file.decode(audio=0)), [None])
            for frame in chain.from_iterable(map(resampler.resample, frames)):
                parts.append(frame.to_ndarray()[0])
                if (count := count + frame.samples) > most:
                    break
    except (av.FFmpegError, IndexError, ValueError, OSError):
        raise VoiceError("It is damaged, or is not Ogg, WebM, MP4, WAV, MP3, FLAC or AAC audio.") from None
    return np.concatenate(parts)[:most], count > most


def _checked(frame: av.AudioFrame) -> av.AudioFrame:
    if not MIN_RATE <= frame.sample_rate <= MAX_RATE:
        raise VoiceError(
            f"Its sample rate of {frame.sample_rate:,} Hz is not from {MIN_RATE:,} to {MAX_RATE:,}."
        )
    return frame


def encode(samples: Samples, rate: int) -> bytes:
    frame = av.AudioFrame.from_ndarray(samples[np.newaxis], "flt", "mono")
    frame.sample_rate = rate
    written = BytesIO()
    with av.open(written, "w", "ogg") as file:
        stream = file.add_stream("libopus", OPUS_RATE, layout="mono", bit_rate=OPUS_BITS_PER_SECOND)
        file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return written.getvalue()
