"""What `model/voice` answers with."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Speech:
    ogg: bytes
    seconds: float


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    is_cut: bool
    """The recording went on past the limit."""
