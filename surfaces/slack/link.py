"""Sending, over the Web API."""

import asyncio
from collections.abc import Mapping
from time import monotonic

from entities.base.attachments import Attachment
from entities.capabilities.chats.address import Address
from surfaces.chat.link import HealthReporter, LinkSettings, Rejected, UpdateReceiver
from surfaces.chat.styling import Styled
from surfaces.slack import markup
from surfaces.slack.listener import Listener
from surfaces.slack.workspace import Workspace, translated

POST_EVERY_SECONDS = 1.0
"""In one channel, with all its threads."""


class SlackLink:
    part_units = markup.MAX_UNITS

    def __init__(self, token: str, terms: LinkSettings) -> None:
        self._terms, self._workspace = terms, Workspace(token, terms.base_url)
        self._api = self._workspace.api
        self._free_at: dict[str, float] = {}

    def fits(self, text: Styled) -> bool:
        return markup.fits(text)

    async def open(self, commands: Mapping[str, str]) -> None:
        """The app's manifest declares its one slash command."""
        await self._workspace.open()

    async def close(self) -> None:
        await self._workspace.close()

    async def listen(self, ears: UpdateReceiver, pulse: HealthReporter) -> None:
        await Listener(self._workspace, self._terms, ears).listen(pulse)

    async def send_text(
        self, to: Address, text: Styled, key: str, *, buttons: Mapping[str, str], quietly: bool
    ) -> str:
        channel = await self._wait_for_turn(to)
        with translated():
            sent = await self._api.chat_postMessage(
                channel=channel,
                thread_ts=str(to.thread) if to.thread else None,
                mrkdwn=False,
                unfurl_links=False,  # a preview would fetch any address that the model was led to write
                unfurl_media=False,
                **markup.message(text, buttons, quietly=quietly),
            )
        return str(sent["ts"])

    async def send_file(self, to: Address, file: Attachment, data: bytes, key: str) -> None:
        if not data:
            raise Rejected("Slack takes no empty file.")
        channel, thread = await self._wait_for_turn(to), str(to.thread) if to.thread else None
        with translated():
            await self._api.files_upload_v2(channel=channel, thread_ts=thread, filename=file.name, file=data)

    async def edit(self, to: Address, message: str, text: Styled, *, quietly: bool) -> None:
        channel = await self._workspace.channel_at(to)
        with translated():
            await self._api.chat_update(channel=channel, ts=message, **markup.message(text, quietly=quietly))

    async def delete(self, to: Address, message: str) -> None:
        channel = await self._workspace.channel_at(to)
        with translated():
            await self._api.chat_delete(channel=channel, ts=message)

    async def show_typing(self, to: Address) -> None:
        """Socket Mode has no such sign. The reply is shown as it is written."""

    async def _wait_for_turn(self, to: Address) -> str:
        channel, now = await self._workspace.channel_at(to), monotonic()
        self._free_at = {other: at for other, at in self._free_at.items() if at > now}
        mine = self._free_at.get(channel, now)
        self._free_at[channel] = mine + POST_EVERY_SECONDS
        await asyncio.sleep(mine - now)
        return channel
