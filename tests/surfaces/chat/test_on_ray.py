import json
import os
import signal
from pathlib import Path

import pytest

from populace.testing import calls, eventually
from tests.support.chat_platform import APPROVER, GUEST, MEMBER, OPERATOR
from tests.support.discord_server import DiscordServer
from tests.support.goals import PROVE, Coding, run
from tests.support.ray_fleet import RayFleet
from tests.support.slack_server import SlackServer
from tests.support.telegram_server import TelegramServer


@pytest.mark.ray
async def test_goals_report_once_through_killed_bots_and_a_team_works_in_slack(tmp_path):
    async with TelegramServer() as telegram, DiscordServer() as discord, SlackServer() as slack:
        tokens = {"TELEGRAM_TOKEN": telegram.token, "DISCORD_TOKEN": discord.token}
        tokens |= {"SLACK_BOT_TOKEN": slack.token, "SLACK_APP_TOKEN": slack.app_token}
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
            await work_as_a_team(fleet, slack)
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


async def work_as_a_team(fleet, slack):
    """A member's command runs. A guest's waits for a button that only the approver can press."""
    entry = slack.entry(token_env=None, member_user_ids=[MEMBER, APPROVER], operator_user_ids=[])
    declared = {"grants": ["sandbox"], "presence": {"platforms": [entry], "tool_activity": False}}
    (fleet.folder / "files" / "smith.yaml").write_text(json.dumps(declared))
    for command in (
        ("apply", "files"),
        ("people", "add", "Abe", "--role", "member", "--approves", "smith"),
        ("people", "link", "Abe", slack.account(APPROVER)),
    ):
        done = await fleet.run("populace", *command)
        assert done.returncode == 0, done.stderr
    await eventually(lambda: slack.socket is not None, 180)

    def report(request):
        return f"It printed: {request['messages'][-1]['content']}"

    first, second = (slack.group, slack.topic), (slack.group, slack.topic + 1)
    fleet.will(run("echo $((6 * 7))"), report, run("echo $((6 * 7))"), report)
    await slack.say("run echo $((6 * 7))", MEMBER, *first)
    await eventually(lambda: any("42" in text for text in slack.texts(*first)), 180)
    assert not any(sent.buttons for sent in slack.sent)

    await slack.say("run echo $((6 * 7))", GUEST, *second)
    question = await slack.wrote("must approve", *second)
    assert "For Gus" in (await slack.wrote("must approve", APPROVER)).text
    for user in (GUEST, MEMBER):
        assert "Only an operator or an approver" in await slack.press(
            question, question.buttons["Approve"], user
        )
    assert len(await fleet.events("tool_started", "smith")) == 1
    assert "Approved by Abe." in await slack.press(question, question.buttons["Approve"], APPROVER)
    await slack.wrote("42", *second)
