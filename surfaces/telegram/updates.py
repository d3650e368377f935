"""Reads Telegram's messages into the form that all platforms share."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import timedelta
from functools import partial

from telegram import Chat, Message, User

from entities.capabilities.chats.address import Address
from surfaces.chat.link import Incoming, OfferedFile

Fetch = Callable[[str], Awaitable[bytes]]


def incoming(album: Sequence[Message], me: User, commands: Collection[str], fetch: Fetch) -> Incoming | None:
    """`album` is one message, or the several that Telegram makes of pictures sent together."""
    last = album[-1]
    user, chat = last.from_user, last.chat
    if user is None or user.is_bot or last.sender_chat:
        return None
    text = "\n".join(filter(None, map(_text, album)))
    files = [file for message in album if (file := _file(message, fetch))]
    command = re.match(r"/(\w+)(?:@(\w+))?(?!\S)", text)
    if not (text or files) or (command and command[2] and command[2].lower() != (me.username or "").lower()):
        return None
    # In a topic, a message that replies to nothing is marked as a reply to the topic's creation.
    quoted = (
        last.reply_to_message
        if last.reply_to_message and not last.reply_to_message.forum_topic_created
        else None
    )
    mention = re.compile(rf"@{re.escape(me.username or '')}\b", re.IGNORECASE)
    direct = chat.type == Chat.PRIVATE
    addressed = (
        direct
        or mention.search(text) is not None
        or (command is not None and command[1].lower() in ("start", *commands))
        or (quoted is not None and quoted.from_user == me)
    )
    return Incoming(
        id=f"telegram:{me.id}:{chat.id}:{last.id}",
        number=last.id,
        # Outside forums a thread's id only ties replies together, and sending to it is refused.
        address=Address(chat.id, last.message_thread_id if last.is_topic_message else None, direct),
        user=user.id,
        user_name=user.full_name,
        chat_name=chat.title or user.full_name,
        text=mention.sub("", text, count=1).strip() or text,
        addressed=addressed,
        files=files,
        quoted=last.quote.text if last.quote else _text(quoted) if quoted else "",
    )


def _text(message: Message) -> str:
    if place := message.location:
        return f"[A location: {place.latitude}, {place.longitude}]"
    if contact := message.contact:
        return f"[A contact: {contact.first_name}, {contact.phone_number}]"
    return message.text or message.caption or (message.sticker and message.sticker.emoji) or ""


def _file(message: Message, fetch: Fetch) -> OfferedFile | None:
    if message.photo:
        photo = message.photo[-1]
        return OfferedFile("photo.jpg", "image/jpeg", photo.file_size or 0, partial(fetch, photo.file_id))
    if voice := message.voice:
        length = seconds(voice.duration)
        return OfferedFile(
            "voice.ogg", voice.mime_type, voice.file_size or 0, partial(fetch, voice.file_id), length
        )
    if note := message.video_note:
        return OfferedFile("video.mp4", "video/mp4", note.file_size or 0, partial(fetch, note.file_id))
    if file := message.document or message.audio or message.video:
        return OfferedFile(
            file.file_name or "file", file.mime_type, file.file_size or 0, partial(fetch, file.file_id)
        )
    return None


def seconds(period: int | timedelta) -> float:
    """The library is changing from the one type to the other."""
    return period.total_seconds() if isinstance(period, timedelta) else period
