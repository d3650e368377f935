"""Sends the outbox: each chat's posts in order, part by part, and different chats side by side."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256

from entities.base import attachments
from entities.base.attachments import Attachment
from entities.base.errors import NotFound
from entities.capabilities.chats import outbox
from entities.capabilities.chats.address import Address
from entities.capabilities.chats.outbox import Waiting
from entities.services.writer import FencedTx, FencedWriter
from entities.store import inbox
from entities.store.database import Tx
from surfaces.chat.bot_health import BotHealth
from surfaces.chat.link import Link, Rejected, TemporaryError
from surfaces.chat.splitting import split

log = logging.getLogger(__name__)

SWEEP_SECONDS = 2.0
"""The backstop for a lost nudge."""
MAX_CHATS_AT_ONCE = 200
MAX_TEXT_PARTS = 12
"""A longer text is sent as its first part and a file."""
RETRY_WAITS_SECONDS = (1, 2, 5, 15, 60)
TYPING_SECONDS = 4.0
MAX_TYPING_CHATS = 20

Part = Callable[[str], Awaitable[object]]


class OutboxSender:
    def __init__(
        self, writer: FencedWriter, link: Link, health_of_bot: BotHealth, stirred: asyncio.Event
    ) -> None:
        self._writer, self._link, self._health_of_bot, self._stirred = writer, link, health_of_bot, stirred
        self._surface = writer.actor
        self._lanes: set[str] = set()
        self._activity: dict[str, int] = {}
        """For each chat whose last message says which tools are in use, that message."""
        self._expecting = asyncio.Event()

    def expect(self) -> None:
        """A turn is about to begin or go on."""
        self._expecting.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_typing())
            while True:
                self._stirred.clear()
                for address in await self._writer.read(lambda tx: outbox.addresses(tx, self._surface)):
                    if address not in self._lanes and len(self._lanes) < MAX_CHATS_AT_ONCE:
                        self._lanes.add(address)
                        tasks.create_task(self._drain(address))
                await _wait(self._stirred, SWEEP_SECONDS)

    async def _drain(self, address: str) -> None:
        failures = 0
        while waiting := await self._writer.read(lambda tx: outbox.first(tx, self._surface, address)):
            try:
                await self._send(Address.parse(address), waiting)
                failures = 0
            except TemporaryError as trouble:
                wait = trouble.wait or RETRY_WAITS_SECONDS[min(failures, len(RETRY_WAITS_SECONDS) - 1)]
                failures += 1
                log.warning(
                    "%s tries %s again in %.0f s: %s",
                    self._surface,
                    address,
                    wait,
                    self._health_of_bot.say(trouble),
                )
                await asyncio.sleep(wait)
        self._lanes.remove(address)
        self._stirred.set()

    async def _send(self, to: Address, waiting: Waiting) -> None:
        parts = self._parts(to, waiting)
        for index in range(waiting.parts_sent, len(parts)):
            key = sha256(f"{waiting.number} {index} {to} {waiting.post}".encode()).hexdigest()[:24]
            try:
                await parts[index](key)
            except TemporaryError:
                raise
            except Exception as error:  # whatever it is, one post must not hold up its chat for good
                await self._health_of_bot.give_up(
                    f"A post to {to.place} was given up: {self._health_of_bot.say(error)}"
                )
                break
            if index + 1 < len(parts):
                await self._writer.write(partial(_note_sent, waiting.number, index + 1))
        await self._writer.write(lambda fenced: outbox.remove(fenced.tx, waiting.number))

    def _parts(self, to: Address, waiting: Waiting) -> list[Part]:
        """They follow from the post alone, so a successor can count off those that were sent."""
        post, link = waiting.post, self._link
        if post.is_activity:
            return [partial(self._show_activity, to, post.text)] if waiting.is_last else []
        self._activity.pop(str(to), None)
        texts = split(post.text, link.part_units)
        too_long = len(texts) > MAX_TEXT_PARTS
        if too_long:
            texts = [texts[0], "That is only the start. The whole text is in the file."]
        say = partial(link.send_text, to, buttons={}, quietly=False)
        parts: list[Part] = [partial(say, text) for text in texts]
        if post.approval:
            buttons = {"Approve": f"approve:{post.approval}", "Deny": f"deny:{post.approval}"}
            parts[-1] = partial(say, texts[-1], buttons=buttons)
        if too_long:
            data = post.text.encode()
            parts.append(
                partial(link.send_file, to, Attachment("", "message.md", "text/markdown", len(data)), data)
            )
        return parts + [partial(self._send_file, to, waiting.entity or "", file) for file in post.files]

    async def _send_file(self, to: Address, entity: str, file: Attachment, key: str) -> None:
        try:
            data = await asyncio.to_thread(attachments.read, self._writer.site.home.folder(entity), file.id)
            await self._link.send_file(to, file, data, key)
        except (NotFound, Rejected) as error:
            text = f"{file.name} could not be sent. {self._health_of_bot.say(error)}"
            await self._link.send_text(to, text, key[::-1], buttons={}, quietly=False)

    async def _show_activity(self, to: Address, text: str, key: str) -> None:
        if message := self._activity.get(str(to)):
            with suppress(Rejected):  # it says this already, or someone deleted it
                await self._link.edit(to, message, text)
        else:
            self._activity[str(to)] = await self._link.send_text(to, text, key, buttons={}, quietly=True)

    async def _keep_typing(self) -> None:
        async def show(address: str) -> None:
            with suppress(TemporaryError, Rejected):
                await self._link.show_typing(Address.parse(address))

        shown_at: dict[str, float] = {}
        while True:
            self._expecting.clear()
            busy, now = await self._writer.read(self._busy_chats), asyncio.get_running_loop().time()
            self._activity = {
                address: message for address, message in self._activity.items() if address in busy
            }
            shown_at = {address: at for address, at in shown_at.items() if now - at < TYPING_SECONDS / 2}
            due = [address for address in busy if address not in shown_at][: MAX_TYPING_CHATS - len(shown_at)]
            shown_at |= dict.fromkeys(due, now)
            await asyncio.gather(*map(show, due))
            await _wait(self._expecting, TYPING_SECONDS)

    def _busy_chats(self, tx: Tx) -> list[str]:
        """Those with a turn that is running, or has only just become due."""
        now = self._writer.site.clock()
        texts = tx.column(
            "SELECT origin FROM inbox WHERE due_at <= ? AND (held = 1 OR due_at > ?) AND background = 0 "
            f"AND kind NOT IN {inbox.ERRANDS} AND origin LIKE ? ORDER BY number LIMIT 1000",
            *(now, now - TYPING_SECONDS, f"%{self._surface}%"),
        )
        origins = map(json.loads, texts)
        return list(dict.fromkeys(one["address"] for one in origins if one["surface"] == self._surface))


def _note_sent(number: int, parts: int, fenced: FencedTx) -> None:
    outbox.note_sent(fenced.tx, number, parts)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
