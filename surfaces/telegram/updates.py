"""Reads Telegram's messages into the form that all platforms share."""

import re
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from telegram import ExternalReplyInfo, Message, MessageEntity, MessageOrigin, Update, User
from telegram.constants import ChatType
from telegram.ext.filters import StatusUpdate

from entities.capabilities.chats.address import Address
from surfaces.chat.link import MAX_EARLIER, Earlier, Incoming, OfferedFile, Quote
from surfaces.telegram import rich

Fetch = Callable[[str], Awaitable[bytes]]

MAX_CHATS_OVERHEARD = 1000


class Reader:
    """A bot can't ask Telegram what was said before, so this holds each group's latest talk, in memory only."""

    def __init__(self, me: User, commands: Collection[str], fetch: Fetch) -> None:
        self._me, self._commands, self._fetch = me, commands, fetch
        self._mention = re.compile(rf"@{re.escape(me.username or '')}\b", re.IGNORECASE)
        self._overheard: OrderedDict[Address, deque[tuple[int, Earlier]]] = OrderedDict()

    def read(self, album: Sequence[Message]) -> Incoming | None:
        """`album` is one message, or the several that Telegram makes of pictures sent together."""
        last = album[-1]
        user, chat = last.from_user, last.chat
        if user is None or user.is_bot or last.sender_chat or StatusUpdate.ALL.check_update(Update(0, last)):
            return None
        # Outside forums a thread's id only ties replies together, and sending to it is refused.
        thread = last.message_thread_id if last.is_topic_message else None
        address = Address(chat.id, thread, chat.type == ChatType.PRIVATE)
        said = self._quote(user.full_name, album)
        forwards = [replace(said, author=_name(last.forward_origin))] if last.forward_origin else []
        text = "" if forwards else said.text
        command = re.match(r"/(\w+)(?:@(\w+))?(?!\S)", text)
        if command and command[2] and command[2].lower() != (self._me.username or "").lower():
            return None
        # In a topic, a message that replies to nothing is marked as a reply to the topic's creation.
        target = last.reply_to_message
        target = None if target is None or target.forum_topic_created else target
        addressed = (
            address.direct
            or self._mention.search(text) is not None
            or (command is not None and command[1].lower() in ("start", *self._commands))
            or (target is not None and target.from_user == self._me)
        )
        talk = tuple(self._overheard.get(address, ()))
        if not addressed and (said.text or said.files):
            author = f"{user.full_name}, forwarding {forwards[0].author}" if forwards else user.full_name
            self._overhear(address, last.id, Earlier(user.id, replace(said, author=author)))

        async def earlier(after: int) -> list[Earlier]:
            return [one for number, one in talk if number > after]

        return Incoming(
            id=f"telegram:{self._me.id}:{chat.id}:{last.id}",
            number=last.id,
            address=address,
            user=user.id,
            user_name=user.full_name,
            chat_name=chat.title or user.full_name,
            text=self._mention.sub("", text, count=1).strip() or text,
            addressed=addressed,
            files=() if forwards else said.files,
            replies_to=self._replied_to(last, target),
            forwards=forwards if said.text or said.files else (),
            earlier=earlier if talk else None,
        )

    def _overhear(self, address: Address, number: int, said: Earlier) -> None:
        self._overheard.setdefault(address, deque(maxlen=MAX_EARLIER)).append((number, said))
        self._overheard.move_to_end(address)
        if len(self._overheard) > MAX_CHATS_OVERHEARD:
            self._overheard.popitem(last=False)

    def _quote(self, author: str, album: Sequence[Message]) -> Quote:
        text = "\n".join(filter(None, map(_text, album)))
        return Quote(author, text, [file for message in album for file in self._files(message)])

    def _replied_to(self, message: Message, target: Message | None) -> Quote | None:
        if target:
            sender = target.sender_chat or target.from_user
            author = _name(target.forward_origin) if target.forward_origin else sender and sender.full_name
            quote = self._quote(author or (target.sender_chat and target.sender_chat.title) or "", [target])
            if target.from_user == self._me:
                quote = replace(quote, author="You")
        elif elsewhere := message.external_reply:
            quote = Quote(_name(elsewhere.origin), _described(elsewhere), list(self._files(elsewhere)))
        else:
            return None
        return replace(quote, text=message.quote.text) if message.quote else quote

    def _files(self, message: Message | ExternalReplyInfo) -> Iterator[OfferedFile]:
        def offer(name: str, kind: str | None, file: Any, length: float | None = None) -> OfferedFile:
            return OfferedFile(name, kind, file.file_size or 0, partial(self._fetch, file.file_id), length)

        if message.photo:
            yield offer("photo.jpg", "image/jpeg", message.photo[-1])
        elif voice := message.voice:
            yield offer("voice.ogg", voice.mime_type, voice, seconds(voice.duration))
        elif clip := message.video_note or message.live_photo:
            yield offer("video.mp4", "video/mp4", clip)
        elif file := message.document or message.audio or message.video or message.animation:
            yield offer(file.file_name or "file", file.mime_type, file)
        for kind, media in rich.media_in(_blocks(message)):
            name = media.get("file_name") or ("photo.jpg" if kind == "photo" else kind)
            fetch = partial(self._fetch, media["file_id"])
            yield OfferedFile(name, media.get("mime_type"), media.get("file_size", 0), fetch)


