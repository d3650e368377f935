"""A stand-in for Slack's Web API and Socket Mode on loopback, with its documented limits and errors.

It grants the scopes, and sends the events, that the shipped manifest asks for. Tests name users and chats by
number: user 7 is `U7`, their direct chat `D7`, and chat 600 is `C600`.
"""

import json
import time
from collections import defaultdict
from html import escape
from itertools import count
from math import ceil
from pathlib import Path

import yaml
from aiohttp import web

import surfaces.slack
from populace.testing import eventually
from tests.support import slack_blocks
from tests.support.chat_platform import NAMES, OPERATOR, File, Platform, Sent
from tests.support.slack_blocks import Refusal

MANIFEST = yaml.safe_load((Path(surfaces.slack.__file__).parent / "manifest.yaml").read_text())
ME = "U4242"
METHODS = {
    # The scope, with `{}` for the kind of channel, and the calls a minute.
    "auth.test": (None, 100),
    "apps.connections.open": (None, 100),
    "users.info": ("users:read", 100),
    "conversations.info": ("{}:read", 50),
    "conversations.open": ("im:write", 50),
    "conversations.history": ("{}:history", 50),
    "conversations.replies": ("{}:history", 50),
    "chat.postMessage": ("chat:write", 300),
    "chat.postEphemeral": ("chat:write", 100),
    "chat.update": ("chat:write", 50),
    "chat.delete": ("chat:write", 50),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.completeUploadExternal": ("files:write", 100),
}


