"""Long polling and sending, over the Bot API."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from math import ceil
from typing import Any, TypeVar

import telegram
from telegram import CallbackQuery, InlineKeyboardButton, InlineKeyboardMarkup, Message, Update
from telegram.constants import ChatAction, FileSizeLimit, MessageLimit
from telegram.error import (
    BadRequest,
    ChatMigrated,
    Conflict,
    Forbidden,
    InvalidToken,
    RetryAfter,
    TelegramError,
)
from telegram.request import HTTPXRequest

from entities.base.attachments import Attachment
from entities.capabilities.chats.address import Address
from surfaces.chat.link import (
    HealthReporter,
    Incoming,
    LinkSettings,
    Rejected,
    TemporaryError,
    UpdateReceiver,
)
from surfaces.chat.styling import Styled, plain, units
from surfaces.telegram import markup, updates
from surfaces.telegram.pace import RateLimiter

log = logging.getLogger(__name__)

T = TypeVar("T")

BASE_URL = "https://api.telegram.org"
POLL_SECONDS = 20
POLL_RETRY_WAITS_SECONDS = (1, 2, 5, 15)
ALBUM_WAIT_SECONDS = 1.0
PHOTOS = ("image/jpeg", "image/png", "image/webp")


@contextmanager
def _translated() -> Iterator[None]:
    """No error keeps its cause, since the library's can hold the token."""
    try:
        yield
    except RetryAfter as error:
        wait = updates.seconds(error.retry_after)
        raise TemporaryError(f"Telegram asks the bot to wait {wait:.0f} s.", wait) from None
    except InvalidToken:
        raise TemporaryError(
            "Telegram does not accept the bot's token. @BotFather gives a new one."
        ) from None
    except Conflict as error:
        advice = "Stop whatever else polls with this token, or delete the bot's webhook."
        raise TemporaryError(f"Telegram answers 409. {advice} It says: {error}") from None
    except (BadRequest, Forbidden, ChatMigrated) as error:
        raise Rejected(f"Telegram says: {error}") from None
    except TelegramError as error:
        if "(413)" in error.message or "Too Large" in error.message:
            raise Rejected("Telegram says that it is too large.") from None
        raise TemporaryError(f"Telegram can't be reached: {error}") from None