def _blocks(message: Message | ExternalReplyInfo) -> list[Any]:
    return list(message.api_kwargs.get("rich_message", {}).get("blocks", ()))


def _name(origin: MessageOrigin) -> str:
    if user := getattr(origin, "sender_user", None):
        return str(user.full_name)
    chat = getattr(origin, "sender_chat", None) or getattr(origin, "chat", None)
    return str(chat.title if chat else getattr(origin, "sender_user_name", ""))


def _text(message: Message) -> str:
    """With the address of each link after its words."""
    data = (message.text or message.caption or "").encode("utf-16-le", "replace")
    for span in sorted(
        [*message.entities, *message.caption_entities], key=lambda one: -one.offset - one.length
    ):
        if span.type == MessageEntity.TEXT_LINK:
            end = 2 * (span.offset + span.length)
            data = data[:end] + f" ({span.url})".encode("utf-16-le") + data[end:]
    rows = message.reply_markup.inline_keyboard if message.reply_markup else ()
    links = [f"{button.text} ({button.url})" for row in rows for button in row if button.url]
    parts = [data.decode("utf-16-le", "replace"), rich.text_of(_blocks(message)), _described(message), *links]
    return "\n".join(filter(None, parts))


def _described(message: Message | ExternalReplyInfo) -> str:
    """What is neither text nor a file."""
    if place := message.venue.location if message.venue else message.location:
        name = f"{message.venue.title}, {message.venue.address}, " if message.venue else ""
        return f"[A location: {name}{place.latitude}, {place.longitude}]"
    if contact := message.contact:
        return f"[A contact: {f'{contact.first_name} {contact.last_name or str()}'.strip()}, {contact.phone_number}]"
    if poll := message.poll:
        options = "; ".join(f"{option.text} ({option.voter_count} votes)" for option in poll.options)
        return f"[A poll: {poll.question} Options: {options}]"
    if checklist := message.checklist:
        tasks = "; ".join(task.text + " (done)" * bool(task.completion_date) for task in checklist.tasks)
        return f"[A checklist: {checklist.title}. {tasks}]"
    if dice := message.dice:
        return f"[{dice.emoji} came up {dice.value}]"
    if offered := message.game or message.invoice:
        return f"[{'A game' if message.game else 'An invoice'}: {offered.title}. {offered.description}]"
    return f"[A sticker: {message.sticker.emoji or 'no emoji'}]" if message.sticker else ""


def seconds(period: int | timedelta) -> float:
    """The library is changing from the one type to the other."""
    return period.total_seconds() if isinstance(period, timedelta) else period