class SlackServer(Platform):
    kind, group, topic, limit = "slack", 600, 609, 3000

    def __init__(self):
        super().__init__()
        self.token, self.app_token = "xoxb-test-only-token-0000", "xapp-test-only-token-0000"
        self.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        self.pings, self.blocked, self.calls = [], set(), []
        self.sessions, self.socket = 0, None
        self.unacknowledged = {}
        """Slack sends these again. Here that happens at each new connection, and at `retry`."""
        self.forgets_offsets = False
        """Acknowledgements are lost."""
        self.floods = 0
        """How many posts are still to be answered with 429."""
        self.history = defaultdict(list)
        self._ids, self._files, self._uploads, self._answers, self._tickets = count(1), {}, {}, {}, set()
        self._threads = {thread: f"1700000000.{thread:06}" for thread in (self.topic, self.topic + 1)}
        for ts in self._threads.values():
            self.history[f"C{self.group}"].append({"ts": ts, "thread_ts": ts, "user": "U99", "text": ""})

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._call),
            web.get("/link/{ticket}", self._link),
            web.get("/files/{id}", self._download),
            web.post("/upload/{id}", self._upload),
            web.post("/respond/{id}", self._respond),
        ]

    def entry(self, **changes):
        entry = super().entry(**changes)
        return entry | {key: [f"U{id}" for id in ids] for key, ids in entry.items() if key.endswith("_ids")}

    def account(self, user):
        return f"slack:U{user}"

    def place(self, chat, thread=None):
        return f"C{chat}/{self._threads[thread]}" if thread else f"C{chat}"

    @property
    def environ(self):
        return {"BOT": self.token, "SLACK_APP_TOKEN": self.app_token}

    async def say(
        self,
        text,
        user=OPERATOR,
        chat=None,
        thread=None,
        *,
        mention=True,
        file=None,
        reply_to=None,
        raw="",
        **more,
    ):
        """Slack has no reply but a thread, so `reply_to` only mentions. Return the message."""
        channel, mentioned = f"C{chat}" if chat else f"D{user}", bool(chat and (mention or reply_to))
        text = f"<@{ME}> " * mentioned + escape(text, quote=False) + raw
        message = {"type": "message", "user": f"U{user}", "text": text, "ts": self._timestamp()}
        if thread:
            message["thread_ts"] = self._threads[thread]
        if file:
            self._files[id := f"F{next(self._ids)}"] = file
            about = {
                "id": id,
                "name": file.name,
                "mimetype": file.media_type,
                "size": file.size or len(file.data),
            }
            about |= {"subtype": "slack_audio", "duration_ms": 2000} if file.kind == "voice" else {}
            about["url_private_download"] = f"{self.url}/files/{id}"
            message |= {"subtype": "file_share", "files": [about]}
        self.history[channel].append(message := message | more)
        subscribed = MANIFEST["settings"]["event_subscriptions"]["bot_events"]
        for name in ["message.channels" if chat else "message.im", *["app_mention"] * mentioned]:
            if name in subscribed:
                event = message | {"type": name.partition(".")[0], "channel": channel}
                await self._push("events_api", {"event_id": f"Ev{next(self._ids)}", "event": event})
        return message

    async def forward(self, text, author):
        shared = {"is_share": True, "is_msg_unfurl": True, "author_name": NAMES[author], "text": escape(text)}
        await self.say("", attachments=[shared])

    async def send_unreadable(self):
        await self.say("", blocks=[{"type": "call", "call_id": "R1"}])

    async def command(self, name, user=OPERATOR, chat=None, thread=None):
        """Return the answer. A thread takes no slash command, so there it is written after a mention."""
        if thread:
            before = len(self.texts(chat, thread))
            await self.say(f"/{name}", user, chat, thread)
            return (await eventually(lambda: self.texts(chat, thread)[before:]))[0]
        await eventually(lambda: self.socket is not None)
        (declared,) = MANIFEST["features"]["slash_commands"]
        id = str(next(self._ids))
        asked = {"command": declared["command"], "text": name, "user_id": f"U{user}", "trigger_id": id}
        asked |= {
            "channel_id": f"C{chat}" if chat else f"D{user}",
            "response_url": f"{self.url}/respond/{id}",
        }
        await self._push("slash_commands", asked)
        return await eventually(lambda: self._answers.get(id))

    async def press(self, sent, button, user=OPERATOR):
        """Return what the person is shown."""
        await eventually(lambda: self.socket is not None)
        self._answers.pop("press", None)
        message = {"ts": sent.id, "blocks": sent.raw["blocks"], "thread_ts": sent.raw.get("thread_ts")}
        pressed = {"type": "block_actions", "user": {"id": f"U{user}"}, "actions": [{"value": button}]}
        await self._push(
            "interactive", pressed | {"channel": {"id": sent.raw["channel"]}, "message": message}
        )
        return await eventually(lambda: self._answers.get("press"))

    async def retry(self):
        for id, envelope in list(self.unacknowledged.items()):
            del self.unacknowledged[id]
            await self._push(envelope["type"], envelope["payload"], envelope["retry_attempt"] + 1)

    async def _push(self, type, payload, attempt=0):
        id = f"envelope-{next(self._ids)}"
        envelope = {"type": type, "envelope_id": id, "payload": payload, "retry_attempt": attempt}
        if type == "events_api":
            self.unacknowledged[id] = envelope
        if self.socket is not None and not self.socket.closed:
            await self.socket.send_json(envelope)

    def _timestamp(self):
        return f"{int(time.time())}.{next(self._ids):06}"

    async def _link(self, request):
        self._tickets.remove(request.match_info["ticket"])  # each address serves once
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self.socket = socket
        self.sessions += 1
        try:
            await self.retry()
            async for frame in socket:
                if not self.forgets_offsets:
                    self.unacknowledged.pop(frame.json()["envelope_id"], None)
        finally:
            if self.socket is socket:
                self.socket = None
        return socket

    async def _call(self, request):
        method, is_json = request.match_info["method"], request.content_type == "application/json"
        fields = {**request.query, **(await request.json() if is_json else await request.post())}
        scope, per_minute = METHODS[method]
        limits = [(method, per_minute, 60)]
        if method == "chat.postMessage":
            await self._admit()
            limits.append((fields["channel"], 3, 2))  # one a second, with short bursts
        flooded = method == "chat.postMessage" and self.floods > 0
        if wait := ceil(flooded or self._wait_for(*limits)):
            self.floods -= flooded
            self.refused.append("ratelimited")
            body = {"ok": False, "error": "ratelimited"}
            return web.json_response(body, status=429, headers={"Retry-After": str(wait)})
        try:
            self._authorize(request, self.app_token if method.startswith("apps.") else self.token)
            needed = scope and scope.format("im" if fields.get("channel", "").startswith("D") else "channels")
            if needed and needed not in self.scopes:
                raise Refusal("missing_scope", needed=needed)
            self.calls.append(method)
            return web.json_response({"ok": True, **getattr(self, "_" + method.replace(".", "_"))(fields)})
        except Refusal as refusal:
            self.refused.append(refusal.body["error"])
            return web.json_response(refusal.body)

    def _authorize(self, request, token):
        if (given := request.headers.get("Authorization", "").removeprefix("Bearer ")) != token:
            raise Refusal("not_allowed_token_type" if given[:4] != token[:4] else "invalid_auth")

    def _auth_test(self, _):
        return {"user": "ada", "user_id": ME, "bot_id": "B1", "team_id": "T1"}

    def _apps_connections_open(self, _):
        self._tickets.add(ticket := str(next(self._ids)))
        return {"url": f"ws{self.url.removeprefix('http')}/link/{ticket}"}

    def _users_info(self, fields):
        name = NAMES.get(int(fields["user"][1:]), "Ada")
        return {"user": {"name": name.lower(), "real_name": name, "profile": {"display_name": ""}}}

    def _conversations_info(self, _):
        return {"channel": {"name": "team"}}

    def _conversations_open(self, fields):
        return {"channel": {"id": f"D{fields['users'][1:]}"}}

    def _between(self, fields):
        oldest, latest = fields.get("oldest", "0"), fields.get("latest", "9")
        return [one for one in self.history[fields["channel"]] if oldest < one["ts"] < latest]

    def _conversations_history(self, fields):
        found = [one for one in self._between(fields) if one.get("thread_ts", one["ts"]) == one["ts"]]
        return {"messages": found[::-1][: int(fields["limit"])]}

    def _conversations_replies(self, fields):
        ts, start = fields["ts"], int(fields.get("cursor", 0))
        first = [one for one in self.history[fields["channel"]] if one["ts"] == ts]
        if not first:
            raise Refusal("thread_not_found")
        replies = [one for one in self._between(fields) if one.get("thread_ts") == ts != one["ts"]]
        end = start + int(fields["limit"])
        more = {"response_metadata": {"next_cursor": str(end)}} if replies[end:] else {}
        return {"messages": first + replies[start:end], **more}

    def _content(self, fields):
        if len(fields.get("text", "").encode()) > 4000:
            raise Refusal("msg_too_long")
        self.pings += slack_blocks.pings(fields.get("text", ""))
        return slack_blocks.shown(fields["blocks"])

    def _deliver(self, channel, fields, **content):
        """What is in a thread that a test's message started counts as being in the chat itself."""
        if channel[0] not in "CD":
            raise Refusal("channel_not_found")
        if (chat := int(channel[1:])) in self.blocked:
            raise Refusal("user_disabled")
        thread = next((number for number, ts in self._threads.items() if ts == fields.get("thread_ts")), None)
        self.sent.append(sent := Sent(self._timestamp(), chat, thread, raw=fields, **content))
        message = {"user": ME, "bot_id": "B1", "ts": sent.id, "text": fields.get("text", "")}
        self.history[channel].append(message | {key: fields[key] for key in fields.keys() & {"thread_ts"}})
        return {"channel": channel, "ts": sent.id}

    def _chat_postMessage(self, fields):
        (text, buttons), silent = self._content(fields), fields["blocks"][0]["type"] == "context"
        return self._deliver(fields["channel"], fields, text=text, buttons=buttons, silent=silent)

    def _chat_postEphemeral(self, fields):
        blocks = fields["blocks"]
        self._answers["press"] = self._content(
            {"blocks": json.loads(blocks) if isinstance(blocks, str) else blocks}
        )[0]
        return {}

    def _find(self, fields):
        for one in self.sent:
            if (one.id, one.raw.get("channel")) == (fields["ts"], fields["channel"]):
                return one
        raise Refusal("message_not_found")

    def _chat_update(self, fields):
        sent = self._find(fields)
        sent.text, sent.buttons = self._content(fields)
        self._answers["press"] = sent.text
        return {}

    def _chat_delete(self, fields):
        self.sent.remove(self._find(fields))
        return {}

    def _files_getUploadURLExternal(self, fields):
        if not int(fields["length"]):
            raise Refusal("missing_argument")
        self._uploads[id := f"F{next(self._ids)}"] = File(fields["filename"], b"", size=int(fields["length"]))
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    async def _upload(self, request):
        file = self._uploads[request.match_info["id"]]
        file.data = await request.read()
        return web.Response(text="OK", status=200 if len(file.data) == file.size else 400)

    def _files_completeUploadExternal(self, fields):
        (one,) = json.loads(fields["files"])
        if one["id"] not in self._uploads:
            raise Refusal("file_not_found")
        self._deliver(fields["channel_id"], fields, file=self._uploads.pop(one["id"]))
        return {"files": [one]}

    async def _download(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}" or "files:read" not in self.scopes:
            raise web.HTTPFound("/default-host/signin")
        return web.Response(body=self._files[request.match_info["id"]].data)

    async def _respond(self, request):
        self._answers[request.match_info["id"]] = self._content(await request.json())[0]
        return web.Response(text="ok")