class TelegramLink:
    part_units = 4000
    """Of 4,096. The rest is for the decision that is added to a question."""

    def __init__(self, token: str, terms: LinkSettings) -> None:
        base = terms.base_url or BASE_URL
        patient = HTTPXRequest(read_timeout=60, write_timeout=30, media_write_timeout=300, pool_timeout=30)
        self._bot = telegram.Bot(token, f"{base}/bot", f"{base}/file/bot", request=patient)
        self._pace = RateLimiter()
        self._commands: Mapping[str, str] = {}

    def fits(self, text: Styled) -> bool:
        few_enough = len(markup.spans(text)) <= MessageLimit.MESSAGE_ENTITIES
        return few_enough and units(markup.unformatted(text)) <= self.part_units

    async def open(self, commands: Mapping[str, str]) -> None:
        self._commands = commands
        with _translated():
            await self._bot.initialize()
        with suppress(TelegramError):  # the commands work without their menu
            await self._bot.set_my_commands(list(commands.items()))

    async def close(self) -> None:
        await self._bot.shutdown()

    async def listen(self, ears: UpdateReceiver, pulse: HealthReporter) -> None:
        """An update is acknowledged by the next poll's offset, and so only after it is stored."""
        offset, failures = None, 0
        reader = updates.Reader(self._bot.bot, self._commands, self._fetch)
        # Only the first poll is short. After a failure a short one could succeed in the gaps that a rival
        # leaves, and make a bot that loses updates look healthy.
        timeout = 0
        while True:
            try:
                batch = await self._poll(offset, timeout)
            except (TemporaryError, Rejected) as trouble:
                await pulse.ail(str(trouble))
                backoff = POLL_RETRY_WAITS_SECONDS[min(failures, len(POLL_RETRY_WAITS_SECONDS) - 1)]
                await asyncio.sleep(max(backoff, getattr(trouble, "wait", 0)))
                failures += 1
            else:
                await pulse.beat(self._bot.username)
                await self._take(batch, reader, ears)
                # After a quiet week Telegram numbers updates anew, so an offset serves for one poll only.
                offset, failures = batch[-1].update_id + 1 if batch else None, 0
            timeout = POLL_SECONDS

    async def _poll(self, offset: int | None, timeout: int) -> Sequence[Update]:
        poll = partial(self._bot.get_updates, offset, allowed_updates=[Update.MESSAGE, Update.CALLBACK_QUERY])
        with _translated():
            batch = await poll(timeout=timeout)
            if batch and batch[-1].message and batch[-1].message.media_group_id:
                await asyncio.sleep(ALBUM_WAIT_SECONDS)  # the rest of the album is on its way
                batch = await poll(timeout=0)
        return batch

    async def _take(self, batch: Sequence[Update], reader: updates.Reader, ears: UpdateReceiver) -> None:
        async def in_order(messages: list[Incoming]) -> None:
            for message in messages:
                await ears.hear(message)

        chats: defaultdict[Address, list[Incoming]] = defaultdict(list)
        messages = [update.message for update in batch if update.message]
        for _, album in groupby(
            messages, lambda message: (message.chat_id, message.media_group_id or message.id)
        ):
            try:
                if heard := reader.read(list(album)):
                    chats[heard.address].append(heard)
            except Exception:  # unacknowledged, it would come again and stop the bot for everyone
                log.exception("A message from Telegram could not be read, and was set aside")
        async with asyncio.TaskGroup() as tasks:
            for update in batch:
                if update.callback_query:
                    tasks.create_task(self._press(update.callback_query, ears))
            for heard_there in chats.values():
                tasks.create_task(in_order(heard_there))

    async def _press(self, query: CallbackQuery, ears: UpdateReceiver) -> None:
        verdict = await ears.press(query.data or "", query.from_user.id, query.from_user.full_name)
        with suppress(TelegramError):  # a press that waited through a restart is too old to answer
            await query.answer(verdict.text, show_alert=not verdict.settled)
        if verdict.settled and isinstance(asked := query.message, Message):
            with suppress(TelegramError):
                await asked.edit_text(f"{asked.text}\n\n{verdict.text}", entities=asked.entities)

    async def _fetch(self, file_id: str) -> bytes:
        with _translated():
            return bytes(await (await self._bot.get_file(file_id)).download_as_bytearray())

    async def send_text(
        self, to: Address, text: Styled, key: str, *, buttons: Mapping[str, str], quietly: bool
    ) -> str:
        row = [InlineKeyboardButton(label, callback_data=id) for label, id in buttons.items()]
        send = partial(
            self._send,
            self._bot.send_message,
            to,
            reply_markup=InlineKeyboardMarkup([row]) if row else None,
            disable_notification=quietly,
            disable_web_page_preview=True,  # a preview would fetch any address that the model was led to write
        )
        if spans := markup.spans(text):
            with suppress(Rejected):
                return str((await send(text=plain(text), entities=spans)).id)
        return str((await send(text=markup.unformatted(text))).id)

    async def send_file(self, to: Address, file: Attachment, data: bytes, key: str) -> None:
        with suppress(Rejected):  # then it goes as a document
            if file.voice_seconds is not None:
                duration = ceil(file.voice_seconds)
                await self._send(self._bot.send_voice, to, voice=data, filename=file.name, duration=duration)
                return
            if file.media_type in PHOTOS and len(data) <= FileSizeLimit.PHOTOSIZE_UPLOAD:
                await self._send(self._bot.send_photo, to, photo=data, filename=file.name)
                return
        await self._send(self._bot.send_document, to, document=data, filename=file.name)

    async def edit(self, to: Address, message: str, text: Styled, *, quietly: bool) -> None:
        await self._pace.wait(int(to.chat))
        with _translated():
            await self._bot.edit_message_text(plain(text), to.chat, int(message), entities=markup.spans(text))

    async def show_typing(self, to: Address) -> None:
        with _translated():
            await self._bot.send_chat_action(
                to.chat, ChatAction.TYPING, int(to.thread) if to.thread else None
            )

    async def _send(self, method: Callable[..., Awaitable[T]], to: Address, **fields: Any) -> T:
        await self._pace.wait(int(to.chat))
        with _translated():
            try:
                return await method(to.chat, message_thread_id=to.thread, **fields)
            except ChatMigrated as moved:
                return await method(moved.new_chat_id, **fields)
