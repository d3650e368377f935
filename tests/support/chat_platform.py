"""What the stand-ins for Slack, Telegram and Discord share, so that one test can run on all."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from time import monotonic

from aiohttp import web

from populace.testing import eventually

MEMBER, APPROVER, OPERATOR, GUEST, STRANGER = 5, 6, 7, 8, 99
NAMES = {MEMBER: "Mia", APPROVER: "Abe", OPERATOR: "Olive", GUEST: "Gus", STRANGER: "Sam"}
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082"
)


@dataclass
class File:
    name: str
    data: bytes
    media_type: str = "application/octet-stream"
    kind: str = "document"
    """Or photo, or voice."""
    size: int | None = None
    """What the platform says, where that is not the length of `data`."""


@dataclass
class Sent:
    """A message from the bot. In a direct chat, `chat` is the user."""

    id: int
    chat: int
    thread: int | None
    text: str = ""
    buttons: dict = field(default_factory=dict)
    file: File | None = None
    silent: bool = False
    raw: dict = field(default_factory=dict)


class Platform:
    def __init__(self):
        self.sent, self.typing, self.commands = [], [], []
        self.refused = []
        """Each request that broke one of the platform's rules."""
        self.strays = []
        self.speed = 1
        """How many times faster than in reality its rate limits lapse."""
        self.allowance = None
        """If set, the messages it still takes. Any more hang, and are lost."""
        self.hanging = 0
        self._times = defaultdict(list)
        self._closing = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=60 * 2**20)
        app.add_routes([web.route("*", "/default-host/{rest:.*}", self._stray), *self.routes()])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        self._closing.set()
        await self._runner.cleanup()

    def entry(self, **changes):
        """For `presence.platforms`."""
        users = {"allowed_user_ids": [GUEST], "operator_user_ids": [OPERATOR]}
        return {"type": self.kind, "token_env": "BOT", "base_url": self.url, **users} | changes

    def account(self, user):
        return f"{self.kind}:{user}"

    def place(self, chat, thread=None):
        return f"{chat}/{thread}" if thread else str(chat)

    @property
    def environ(self):
        return {"BOT": self.token}

    @property
    def surface(self):
        return f"surface/{self.kind}/BOT"

    def texts(self, chat=OPERATOR, thread=None):
        """What the bot wrote there, without the lines on tool activity."""
        return [one.text for one in self.messages(chat, thread) if not one.silent and not one.file]

    def messages(self, chat=OPERATOR, thread=None):
        return [one for one in self.sent if (one.chat, one.thread) == (chat, thread)]

    async def wrote(self, part, chat=OPERATOR, thread=None):
        """The first message there that holds this text, once there is one."""
        return await eventually(
            lambda: next((one for one in self.messages(chat, thread) if part in one.text), None)
        )

    async def _admit(self):
        if self.allowance == 0:
            self.hanging += 1
            await self._closing.wait()
            raise web.HTTPServiceUnavailable
        if self.allowance:
            self.allowance -= 1

    def _wait_for(self, *limits):
        """Count a request against each `(bucket, most, seconds)`, or return how long it is too early."""
        now = monotonic()
        full = [
            (self._times[key], most, seconds)
            for key, most, seconds in limits
            if len(self._times[key]) >= most
        ]
        if (
            wait := max([0, *(times[-most] + seconds / self.speed - now for times, most, seconds in full)])
        ) == 0:
            for key, _, _ in limits:
                self._times[key].append(now)
        return wait

    async def _stray(self, request):
        self.strays.append(request.path)
        raise web.HTTPNotFound
