"""What a capability's `personal_data.py` is given, for an erasure, for retention or for a person's export."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from entities.base.home import Home
from entities.base.origin import Origin

TRASH = "erasing"
"""The folder in the home where files lie between a transaction and their deletion."""


class Place(NamedTuple):
    """A conversation, or only some of its turns."""

    actor: str
    owner: str
    conversation: str
    turns: frozenset[str] | None = None


@dataclass(frozen=True, slots=True)
class Selection:
    """Some of one Entity's data: a person's, one of their conversations, or what is old."""

    home: Home
    entity: str
    now: float
    ids: Sequence[str] = ()
    """The person and their accounts. Empty for retention."""
    conversation: str | None = None
    before: float = 0
    """For retention: conversations older than this."""
    memories_before: float = 0
    places: Sequence[Place] = ()

    @property
    def folder(self) -> Path:
        return self.home.folder(self.entity)

    @property
    def everything_of(self) -> Sequence[str]:
        """The ids whose data goes whole, whichever conversation it came from."""
        return self.ids if self.conversation is None else ()

    def covers(self, origin: Origin) -> bool:
        is_theirs = origin.person in self.ids or origin.owner in self.ids
        return is_theirs and self.conversation in (None, origin.conversation)

    def remove(self, path: Path) -> None:
        """A file or folder in the home. It is only moved now, and so takes no time."""
        if path.is_symlink():
            path.unlink()
        elif path.exists():
            path.chmod(0o700)
            (self.home.root / TRASH).mkdir(0o700, exist_ok=True)
            path.rename(self.home.root / TRASH / uuid.uuid4().hex)
