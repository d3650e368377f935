"""Sends the outbox: each chat's posts in order, part by part, and different chats side by side."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from itertools import islice

from entities.base import attachments
from entities.base.attachments import Attachment
from entities.base.errors import NotFound
from entities.capabilities.chats import outbox
from entities.capabilities.chats.address import Address
from entities.capabilities.chats.outbox import Waiting
from entities.services.writer import FencedTx, FencedWriter
from surfaces.chat.bot_health import BotHealth
from surfaces.chat.drafts import Drafts, busy_chats
from surfaces.chat.link import Link, Rejected, StreamingLink, TemporaryError
from surfaces.chat.styling import Run, Styled, split, styled

log = logging.getLogger(__name__)

SWEEP_SECONDS = 30.0
"""The supervisor's checks make up for a lost nudge sooner."""
MAX_CHATS_AT_ONCE = 200
MAX_TEXT_PARTS = 12
"""A longer text is sent as its first part and a file."""
RETRY_WAITS_SECONDS = (1, 2, 5, 15, 60)
TYPING_SECONDS = 4.0
MAX_TYPING_CHATS = 20
DRAFT_SECONDS = 1.5
"""Between changes to any of the bot's drafts. That leaves room under Slack's 50 edits a minute."""

Part = Callable[[str], Awaitable[object]]


class OutboxSender:
    def __init__(
        self, writer: FencedWriter, link: Link, health_of_bot: BotHealth, stirred: asyncio.Event
    ) -> None:
        self._writer, self._link, self._health_of_bot, self._stirred = writer, link, health_of_bot, stirred
        self._surface = writer.actor
        self._lanes: set[str] = set()
        self._activity: dict[str, str] = {}
        """For each chat whose last message says which tools are in use, that message."""
        self._expecting = asyncio.Event()

    def expect(self) -> None:
        """A turn is about to begin or go on."""
        self._expecting.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_typing())
            if isinstance(self._link, StreamingLink):
                tasks.create_task(self._keep_drafting(Drafts(self._writer, self._link)))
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
        draft = (await self._writer.read(lambda tx: outbox.drafts(tx, self._surface))).get(str(to))
        parts, takes_draft = self._parts(to, waiting, draft)

        def note_sent(count: int, fenced: FencedTx) -> None:
            if takes_draft:
                outbox.note_draft(fenced.tx, self._surface, str(to), None)
            if count < len(parts):
                outbox.note_sent(fenced.tx, waiting.number, count)
            else:
                outbox.remove(fenced.tx, waiting.number)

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
                await self._writer.write(partial(note_sent, index + 1))
        await self._writer.write(partial(note_sent, len(parts)))

    def _parts(self, to: Address, waiting: Waiting, draft: str | None) -> tuple[list[Part], bool]:
        """And whether the first replaces the draft. A successor can count off those that were sent."""
        post, link = waiting.post, self._link
        most = post.text[: (MAX_TEXT_PARTS + 1) * link.part_units]
        whole = styled(most) if post.markdown else [Run(most)]
        texts = list(islice(split(whole, link.part_units, link.fits), MAX_TEXT_PARTS + 1))
        if post.is_activity:
            return [partial(self._show_activity, to, texts[0])] if waiting.is_last else [], False
        self._activity.pop(str(to), None)
        if too_long := len(texts) > MAX_TEXT_PARTS or most != post.text:
            texts = [*texts[:1], [Run("That is only the start. The whole text is in the file.")]]
        say = partial(link.send_text, to, buttons={}, quietly=False)
        parts: list[Part] = [partial(say, text) for text in texts]
        takes_draft = bool(draft and texts and not post.approval and not waiting.parts_sent)
        if draft and takes_draft:
            parts[0] = partial(self._finish_draft, to, draft, texts[0])
        if post.approval:
            buttons = {"Approve": f"approve:{post.approval}", "Deny": f"deny:{post.approval}"}
            parts[-1] = partial(say, texts[-1], buttons=buttons)
        if too_long:
            data = post.text.encode()
            name, kind = ("message.md", "text/markdown") if post.markdown else ("message.txt", "text/plain")
            parts.append(partial(link.send_file, to, Attachment("", name, kind, len(data)), data))
        parts += [partial(self._send_file, to, waiting.entity or "", file) for file in post.files]
        return parts, takes_draft

    async def _finish_draft(self, to: Address, draft: str, text: Styled, key: str) -> None:
        try:
            await self._link.edit(to, draft, text, quietly=False)
        except Rejected:  # someone deleted it
            await self._link.send_text(to, text, key, buttons={}, quietly=False)

    async def _send_file(self, to: Address, entity: str, file: Attachment, key: str) -> None:
        try:
            data = await asyncio.to_thread(attachments.read, self._writer.site.home.folder(entity), file.id)
            await self._link.send_file(to, file, data, key)
        except (NotFound, Rejected) as error:
            text = f"{file.name} could not be sent. {self._health_of_bot.say(error)}"
            await self._link.send_text(to, [Run(text)], key[::-1], buttons={}, quietly=False)

    async def _show_activity(self, to: Address, text: Styled, key: str) -> None:
        if message := self._activity.get(str(to)):
            with suppress(Rejected):  # it says this already, or someone deleted it
                await self._link.edit(to, message, text, quietly=True)
        else:
            self._activity[str(to)] = await self._link.send_text(to, text, key, buttons={}, quietly=True)

    async def _keep_drafting(self, drafts: Drafts) -> None:
        wait = 0.0
        while True:
            await asyncio.sleep(max(wait, DRAFT_SECONDS))
            wait = 0
            for address, turn in (await drafts.due()).items():
                if address in self._lanes:
                    continue
                self._lanes.add(address)
                try:
                    if await drafts.update(address, turn):
                        break
                except (TemporaryError, Rejected) as trouble:  # the finished reply is sent all the same
                    wait = getattr(trouble, "wait", 0)
                    break
                finally:
                    self._lanes.remove(address)
                    self._stirred.set()

    async def _keep_typing(self) -> None:
        async def show(address: str) -> None:
            with suppress(TemporaryError, Rejected):
                await self._link.show_typing(Address.parse(address))

        shown_at: dict[str, float] = {}
        while True:
            self._expecting.clear()
            busy = await self._writer.read(
                lambda tx: busy_chats(tx, self._surface, self._writer.site.clock(), TYPING_SECONDS)
            )
            now = asyncio.get_running_loop().time()
            self._activity = {
                address: message for address, message in self._activity.items() if address in busy
            }
            shown_at = {address: at for address, at in shown_at.items() if now - at < TYPING_SECONDS / 2}
            due = [address for address in busy if address not in shown_at][: MAX_TYPING_CHATS - len(shown_at)]
            shown_at |= dict.fromkeys(due, now)
            await asyncio.gather(*map(show, due))
            await _wait(self._expecting, TYPING_SECONDS)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
