"""A stand-in for Discord's gateway and HTTP API on loopback, with its documented limits and errors."""

import json
import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from itertools import count

from aiohttp import web

from populace.testing import eventually
from tests.support.chat_platform import NAMES, OPERATOR, File, Platform, Sent
from tests.support.discord_markdown import shown

ME, MY_ROLE, GUILD, DM = 4242, 4343, 500, 1_000_000
"""A user's direct channel is `DM + user`."""
MESSAGE_CONTENT, SILENT, VOICE = 1 << 15, 1 << 12, 1 << 13


def reply(body, status=200, headers=None):
    """The library wants this content type exactly, with no charset."""
    headers = {"Content-Type": "application/json", "Via": "1.1 google", **(headers or {})}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.status, self.body = status, {"code": code, "message": message}


def user_json(id):
    name = "ada" if id == ME else NAMES.get(id, "Someone")
    return {"id": str(id), "username": name, "discriminator": "0", "avatar": None, "bot": id == ME}


class DiscordServer(Platform):
    kind, group, topic, limit = "discord", 600, 609, 2000

    def __init__(self):
        super().__init__()
        self.token = "NDI0Mg.test-only.token-for-a-stand-in0000"
        self.may_read_content = self.withholds_answers = False
        self.pings, self.blocked = [], set()
        self.sessions = 0
        self.socket, self._intents, self._sequence = None, 0, count(1)
        self._counter, self._files, self._nonces = count(), {}, {}
        self._history, self._interactions = defaultdict(list), {}

    def routes(self):
        table = {
            "GET /users/@me": lambda request, body: user_json(ME),
            "GET /oauth2/applications/@me": self._application,
            "GET /gateway/bot": self._gateway_address,
            "PUT /applications/{app}/commands": self._register,
            "POST /users/@me/channels": lambda request, body: self._channel(DM + int(body["recipient_id"])),
            "GET /channels/{channel}": lambda request, body: self._channel(
                int(request.match_info["channel"])
            ),
            "GET /channels/{channel}/messages": self._read_history,
            "GET /channels/{channel}/messages/{id}": self._read_message,
            "POST /channels/{channel}/typing": lambda request, body: self.typing.append(self._place(request)),
            "PATCH /channels/{channel}/messages/{id}": self._edit,
            "POST /interactions/{id}/{token}/callback": self._respond,
            "POST /webhooks/{app}/{token}": self._follow_up,
        }
        return [
            web.get("/gateway", self._gateway),
            web.get("/cdn/{id}", self._download),
            web.post("/api/v10/channels/{channel}/messages", self._create),
            *(
                web.route(key.split()[0], f"/api/v10{key.split()[1]}", self._json(act))
                for key, act in table.items()
            ),
        ]

    async def say(
        self, text, user=OPERATOR, chat=None, thread=None, *, mention=True, file=None, reply_to=None, **more
    ):
        """A bot that is not connected is sent nothing, then or later."""
        channel, mentioned = thread or chat or DM + user, bool(chat and mention)
        message = self._message(channel, user, f"<@{ME}> {text}" if mentioned else text) | more
        if mentioned or reply_to:
            message["mentions"] = [user_json(ME)]
        if reply_to:
            reference = {"message_id": str(reply_to.id), "channel_id": str(channel)}
            message |= {
                "type": 19,
                "message_reference": reference,
                "referenced_message": self._shown(reply_to),
            }
        if file:
            self._files[message["id"]] = file
            url = f"{self.url}/cdn/{message['id']}"
            about = {
                "id": "1",
                "filename": file.name,
                "size": file.size or len(file.data),
                "url": url,
                "proxy_url": url,
            }
            voice = {"duration_secs": 2.0, "waveform": "AA=="} if file.kind == "voice" else {}
            message["attachments"] = [about | voice | {"content_type": file.media_type}]
        self._history[channel].append(message)
        message = _as_permitted(message, self._intents & MESSAGE_CONTENT)
        await self._dispatch("MESSAGE_CREATE", message | ({"guild_id": str(GUILD)} if chat else {}))

    async def forward(self, text, author):
        """Discord does not say who wrote it."""
        snapshots = [{"message": self._message(self.group, author, text)}]
        reference = {"type": 1, "message_id": "1", "channel_id": str(self.group)}
        await self.say("", message_snapshots=snapshots, message_reference=reference)

    async def send_unreadable(self):
        await self.say("", activity={"type": 3})

    async def command(self, name, user=OPERATOR, chat=None, thread=None):
        """Return the answer."""
        assert name in self.commands
        return await self._interact(
            2, {"id": "1", "name": name, "type": 1}, user, thread or chat or DM + user
        )

    async def press(self, sent, button, user=OPERATOR):
        """Return what the person is shown."""
        data = {"custom_id": button, "component_type": 2}
        return await self._interact(3, data, user, _channel_of(sent), sent)

    async def _interact(self, type, data, user, channel, sent=None):
        await eventually(lambda: self.socket is not None)
        id = str(self._snowflake())
        state = self._interactions[id] = {"sent": sent, "responded": False, "answer": None}
        member = {"user": user_json(user), "roles": [], "flags": 0}
        who = {"user": user_json(user)} if channel > DM else {"guild_id": str(GUILD), "member": member}
        payload = {"id": id, "token": id, "type": type, "data": data, "version": 1, "application_id": str(ME)}
        payload |= who | {"channel": self._channel(channel), "attachment_size_limit": 10 * 2**20}
        await self._dispatch("INTERACTION_CREATE", payload | ({"message": self._shown(sent)} if sent else {}))
        return await eventually(lambda: state["answer"])

    def _snowflake(self):
        return (int(time.time() * 1000) - 1_420_070_400_000) << 22 | next(self._counter)

    def _message(self, channel, user, text):
        empty = {key: [] for key in ("attachments", "embeds", "mentions", "mention_roles")}
        return empty | {
            "id": str(self._snowflake()),
            "channel_id": str(channel),
            "author": user_json(user),
            "content": text,
            "type": 0,
            "timestamp": datetime.now(UTC).isoformat(),
            "edited_timestamp": None,
        }

    def _shown(self, sent):
        return self._message(_channel_of(sent), ME, sent.raw.get("content") or "") | {"id": str(sent.id)}

    def _channel(self, id):
        if id > DM:
            return {"id": str(id), "type": 1, "recipients": [user_json(id - DM)]}
        channel = {"id": str(id), "guild_id": str(GUILD), "name": "team", "type": 0, "position": 0}
        if id not in (self.topic, self.topic + 1):
            return channel
        metadata = {
            "archived": False,
            "auto_archive_duration": 60,
            "archive_timestamp": "2026-01-01T00:00:00+00:00",
        }
        counts = {"message_count": 1, "member_count": 1, "thread_metadata": metadata}
        return channel | counts | {"type": 11, "parent_id": str(self.group), "owner_id": str(OPERATOR)}

    def _place(self, request):
        id = int(request.match_info["channel"])
        return (
            (id - DM, None)
            if id > DM
            else (self.group, id)
            if id in (self.topic, self.topic + 1)
            else (id, None)
        )

    async def _dispatch(self, event, data):
        if self.socket is not None and not self.socket.closed:
            await self.socket.send_json({"op": 0, "t": event, "s": next(self._sequence), "d": data})

    async def _gateway(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41_250}})
        try:
            async for frame in socket:
                op, data = frame.json()["op"], frame.json()["d"]
                if op == 1:
                    await socket.send_json({"op": 11})
                elif data["token"] != self.token:
                    await socket.close(code=4004)
                elif op == 6:
                    self.socket = socket
                    await self._dispatch("RESUMED", {})
                elif data["intents"] & MESSAGE_CONTENT and not self.may_read_content:
                    await socket.close(code=4014)
                else:
                    await self._begin_session(socket, data["intents"])
        finally:
            if self.socket is socket:
                self.socket = None
        return socket

    async def _begin_session(self, socket, intents):
        self.socket, self._intents = socket, intents
        self.sessions += 1
        guild = {"id": str(GUILD), "unavailable": True}
        session = {"session_id": "1", "resume_gateway_url": self._gateway_address()["url"]}
        await self._dispatch("READY", {"v": 10, "user": user_json(ME), "guilds": [guild], **session})
        # One of the threads is left out, as an archived one would be.
        places = {"channels": [self._channel(self.group)], "threads": [self._channel(self.topic)]}
        places["roles"] = [{"id": str(MY_ROLE), "name": "Ada", "managed": True, "tags": {"bot_id": str(ME)}}]
        await self._dispatch("GUILD_CREATE", guild | {"unavailable": False, "name": "Guild", **places})

    def _json(self, act):
        async def handle(request):
            try:
                if "token" not in request.match_info:
                    self._authorize(request)
                body = act(request, await request.json() if request.can_read_body else None)
            except Refusal as refusal:
                return self._refuse(refusal)
            return web.Response(status=204) if body is None else reply(body)

        return handle

    def _authorize(self, request):
        if request.headers.get("Authorization") != f"Bot {self.token}":
            raise Refusal(401, 0, "401: Unauthorized")

    def _refuse(self, refusal):
        self.refused.append(refusal.body["message"])
        return reply(refusal.body, refusal.status)

    def _application(self, *_):
        about = {"id": str(ME), "name": "Ada", "description": "", "icon": None, "verify_key": ""}
        return about | {"bot_public": False, "bot_require_code_grant": False, "owner": user_json(OPERATOR)}

    def _gateway_address(self, *_):
        return {"url": f"ws{self.url.removeprefix('http')}/gateway", "shards": 1, "session_start_limit": {}}

    def _register(self, _, commands):
        for one in commands:
            if not (re.fullmatch(r"[a-z0-9_-]{1,32}", one["name"]) and 1 <= len(one["description"]) <= 100):
                raise Refusal(400, 50035, "Invalid Form Body")
        self.commands = [one["name"] for one in commands]
        return [one | {"id": "1", "application_id": str(ME)} for one in commands]

    def _read_history(self, request, _):
        before = int(request.query.get("before", 2**63))
        older = [one for one in self._history[int(request.match_info["channel"])] if int(one["id"]) < before]
        latest = older[::-1][: min(int(request.query["limit"]), 100)]
        return [_as_permitted(one, self.may_read_content) for one in latest]

    def _read_message(self, request, _):
        history = self._history[int(request.match_info["channel"])]
        (found,) = [one for one in history if one["id"] == request.match_info["id"]]
        return _as_permitted(found, self.may_read_content)

    async def _download(self, request):
        return web.Response(body=self._files[request.match_info["id"]].data)

    def _content(self, body, *, may_be_empty=False):
        text = body.get("content") or ""
        if len(text) > self.limit:
            raise Refusal(400, 50035, "Invalid Form Body")
        if not text.strip() and not may_be_empty:
            raise Refusal(400, 50006, "Cannot send an empty message")
        if body.get("allowed_mentions", {"parse": ["all"]}).get("parse"):
            self.pings += re.findall(r"@everyone|@here|<@[!&]?\d+>", text)
        return shown(text)

    async def _create(self, request):
        file = None
        if request.content_type == "application/json":
            body = await request.json()
        else:
            form = await request.post()
            body, part = json.loads(form["payload_json"]), form["files[0]"]
            file = File(part.filename, part.file.read(), part.content_type)
        await self._admit()
        chat, thread = self._place(request)
        if wait := self._wait_for(("bot", 50, 1), (thread or chat, 5, 5)):
            return reply(
                {"message": "You are being rate limited.", "retry_after": wait, "global": False}, 429
            )
        try:
            self._authorize(request)
            sent = self._accept(chat, thread, body, file)
        except Refusal as refusal:
            return self._refuse(refusal)
        if self.withholds_answers:
            await self._closing.wait()
        return reply(self._shown(sent))

    def _accept(self, chat, thread, body, file):
        text, flags, nonce = (
            self._content(body, may_be_empty=bool(file)),
            body.get("flags", 0),
            body.get("nonce"),
        )
        if chat in self.blocked:
            raise Refusal(403, 50007, "Cannot send messages to this user")
        if len(nonce or "") > 25:
            raise Refusal(400, 50035, "Invalid Form Body")
        if file and len(file.data) > 10 * 2**20:
            raise Refusal(413, 40005, "Request entity too large")
        if flags & VOICE:
            described = {"duration_secs", "waveform"} <= body["attachments"][0].keys()
            if text or not described or not file.media_type.startswith("audio/"):
                raise Refusal(400, 50161, "Voice messages must have supporting metadata")
            file.kind = "voice"
        if body.get("enforce_nonce") and nonce in self._nonces:
            return self._nonces[nonce]
        buttons = {
            one["label"]: one["custom_id"] for row in body.get("components", []) for one in row["components"]
        }
        sent = self._nonces[nonce] = Sent(
            self._snowflake(), chat, thread, text, buttons, file, bool(flags & SILENT), body
        )
        self.sent.append(sent)
        return sent

    def _edit(self, request, body):
        (sent,) = [one for one in self.sent if one.id == int(request.match_info["id"])]
        sent.text = self._content(body)
        return self._shown(sent)

    def _respond(self, request, body):
        state = self._interactions[id := request.match_info["id"]]
        if state["responded"]:
            raise Refusal(400, 40060, "Interaction has already been acknowledged.")
        state["responded"] = True
        if body["type"] != 5:
            state["answer"] = self._content(body["data"])
        if body["type"] == 7:
            assert body["data"]["components"] == []
            state["sent"].text, state["sent"].buttons = state["answer"], {}
        return {"interaction": {"id": id, "type": 2}}

    def _follow_up(self, request, body):
        state = self._interactions[request.match_info["token"]]
        if not state["responded"]:
            raise Refusal(404, 10015, "Unknown Webhook")
        state["answer"] = self._content(body)
        return self._message(self.group, ME, state["answer"])


def _as_permitted(message, may_read_content):
    """Over the gateway the session's intents count, and over HTTP the switch in the developer portal."""
    if may_read_content or int(message["channel_id"]) > DM or user_json(ME) in message["mentions"]:
        return message
    return message | {"content": "", "attachments": [], "embeds": []}


def _channel_of(sent):
    return sent.thread or (DM + sent.chat if sent.chat in NAMES else sent.chat)
