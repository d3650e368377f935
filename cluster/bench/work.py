"""The turn that every subject takes: a question, a streamed call to one tool, and a reply of 40 chunks."""

import re
from dataclasses import dataclass
from typing import Self

CHUNKS = 40
FILLER = " word" * (CHUNKS - 1)
OPENING = "What time is it? ["
EVIDENCE = {"current_time": b" UTC on ", "burn": b"burnt out", "flood": b"water water "}
"""Each tool, and what its result holds if it ran."""

_TAG = re.compile(rb"(\d+) (\w+) (\d+) (whole|any)\]")


@dataclass(frozen=True, slots=True)
class Question:
    """Its text tells the model what to do, so the model keeps no state."""

    number: int = 0
    tool: str = "current_time"
    pace_ms: int = 0
    whole: bool = False
    """Whether the model must be sent all `number - 1` earlier turns."""

    @property
    def text(self) -> str:
        return f"{OPENING}{self.number} {self.tool} {self.pace_ms} {'whole' if self.whole else 'any'}]"

    @property
    def reply(self) -> str:
        return f"{self.number}:{FILLER}"

    @classmethod
    def last_in(cls, body: bytes) -> tuple[Self, bytes]:
        """A request's latest question, and all that follows it."""
        _, opening, rest = body.rpartition(OPENING.encode())
        if not opening or not (tag := _TAG.match(rest)) or tag[2].decode() not in EVIDENCE:
            raise ValueError("the request holds no question of the benchmark's")
        return cls(int(tag[1]), tag[2].decode(), int(tag[3]), tag[4] == b"whole"), rest


@dataclass(frozen=True, slots=True)
class Timing:
    seconds: float
    first_text_seconds: float


class Failed(Exception):
    """A subject did not do the work, so its time would mean nothing."""


def check(question: Question, reply: str) -> None:
    if reply != question.reply:
        raise Failed(f"turn {question.number} got the wrong reply: {reply[:500]!r}")
