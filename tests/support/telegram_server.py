"""A stand-in for Telegram's Bot API on loopback, with its documented limits and errors."""

import asyncio
import json
import re
import time
from contextlib import suppress
from itertools import count
from math import ceil

from aiohttp import web

from populace.testing import eventually
from tests.support.chat_platform import NAMES, OPERATOR, File, Platform, Sent

ME = {"id": 4242, "is_bot": True, "first_name": "Ada", "username": "ada_bot"}
RIVAL = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.body = {"ok": False, "error_code": code, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def bad(reason, **parameters):
    return Refusal(400, f"Bad Request: {reason}", **parameters)


def units(text):
    return len(text.encode("utf-16-le")) // 2


class TelegramServer(Platform):
    kind, group, topic, limit = "telegram", -100123, 9, 4096

    def __init__(self):
        super().__init__()
        self.token = "4242:AAtest-only_token-for-a-stand-in0000"
        self.updates, self.answers = [], {}
        self.conflicts = 0
        """How many polls are still to be answered with 409."""
        self.errors = []
        """For the next messages that the bot sends."""
        self.refuses_markup = self.forgets_offsets = False
        self.blocked, self.migrated = set(), {}
        self._ids, self._files, self._chats = count(1), {}, set()
        self._poll, self._news = None, asyncio.Event()

    def routes(self):
        return [
            web.post("/bot{token}/{method}", self._call),
            web.get("/file/bot{token}/{id}", self._download),
        ]

    async def say(
        self, text, user=OPERATOR, chat=None, thread=None, *, mention=True, file=None, reply_to=None, **more
    ):
        message = self._message(chat or user, thread) | {"from": _user(user)} | more
        text = f"@ada_bot {text}" if chat and mention else text
        if thread:  # as Telegram marks every message of a topic
            created = {
                "message_id": thread,
                "from": ME,
                "forum_topic_created": {"name": "T", "icon_color": 1},
            }
            message["reply_to_message"] = self._message(chat, thread) | created
        if reply_to:
            message["reply_to_message"] = self._shown(reply_to)
        if file:
            self._files[id := f"file{next(self._ids)}"] = file
            about = {"file_id": id, "file_unique_id": id, "file_size": file.size or len(file.data)}
            message[file.kind] = {
                "photo": [about | {"width": 1, "height": 1}],
                "voice": about | {"duration": 2, "mime_type": file.media_type},
                "document": about | {"file_name": file.name, "mime_type": file.media_type},
            }[file.kind]
        self._chats.add(chat or user)
        self._push(message=message | ({"caption" if file else "text": text} if text else {}))

    async def forward(self, text, author):
        origin = {"type": "user", "date": 1, "sender_user": _user(author)}
        await self.say(text, forward_origin=origin)

    async def send_unreadable(self):
        await self.say("", story={"chat": {"id": 1, "type": "channel"}, "id": 1})

    async def command(self, name, user=OPERATOR, chat=None, thread=None):
        """Return the bot's next message there."""
        before = len(self.texts(chat or user, thread))
        await self.say(f"/{name}@ada_bot" if chat else f"/{name}", user, chat, thread, mention=False)
        return (await eventually(lambda: self.texts(chat or user, thread)[before:]))[0]

    async def press(self, sent, button, user=OPERATOR):
        """Return what the person is shown."""
        id = str(next(self._ids))
        query = {
            "id": id,
            "from": _user(user),
            "chat_instance": "1",
            "data": button,
            "message": self._shown(sent),
        }
        self._push(callback_query=query)
        return await eventually(lambda: self.answers.get(id))

    def _push(self, **update):
        self.updates.append({"update_id": next(self._ids), **update})
        self._news.set()

    def _message(self, chat, thread):
        place = {"type": "supergroup", "title": "Team", "is_forum": True} if chat < 0 else {"type": "private"}
        topic = {"message_thread_id": thread, "is_topic_message": True} if thread else {}
        return {
            "message_id": next(self._ids),
            "date": int(time.time()),
            "chat": {"id": chat, **place},
            **topic,
        }

    def _shown(self, sent):
        return self._message(sent.chat, sent.thread) | {"message_id": sent.id, "from": ME, "text": sent.text}

    async def _call(self, request):
        fields = dict(await request.post())
        for key in {
            "chat_id",
            "message_thread_id",
            "message_id",
            "offset",
            "timeout",
            "duration",
        } & fields.keys():
            fields[key] = int(fields[key])
        for key in {"entities", "reply_markup", "commands", "disable_notification"} & fields.keys():
            fields[key] = json.loads(fields[key])
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401, "Unauthorized")
            result = await getattr(self, f"_{request.match_info['method']}")(fields)
        except Refusal as refusal:
            if refusal.body["error_code"] != 409:
                self.refused.append(refusal.body["description"])
            return web.json_response(refusal.body, status=refusal.body["error_code"])
        return web.json_response({"ok": True, "result": result})

    async def _getMe(self, _):
        return ME

    async def _setMyCommands(self, fields):
        for one in fields["commands"]:
            if not (re.fullmatch(r"[a-z0-9_]{1,32}", one["command"]) and 1 <= len(one["description"]) <= 256):
                raise bad("BOT_COMMAND_INVALID")
        self.commands = [one["command"] for one in fields["commands"]]
        return True

    async def _getUpdates(self, fields):
        if self.conflicts:
            self.conflicts -= 1
            raise Refusal(409, RIVAL)
        offset, self._poll = fields.get("offset", 0), fields
        if not self.forgets_offsets:
            self.updates = [update for update in self.updates if update["update_id"] >= offset]
        with suppress(TimeoutError):
            async with asyncio.timeout(fields.get("timeout", 0)):
                while self._poll is fields and not any(one["update_id"] >= offset for one in self.updates):
                    self._news.clear()
                    await self._news.wait()
        if self._poll is not fields:
            raise Refusal(409, RIVAL)
        return [update for update in self.updates if update["update_id"] >= offset][:100]

    async def _getFile(self, fields):
        file = self._files[id := fields["file_id"]]
        if (file.size or len(file.data)) > 20 * 2**20:
            raise bad("file is too big")
        return {"file_id": id, "file_unique_id": id, "file_path": id}

    async def _download(self, request):
        assert request.match_info["token"] == self.token
        return web.Response(body=self._files[request.match_info["id"]].data)

    async def _sendChatAction(self, fields):
        self.typing.append(self._place(fields))
        return True

    async def _answerCallbackQuery(self, fields):
        if len(fields["text"]) > 200:
            raise bad("MESSAGE_TOO_LONG")
        self.answers[fields["callback_query_id"]] = fields["text"]
        return True

    async def _sendMessage(self, fields):
        return await self._deliver(fields, text=self._text(fields), buttons=_buttons(fields))

    async def _editMessageText(self, fields):
        (sent,) = [
            one for one in self.sent if (one.id, one.chat) == (fields["message_id"], fields["chat_id"])
        ]
        if (sent.text, sent.buttons) == (self._text(fields), _buttons(fields)):
            raise bad("message is not modified")
        sent.text, sent.buttons = fields["text"], _buttons(fields)
        return self._shown(sent)

    async def _sendPhoto(self, fields):
        file = _upload(fields, "photo", 10)
        if not file.data.startswith((b"\x89PNG", b"\xff\xd8", b"RIFF")):
            raise bad("IMAGE_PROCESS_FAILED")
        return await self._deliver(fields, file=file)

    async def _sendVoice(self, fields):
        return await self._deliver(fields, file=_upload(fields, "voice", 50))

    async def _sendDocument(self, fields):
        return await self._deliver(fields, file=_upload(fields, "document", 50))

    def _text(self, fields):
        text, spans = fields.get("text", ""), fields.get("entities", [])
        if not text.strip():
            raise bad("message text is empty")
        if units(text) > self.limit:
            raise bad("message is too long")
        if len(spans) > 100:
            raise bad("ENTITIES_TOO_LONG")
        if self.refuses_markup and (spans or "parse_mode" in fields):
            raise bad("can't parse entities: Can't find end of the entity starting at byte offset 0")
        for span in spans:
            if span["offset"] + span["length"] > units(text):
                raise bad("can't parse entities: the entity ends after the end of the text")
            if span["type"] == "text_link" and not re.match(r"(https?|tg)://[^\s/]+", span["url"]):
                raise bad(f"entity URL '{span['url']}' is invalid: Wrong HTTP URL")
        return text

    def _place(self, fields):
        chat, thread = fields["chat_id"], fields.get("message_thread_id")
        if chat in self.migrated:
            raise bad("group chat was upgraded to a supergroup chat", migrate_to_chat_id=self.migrated[chat])
        if chat in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if chat not in self._chats and chat not in self.migrated.values():
            raise Refusal(403, "Forbidden: bot can't initiate conversation with a user")
        if thread not in (None, self.topic, self.topic + 1):
            raise bad("message thread not found")
        return chat, thread

    async def _deliver(self, fields, **content):
        await self._admit()
        if self.errors:
            raise self.errors.pop(0)
        chat, thread = self._place(fields)
        limits = [("bot", 30, 1), (chat, 5, 3), *[(f"group {chat}", 20, 60)] * (chat < 0)]
        if wait := ceil(self._wait_for(*limits)):
            raise Refusal(429, f"Too Many Requests: retry after {wait}", retry_after=wait)
        silent = fields.get("disable_notification", False)
        self.sent.append(Sent(next(self._ids), chat, thread, silent=silent, raw=fields, **content))
        return self._shown(self.sent[-1])


def _user(id):
    return {"id": id, "is_bot": False, "first_name": NAMES.get(id, "Someone")}


def _buttons(fields):
    rows = fields.get("reply_markup", {}).get("inline_keyboard", [])
    buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
    if any(len(data.encode()) > 64 for data in buttons.values()):
        raise bad("BUTTON_DATA_INVALID")
    return buttons


def _upload(fields, kind, megabytes):
    part = fields[kind]
    data = part.file.read()
    if not data:
        raise bad("file must be non-empty")
    if len(data) > megabytes * 2**20:
        raise Refusal(413, "Request Entity Too Large")
    return File(part.filename, data, part.content_type, kind)
