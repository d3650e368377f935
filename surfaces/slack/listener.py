"""Hears Slack's messages, slash command and buttons over Socket Mode.

An event is acknowledged once it is stored. Slack repeats it until then, for a few minutes at most, so each
connection begins by reading what the bot's latest chats were sent meanwhile.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from entities.capabilities.chats.address import Address
from surfaces.chat.commands import COMMANDS
from surfaces.chat.link import (
    HealthReporter,
    Incoming,
    LinkSettings,
    Rejected,
    TemporaryError,
    UpdateReceiver,
)
from surfaces.chat.styling import Run, split, styled
from surfaces.slack import markup
from surfaces.slack.reading import Json, Reader
from surfaces.slack.workspace import BAD_APP_TOKEN, Workspace, translated

log = logging.getLogger(__name__)

CHECK_SECONDS = 2.0
CONNECT_SECONDS = 30.0
LOOK_BACK_SECONDS = 86_400
MAX_WAITING = 1000

_IN_THREADS = ("stop", "reset", "compact")


class Listener:
    _work: asyncio.TaskGroup
    _socket: SocketModeClient

    def __init__(self, workspace: Workspace, terms: LinkSettings, ears: UpdateReceiver) -> None:
        self._workspace, self._terms, self._ears = workspace, terms, ears
        self._reader = Reader(workspace, terms.hears_all)
        self._latest: dict[str, asyncio.Task[None]] = {}
        """The last work in line for each channel."""
        self._waiting = 0
        self._connected = asyncio.Event()

    async def listen(self, pulse: HealthReporter) -> None:
        api, token = self._workspace.api, self._terms.app_token
        with translated(BAD_APP_TOKEN):
            address = (await api.apps_connections_open(app_token=token))["url"]
        # The library renews a connection when Slack asks. After any other break, the bot starts over.
        socket = self._socket = SocketModeClient(token, web_client=api, auto_reconnect_enabled=False)
        socket.wss_uri = address
        socket.socket_mode_request_listeners.append(self._on_request)
        try:
            async with asyncio.TaskGroup() as self._work:
                await self._plan_catching_up()
                with translated():
                    await asyncio.wait_for(socket.connect(), CONNECT_SECONDS)  # type: ignore[no-untyped-call]
                self._connected.set()
                missed = 0
                while missed < 2:
                    if not (missed := 0 if await socket.is_connected() else missed + 1):
                        await pulse.beat(self._workspace.my_name)
                    await asyncio.sleep(CHECK_SECONDS)
                raise TemporaryError("The connection to Slack broke, and is being made again.")
        finally:
            socket.socket_mode_request_listeners.clear()
            await socket.close()  # type: ignore[no-untyped-call]

    async def _on_request(self, _: object, request: SocketModeRequest) -> None:
        event = request.payload.get("event", {})
        if request.type == "slash_commands":
            self._work.create_task(self._answer_command(request))
        elif request.type == "interactive" and request.payload.get("type") == "block_actions":
            self._work.create_task(self._answer_press(request))
        elif event.get("type") not in ("message", "app_mention"):
            await self._acknowledge(request)
        elif self._waiting < MAX_WAITING:  # else Slack sends it again
            self._in_order(event["channel"], partial(self._take_event, request))

    def _in_order(self, channel: str, work: Callable[[], Awaitable[None]]) -> None:
        async def follow(before: asyncio.Task[None] | None) -> None:
            await (before or self._connected.wait())
            await work()
            self._waiting -= 1
            if self._latest[channel] is asyncio.current_task():
                del self._latest[channel]

        self._waiting += 1
        self._latest[channel] = self._work.create_task(follow(self._latest.get(channel)))

    async def _plan_catching_up(self) -> None:
        oldest, plan = int(time.time() - LOOK_BACK_SECONDS) * 10**6, dict[Address, int]()
        for address, last in (await self._ears.last_messages()).items():
            for place in (address, replace(address, thread=None)):
                plan[place] = max(plan.get(place, oldest), last)
        for address, after in plan.items():
            with suppress(TemporaryError, Rejected):
                channel = await self._workspace.channel_at(address)
                thread = str(address.thread) if address.thread else None
                self._in_order(channel, partial(self._catch_up, channel, thread, after))

    async def _catch_up(self, channel: str, thread: str | None, after: int) -> None:
        try:
            missed = await self._reader.messages(channel, thread, after)
        except (TemporaryError, Rejected) as error:
            return log.warning("What was missed in %s could not be read. %s", channel, error)
        for message in missed:
            if message["ts"] != thread:
                await self._take(message, channel)

    async def _take_event(self, request: SocketModeRequest) -> None:
        event = request.payload["event"]
        await self._take(event, event["channel"])
        await self._acknowledge(request)

    async def _take(self, message: Json, channel: str) -> None:
        try:
            incoming = await self._reader.read(message, channel)
        except Exception:  # it would come again at each start, and stop the bot for everyone
            return log.exception("A message from Slack could not be read, and was set aside")
        if incoming:
            await self._ears.hear(incoming)

    async def _acknowledge(self, request: SocketModeRequest) -> None:
        with suppress(TemporaryError), translated():
            await self._socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))

    async def _answer_command(self, request: SocketModeRequest) -> None:
        await self._acknowledge(request)  # Slack waits three seconds at most
        asked, workspace = request.payload, self._workspace
        user, channel = asked["user_id"], asked["channel_id"]
        text = asked.get("text", "").strip().removeprefix("/")
        name, direct = text.partition(" ")[0].lower(), channel.startswith("D")
        incoming = Incoming(
            id=f"slack:{asked['trigger_id']}",
            number=0,
            address=Address(user, direct=True) if direct else Address(channel),
            user=user,
            user_name=await workspace.name_of(user),
            chat_name="",
            text=f"/{text}" if name in COMMANDS else "/help",
            addressed=True,
            answered_by_link=True,
        )
        if name in _IN_THREADS and not direct:  # Slack takes no slash command in a thread
            answer = f"Each thread is a conversation. In the one that you mean, write `@{workspace.my_name} /{name}`."
        else:
            answer = await self._ears.hear(incoming) or "On it."
        for part in split(styled(answer), markup.MAX_UNITS, markup.fits):
            with suppress(TemporaryError), translated():
                await workspace.respond(asked["response_url"], markup.message(part))

    async def _answer_press(self, request: SocketModeRequest) -> None:
        pressed, api = request.payload, self._workspace.api
        user, channel, message = pressed["user"]["id"], pressed["channel"]["id"], pressed["message"]
        name = await self._workspace.name_of(user)
        verdict = await self._ears.press(pressed["actions"][0].get("value", ""), user, name)
        await self._acknowledge(request)
        with suppress(TemporaryError, Rejected), translated():
            if verdict.settled:
                blocks = [block for block in message["blocks"] if block["type"] != "actions"]
                fields = markup.message([Run(verdict.text)], quietly=True)
                await api.chat_update(
                    channel=channel, ts=message["ts"], **fields | {"blocks": blocks + fields["blocks"]}
                )
            else:
                fields = markup.message([Run(verdict.text)])
                await api.chat_postEphemeral(
                    channel=channel, user=user, thread_ts=message.get("thread_ts"), **fields
                )
