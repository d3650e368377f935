"""Who asked for a piece of work, and where its answer goes."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["operator", "member", "player", "guest"]

OPERATOR = "token:operator"
"""The person behind `POPULACE_TOKEN`."""

TOKEN, PERSON = KEPT_PREFIXES = ("token:", "person:")
"""They start the ids that the fleet hands out. `<such an id>/<name>` is someone whom that person named on /v1."""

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
    account: str | None = None
    """The token or chat account that they came through, unless that is `person` itself."""

    @property
    def owner(self) -> str:
        return self.room or self.person

    @property
    def may_use_tools(self) -> bool:
        """With no approval, also those that act on the host. A member has that right only where they asked."""
        return self.role == "operator" or (self.role == "member" and not self.hops)


def namer_of(person: str) -> str | None:
    """The one with a token who is this person, or who named them."""
    return person.partition("/")[0] if person.startswith(KEPT_PREFIXES) else None
