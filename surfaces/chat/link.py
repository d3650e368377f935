"""What a bot needs from a platform, and what a platform's link may ask of the bot."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from entities.base.attachments import Attachment
from entities.capabilities.chats.address import Address, Id
from surfaces.chat.styling import Styled

MAX_EARLIER = 20


class TemporaryError(Exception):
    """It may pass, so try again. `wait` is how many seconds the platform asked for."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Rejected(Exception):
    """The platform will never take this."""


@dataclass(frozen=True, slots=True)
class LinkSettings:
    """What a connection is made with. The bot starts over when it changes."""

    base_url: str
    hears_all: bool
    app_token: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class OfferedFile:
    name: str
    media_type: str | None
    size: int
    fetch: Callable[[], Awaitable[bytes]]
    voice_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Quote:
    """Words that a message shows, and that its sender did not write."""

    author: str
    text: str
    files: Sequence[OfferedFile] = ()


@dataclass(frozen=True, slots=True)
class Earlier:
    """A message that came before, and that did not address the bot."""

    user: Id
    quote: Quote
    starts_thread: bool = False


@dataclass(frozen=True, slots=True)
class Incoming:
    id: str
    """Unique on the platform, and the same if it is delivered again."""
    number: int
    """Rises within a chat."""
    address: Address
    user: Id
    user_name: str
    chat_name: str
    text: str
    addressed: bool
    files: Sequence[OfferedFile] = ()
    replies_to: Quote | None = None
    forwards: Sequence[Quote] = ()
    previews: Sequence[Quote] = ()
    """What the platform shows of its links."""
    earlier: Callable[[int], Awaitable[Sequence[Earlier]]] | None = None
    """Gives the latest talk in its chat after the message with that number, the oldest first."""
    if_empty: str = "I can't read that kind of message. Please send it as text, a picture or a file."
    answered_by_link: bool = False
    """The platform wants the answer as a response to this very request, which rules out the outbox."""


@dataclass(frozen=True, slots=True)
class Verdict:
    text: str
    settled: bool
    """The buttons are of no more use."""


class UpdateReceiver(Protocol):
    async def hear(self, incoming: Incoming) -> str | None:
        """Once this returns the update is stored, and may be acknowledged. The result is the bot's own answer."""

    async def press(self, button: str, user: Id, name: str) -> Verdict: ...

    async def last_messages(self) -> Mapping[Address, int]: ...


class HealthReporter(Protocol):
    async def beat(self, username: str) -> None:
        """The platform has just answered a poll or a heartbeat."""

    async def ail(self, problem: str) -> None: ...


class Link(Protocol):
    """Every method raises `TemporaryError` or `Rejected`."""

    part_units: int
    """How long a message may be, in UTF-16 code units."""

    def fits(self, text: Styled) -> bool:
        """Whether it is still one message once it is in the platform's notation."""

    async def open(self, commands: Mapping[str, str]) -> None: ...

    async def close(self) -> None: ...

    async def listen(self, ears: UpdateReceiver, pulse: HealthReporter) -> None:
        """Go on until the link must be opened anew."""

    async def send_text(
        self, to: Address, text: Styled, key: str, *, buttons: Mapping[str, str], quietly: bool
    ) -> str:
        """Return the message's id. `key` is the same if this part is sent again; `buttons` maps labels to ids."""

    async def send_file(self, to: Address, file: Attachment, data: bytes, key: str) -> None: ...

    async def edit(self, to: Address, message: str, text: Styled, *, quietly: bool) -> None: ...

    async def show_typing(self, to: Address) -> None: ...


@runtime_checkable
class StreamingLink(Link, Protocol):
    """It shows a reply while that is being written, by editing a message."""

    async def delete(self, to: Address, message: str) -> None: ...
