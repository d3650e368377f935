"""The gateway and the HTTP API. The library keeps to Discord's rate limits, and resumes a broken session."""

import logging
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from typing import Any

import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route, handle_message_parameters
from yarl import URL

from entities.base.attachments import Attachment
from entities.capabilities.chats.address import Address
from surfaces.chat.link import HealthReporter, LinkSettings, Rejected, UpdateReceiver
from surfaces.chat.styling import Styled
from surfaces.discord import markup
from surfaces.discord.failures import translated
from surfaces.discord.listener import Listener

log = logging.getLogger(__name__)


class _VoiceNote(discord.File):
    """The library has no way of its own to send one."""

    def __init__(self, data: bytes, seconds: float) -> None:
        super().__init__(BytesIO(data), "voice-message.ogg")
        self._seconds = seconds

    def to_dict(self, index: int) -> dict[str, Any]:
        level = b64encode(bytes([128] * 32)).decode()
        return super().to_dict(index) | {"duration_secs": self._seconds, "waveform": level}


class DiscordLink:
    part_units = markup.MAX_CHARS

    def __init__(self, token: str, terms: LinkSettings) -> None:
        self._token, self._terms = token, terms
        self._client = Listener(terms.hears_all)

    def fits(self, text: Styled) -> bool:
        return markup.fits(text)

    async def open(self, commands: Mapping[str, str]) -> None:
        # The library takes these two addresses as class attributes only. A bot has its process to itself.
        if self._terms.base_url:
            Route.BASE = f"{self._terms.base_url}/api/v10"
        with translated():
            await self._client.login(self._token)
            if self._terms.base_url:
                DiscordWebSocket.DEFAULT_GATEWAY = URL((await self._client.http.get_bot_gateway())[1])
        with suppress(Rejected), translated():  # typed as text, the commands work all the same
            await self._client.offer(commands)

    async def close(self) -> None:
        await self._client.close()

    async def listen(self, ears: UpdateReceiver, pulse: HealthReporter) -> None:
        await self._client.listen(ears, pulse)

    async def send_text(
        self, to: Address, text: Styled, key: str, *, buttons: Mapping[str, str], quietly: bool
    ) -> str:
        """Discord drops a message whose nonce it saw in the last few minutes, so a crash seldom repeats a part."""
        view = discord.ui.View()
        for label, id in buttons.items():
            view.add_item(discord.ui.Button(label=label, custom_id=id))
        view.stop()  # presses are taken by their ids, so the library need not keep it
        with translated():
            channel = await self._client.channel_at(to)
            content = markup.written(text)
            sent = await channel.send(content, nonce=key, view=view, silent=quietly, suppress_embeds=True)
        return str(sent.id)

    async def send_file(self, to: Address, file: Attachment, data: bytes, key: str) -> None:
        with translated():
            channel = await self._client.channel_at(to)
            if file.voice_seconds is not None:
                with suppress(Rejected), translated():  # where those are not allowed, it goes as a file
                    return await self._send_voice(channel.id, _VoiceNote(data, file.voice_seconds), key)
            await channel.send(file=discord.File(BytesIO(data), file.name), nonce=key)

    async def _send_voice(self, channel: int, note: _VoiceNote, key: str) -> None:
        with handle_message_parameters(
            file=note, flags=discord.MessageFlags(voice=True), nonce=key
        ) as params:
            assert params.multipart
            params.multipart[-1]["content_type"] = "audio/ogg"
            await self._client.http.send_message(channel, params=params)

    async def edit(self, to: Address, message: str, text: Styled, *, quietly: bool) -> None:
        with translated():
            channel = await self._client.channel_at(to)
            await channel.get_partial_message(int(message)).edit(content=markup.written(text))

    async def show_typing(self, to: Address) -> None:
        with translated():
            await (await self._client.channel_at(to)).typing()
