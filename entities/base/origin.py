"""Who asked for a piece of work, and where its answer goes."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["operator", "player", "guest"]

OPERATOR = "token:operator"
"""The person behind `POPULACE_TOKEN`."""

CALLS = "calls/"
"""Starts the conversation of a tool call that is made from outside, which has one to itself."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Stored with every message. Work derived from a message carries the same origin, and so its rights."""

    person: str
    role: Role
    conversation: str = "main"
    room: str | None = None
    """Owns the conversation in place of `person` where several people share it, as in a group chat."""
    name: str | None = None
    """What the model calls this person."""
    surface: str | None = None
    """The actor that delivers replies from the outbox. Clients of the bridge read events instead."""
    address: str | None = None
    """Where `surface` delivers, in that surface's own notation."""
    hops: int = 0
    """How many Entities passed this work on."""
    timezone: str | None = None
    """The person's own, if it is known. It wins over the Entity's."""

    @property
    def owner(self) -> str:
        return self.room or self.person
