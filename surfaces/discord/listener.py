"""Hears Discord's messages, slash commands and buttons.

The gateway takes no acknowledgement and repeats nothing to a new session, so each session begins by
reading what the bot's latest chats were sent meanwhile.
"""

import asyncio
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

import discord
from discord import app_commands

from entities.capabilities.chats.address import Address
from surfaces.chat.link import (
    MAX_EARLIER,
    Earlier,
    HealthReporter,
    Incoming,
    Quote,
    Rejected,
    TemporaryError,
    UpdateReceiver,
)
from surfaces.chat.styling import Run, split, styled
from surfaces.discord import markup, reading
from surfaces.discord.failures import translated

log = logging.getLogger(__name__)

MAX_QUEUED = 1000
LOOK_BACK = timedelta(days=1)
LOOK_BACK_MESSAGES = 100

_SPOKEN = (discord.MessageType.default, discord.MessageType.reply)
_ONLY_THE_ROLE = (
    "Discord hides that message from me, because it mentions my role. Mention me as a member, or ask the "
    "bot's operator to turn on the Message Content Intent."
)


class Listener(discord.Client):
    _ears: UpdateReceiver
    _pulse: HealthReporter
    _work: asyncio.TaskGroup

    def __init__(self, hears_all: bool) -> None:
        super().__init__(
            # Direct messages and mentions come with their text without the privileged intent.
            intents=discord.Intents(guilds=True, messages=True, message_content=hears_all),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            enable_debug_events=True,
        )
        self._hears_all = hears_all
        self._queue: asyncio.Queue[discord.Message | None] = asyncio.Queue(MAX_QUEUED)
        """None stands for the start of a session."""
        self._in_session = self._overflowed = False
        self._heard = asyncio.Event()

    async def offer(self, commands: Mapping[str, str]) -> None:
        async def invoked(interaction: discord.Interaction) -> None:
            self._work.create_task(self._answer_command(interaction))

        tree = app_commands.CommandTree(self)
        for name, summary in commands.items():
            tree.command(name=name, description=summary)(invoked)
        await tree.sync()

    async def listen(self, ears: UpdateReceiver, pulse: HealthReporter) -> None:
        self._ears, self._pulse = ears, pulse
        async with asyncio.TaskGroup() as self._work:
            self._work.create_task(self._take_messages())
            self._work.create_task(self._take_pulse())
            with translated():
                await self.connect()
            raise TemporaryError("Discord closed the connection.")

    async def channel_at(self, address: Address) -> discord.DMChannel | discord.PartialMessageable:
        if address.direct:
            return await self.create_dm(discord.Object(address.chat))
        return self.get_partial_messageable(int(address.thread or address.chat))

    async def on_connect(self) -> None:
        self._enqueue(None)
        await self.on_resumed()

    async def on_resumed(self) -> None:
        self._in_session = True
        self._heard.set()

    async def on_disconnect(self) -> None:
        self._in_session = False
        self._heard.set()

    async def on_socket_raw_receive(self, _: str) -> None:
        if self._in_session:
            self._heard.set()

    async def on_message(self, message: discord.Message) -> None:
        if self._is_wanted(message):
            self._enqueue(message)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is discord.InteractionType.component:
            self._work.create_task(self._answer_press(interaction))

    def _enqueue(self, message: discord.Message | None) -> None:
        self._overflowed |= self._queue.full()
        if not self._overflowed:
            self._queue.put_nowait(message)

    async def _take_pulse(self) -> None:
        while await self._heard.wait():
            self._heard.clear()
            if self._in_session:
                await self._pulse.beat(str(self.user))
            else:
                await self._pulse.ail("The connection to Discord's gateway broke, and is being made again.")

    async def _take_messages(self) -> None:
        while True:
            if self._overflowed and self._queue.empty():
                self._overflowed = False
                self._enqueue(None)
            message = await self._queue.get()
            await (self._take(message) if message else self._catch_up())

    async def _catch_up(self) -> None:
        oldest = discord.utils.time_snowflake(discord.utils.utcnow() - LOOK_BACK)
        for address, last in (await self._ears.last_messages()).items():
            with suppress(Rejected), translated():  # the channel is gone, or the bot may not read its history
                after = discord.Object(max(last, oldest))
                channel = await self.channel_at(address)
                history = channel.history(limit=LOOK_BACK_MESSAGES, after=after, oldest_first=False)
                for message in reversed([message async for message in history if self._is_wanted(message)]):
                    await self._take(message, address)

    def _is_wanted(self, message: discord.Message) -> bool:
        from_a_person = not message.author.bot and message.type in _SPOKEN
        return from_a_person and (self._hears_all or self._addresses_me(message))

    def _addresses_me(self, message: discord.Message) -> bool:
        quoted = _quoted(message)
        return (
            isinstance(message.channel, discord.DMChannel)
            or self.user in message.mentions
            or bool(self._my_roles(message))
            or (quoted is not None and quoted.author == self.user)
        )

    def _my_roles(self, message: discord.Message) -> list[discord.Role]:
        """Of those that it mentions. Discord makes each bot a role of the same name, and offers both."""
        assert self.user
        return [role for role in message.role_mentions if role.tags and role.tags.bot_id == self.user.id]

    async def _take(self, message: discord.Message, address: Address | None = None) -> None:
        try:
            incoming = await self._read(message, address)
        except TemporaryError:
            raise
        except Exception:  # it would come again at each start, and stop the bot for everyone
            return log.exception("A message from Discord could not be read, and was set aside")
        await self._ears.hear(incoming)

    async def _read(self, message: discord.Message, address: Address | None) -> Incoming:
        assert self.user
        channel: object = message.channel
        if address is None and isinstance(channel, discord.PartialMessageable):
            with suppress(Rejected), translated():
                channel = await self.fetch_channel(channel.id)
        addressed, roles = self._addresses_me(message), self._my_roles(message)
        if roles and not message.content:
            with suppress(TemporaryError, Rejected), translated():  # this heeds only the portal's switch
                message = await message.channel.fetch_message(message.id)
        quoted, name = _quoted(message), message.author.display_name
        me = "|".join([f"!?{self.user.id}", *(f"&{role.id}" for role in roles)])
        text = re.sub(rf"<@(?:{me})>", "", message.content, count=1).strip()
        incoming = Incoming(
            id=f"discord:{self.user.id}:{message.id}",
            number=message.id,
            address=address or _address(channel, message.channel.id, message.author.id),
            user=message.author.id,
            user_name=name,
            chat_name=name if isinstance(channel, discord.DMChannel) else self._name_of(message.channel.id),
            text=reading.own_words(message, text or message.content),
            addressed=addressed,
            files=reading.files(message),
            replies_to=self._quote(quoted) if quoted else None,
            forwards=[reading.quote(snapshot, "") for snapshot in message.message_snapshots],
            previews=reading.previews(message),
            earlier=None if isinstance(channel, discord.DMChannel) else partial(self._earlier, message),
        )
        return replace(incoming, if_empty=_ONLY_THE_ROLE) if roles else incoming

    def _quote(self, message: discord.Message) -> Quote:
        return reading.quote(message, "You" if message.author == self.user else message.author.display_name)

    async def _earlier(self, message: discord.Message, after: int) -> list[Earlier]:
        """Without the Message Content Intent these come empty."""
        with translated():
            before = [one async for one in message.channel.history(limit=MAX_EARLIER, before=message)]
        found = []
        for one in reversed(before):
            opens = one.type is discord.MessageType.thread_starter_message
            if one.id > after and (said := _quoted(one) if opens else one if one.type in _SPOKEN else None):
                quote = self._quote(said)
                found += [Earlier(said.author.id, quote, opens)] * bool(quote.text or quote.files)
        return found

    def _name_of(self, channel: int) -> str:
        return f"#{getattr(self.get_channel(channel), 'name', channel)}"

    async def _answer_command(self, interaction: discord.Interaction) -> None:
        assert interaction.command
        user = interaction.user
        incoming = Incoming(
            id=f"discord:{interaction.id}",
            number=interaction.id,
            address=_address(interaction.channel, interaction.channel_id or 0, user.id),
            user=user.id,
            user_name=user.display_name,
            chat_name="",
            text=f"/{interaction.command.name}",
            addressed=True,
            answered_by_link=True,
        )
        with suppress(TemporaryError, Rejected), translated():
            await interaction.response.defer(ephemeral=True)  # Discord waits three seconds at most
            for part in split(
                styled(await self._ears.hear(incoming) or "On it."), markup.MAX_CHARS, markup.fits
            ):
                await interaction.followup.send(markup.written(part), ephemeral=True, suppress_embeds=True)

    async def _answer_press(self, interaction: discord.Interaction) -> None:
        verdict = await self._ears.press(
            str(dict(interaction.data or {}).get("custom_id")),
            interaction.user.id,
            interaction.user.display_name,
        )
        answer = markup.written([Run(verdict.text)])
        with suppress(TemporaryError, Rejected), translated():
            if verdict.settled and interaction.message:
                content = f"{interaction.message.content}\n{answer}"[: markup.MAX_CHARS]
                await interaction.response.edit_message(content=content, view=None)
            else:
                await interaction.response.send_message(answer, ephemeral=True)


def _address(channel: object, channel_id: int, user: int) -> Address:
    if isinstance(channel, discord.DMChannel):
        return Address(user, direct=True)
    return (
        Address(channel.parent_id, channel_id) if isinstance(channel, discord.Thread) else Address(channel_id)
    )


def _quoted(message: discord.Message) -> discord.Message | None:
    quoted = message.reference.resolved if message.reference else None
    return quoted if isinstance(quoted, discord.Message) else None
