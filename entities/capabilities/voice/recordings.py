"""What `model/voice` answers with."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Speech:
    ogg: bytes
    seconds: float


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    cut_at_seconds: float | None
    """Set if the recording went on past this, for want of time or by its limit."""
