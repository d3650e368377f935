"""Where in a platform a message is, and the conversation that this makes."""

from dataclasses import dataclass

from entities.base.origin import Role
from entities.interface import Origin

Id = int | str
"""A number on Telegram and Discord, and text on Slack."""


def id_from(text: str) -> Id:
    return int(text) if text.removeprefix("-").isdecimal() else text


@dataclass(frozen=True, slots=True)
class Address:
    """As text: `@7` is the direct chat with user 7, `-100123` a group, and `-100123/9` a topic or thread."""

    chat: Id
    thread: Id | None = None
    direct: bool = False

    @classmethod
    def parse(cls, text: str) -> "Address":
        chat, _, thread = text.removeprefix("@").partition("/")
        return cls(id_from(chat), id_from(thread) if thread else None, text.startswith("@"))

    def __str__(self) -> str:
        return "@" * self.direct + self.place

    @property
    def place(self) -> str:
        """As `chats` lists it."""
        return f"{self.chat}/{self.thread}" if self.thread else str(self.chat)

    def origin(self, surface: str, user: Id, role: Role, name: str | None = None) -> Origin:
        """A direct chat belongs to its person. A group, with all its topics, belongs to the room."""
        kind = platform_of(surface)
        room = None if self.direct else f"{kind}:room:{self.chat}"
        return Origin(f"{kind}:{user}", role, f"{kind}:{self.place}", room, name, surface, str(self))


def platform_of(surface: str) -> str:
    return surface.split("/")[1]
