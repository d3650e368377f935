import pytest
from yarl import URL

from populace.testing import eventually
from tests.support.discord_server import DiscordServer
from tests.support.slack_server import SlackServer
from tests.support.stage import Stage
from tests.support.telegram_server import TelegramServer

SPEED = 20


class Bots:
    """Declares Entities on a stand-in's bot, and watches that bot."""

    def __init__(self, stage, platform):
        self.stage, self.platform = stage, platform

    async def declare(self, id="ada", entry=None, **declaration):
        await self.stage.declare(
            id, presence={"platforms": [self.platform.entry(**entry or {})]}, **declaration
        )

    async def start(self, id="ada", entry=None, **declaration):
        await self.declare(id, entry, **declaration)
        await self.until(lambda bot: bot["healthy"])

    async def until(self, check):
        async def found():
            return next(filter(check, (await self.stage.api("GET", "/api/bots"))["bots"]), None)

        return await eventually(found)

    async def kill(self):
        socket = getattr(self.platform, "socket", None)
        await self.stage.fleet.kill(self.platform.surface)
        await eventually(lambda: socket is None or self.platform.socket is not socket)

    async def drained(self):
        await self.until(lambda bot: bot["outbox"] == 0)


@pytest.fixture(params=[TelegramServer, DiscordServer, SlackServer], ids=["telegram", "discord", "slack"])
async def platform(request, environ, monkeypatch):
    """Each library's default host is replaced by a path on the stand-in, which no test may reach."""
    async with request.param() as server:
        nowhere = f"{server.url}/default-host/"
        monkeypatch.setattr("surfaces.telegram.link.BASE_URL", nowhere)
        monkeypatch.setattr("discord.http.Route.BASE", nowhere)
        monkeypatch.setattr("discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY", URL(nowhere))
        monkeypatch.setattr("surfaces.slack.workspace.BASE_URL", nowhere)
        server.speed = SPEED
        monkeypatch.setattr("surfaces.slack.link.POST_EVERY_SECONDS", 1.5 / SPEED)
        monkeypatch.setattr("surfaces.slack.listener.CHECK_SECONDS", 0.2)
        monkeypatch.setattr("surfaces.telegram.pace.MARGIN", 1.5 / SPEED)
        monkeypatch.setattr("surfaces.telegram.link.POLL_RETRY_WAITS_SECONDS", (0.05,))
        monkeypatch.setattr("surfaces.chat.bot.REOPEN_WAITS_SECONDS", (0.05, 0.2))
        monkeypatch.setattr("surfaces.chat.bot.RECHECK_SECONDS", 0.1)
        monkeypatch.setattr("surfaces.chat.sender.RETRY_WAITS_SECONDS", (0.05,))
        monkeypatch.setattr("entities.runtime.live_actors.RESTART_WAITS_SECONDS", (0,))
        environ |= server.environ
        yield server
        assert not server.strays


@pytest.fixture
async def stage(platform, site):
    """It ends before the stand-in does."""
    async with Stage(site) as stage:
        yield stage


@pytest.fixture
def bots(platform, stage):
    return Bots(stage, platform)
