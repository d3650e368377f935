import os
import signal
from pathlib import Path

import pytest

from populace.testing import calls, eventually
from tests.support.chat_platform import OPERATOR
from tests.support.discord_server import DiscordServer
from tests.support.goals import PROVE, Coding
from tests.support.ray_fleet import RayFleet
from tests.support.telegram_server import TelegramServer


@pytest.mark.ray
async def test_a_goal_reports_once_through_bots_that_are_killed_between_sends(tmp_path):
    async with TelegramServer() as telegram, DiscordServer() as discord:
        tokens = {"TELEGRAM_TOKEN": telegram.token, "DISCORD_TOKEN": discord.token}
        async with RayFleet(tmp_path, env=tokens) as fleet:
            coding = Coding(fleet, tmp_path / "workspace")
            coding.phases[1] = [calls("say", message="Half way."), *PROVE]
            entries = [platform.entry(token_env=None) for platform in (telegram, discord)]
            await coding.declare(presence={"platforms": entries, "tool_activity": False})

            async def all_bots(check):
                return all(map(check, (await fleet.api("GET", "/api/bots"))["bots"]))

            await eventually(lambda: all_bots(lambda bot: bot["healthy"]), 180)
            pids = await fleet.actors()
            for platform in (telegram, discord):
                await start_and_kill(fleet, platform, pids)
            await eventually(lambda: all_bots(lambda bot: not bot["outbox"]), 180)

            for platform in (telegram, discord):
                texts = platform.texts(platform.group, platform.topic)
                assert len(texts) == len(set(texts)) == len(platform.sent)
                assert "Half way." in texts and "is complete" in texts[-1]
            assert len(await fleet.events("message")) == 2
            written = [fleet.log, *fleet.home.rglob("*"), *Path(fleet.env["RAY_TMPDIR"]).rglob("logs/*")]
            everything = b"".join(path.read_bytes() for path in written if path.is_file())
            assert b"surface/telegram/" in everything
            assert not any(token.encode() in everything for token in tokens.values())


async def start_and_kill(fleet, platform, pids):
    platform.allowance = 1
    fleet.will(calls("code_task_session", objective=f"Fix it for {platform.kind}."))
    await platform.say("fix it", OPERATOR, platform.group, platform.topic)
    await eventually(lambda: platform.hanging, 180)
    os.kill(pids[f"surface/{platform.kind}/{platform.kind.upper()}_TOKEN"], signal.SIGKILL)
    platform.allowance = None
    await eventually(lambda: "is complete" in platform.sent[-1].text, 180)
