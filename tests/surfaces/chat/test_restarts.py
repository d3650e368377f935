"""A restart drops no reply and repeats no turn; health says what is really so."""

import asyncio
import logging
import sys

import pytest

from entities.store import actors
from populace.testing import calls, eventually
from tests.support.chat_platform import GUEST, OPERATOR
from tests.support.goals import PROVE, Coding, checkpoint, run, until_exists


async def kill_after_one_more(bots, platform):
    """Let one message through, and kill the bot once it tries the next."""
    hanging = platform.hanging
    platform.allowance = 1
    await bots.kill()
    await eventually(lambda: platform.hanging > hanging)


async def test_a_goals_progress_and_report_arrive_once_and_in_order(stage, bots, platform, tmp_path):
    coding = Coding(stage, tmp_path / "workspace")
    coding.phases[1] = [
        calls("say", message="Half way."),
        run(until_exists("go")),
        checkpoint("continue", "Go on"),
    ]
    coding.phases[2] = [calls("say", message="Nearly there."), *PROVE]
    await coding.declare(presence={"platforms": [platform.entry()], "tool_activity": False})
    await bots.until(lambda bot: bot["healthy"])
    place = (platform.group, platform.topic)
    platform.allowance = 0
    stage.will(calls("code_task_session", objective="Fix the parser."))
    await platform.say("fix the parser", OPERATOR, *place)
    await coding.notices(1)
    stage.skip(61)
    (coding.workspace / "go").touch()
    report = (await coding.notices(3))[-1]
    await eventually(lambda: platform.hanging)

    waiting = (await bots.until(lambda bot: True))["outbox"]
    for sent in range(1, waiting):
        await kill_after_one_more(bots, platform)
        assert len(platform.sent) == sent
    platform.allowance = None
    await bots.kill()
    await bots.drained()

    texts = platform.texts(*place)
    assert len(platform.sent) == len(texts) == waiting >= 3
    progress = [text for text in texts if text in ("Half way.", "Nearly there.")]
    assert progress == ["Half way.", "Nearly there."]
    assert "is complete" in report and texts[-1].startswith(report.splitlines()[0])
    assert len(await stage.events("message")) == 1
    assert "complete" in await platform.command("goals", OPERATOR, *place)
    assert await platform.command("goals", GUEST) == "There are no goals."


@pytest.mark.on_both_stores
async def test_a_long_reply_goes_on_from_the_part_where_it_was(stage, bots, platform):
    await bots.start()
    paragraphs = [letter * (platform.limit * 3 // 4) for letter in "abc"]
    stage.will("\n\n".join(paragraphs))
    platform.allowance = 1
    await platform.say("talk")
    await eventually(lambda: platform.hanging)
    await kill_after_one_more(bots, platform)
    platform.allowance = None
    await bots.kill()
    await bots.drained()
    assert [text.strip() for text in platform.texts()] == paragraphs


async def test_what_is_sent_while_the_bot_is_down_is_answered_once(stage, bots, platform):
    platform.forgets_offsets = True  # as if each crash came just before the acknowledgement
    await bots.start()
    await platform.say("before")
    await platform.wrote("before")
    await platform.say("/reset")
    await platform.wrote("afresh")
    await bots.drained()
    await stage.fleet.kill("supervisor")
    await bots.kill()
    await platform.say("meanwhile")
    await platform.say("and this")
    stage.fleet.start("supervisor")
    await platform.wrote("and this")
    await bots.drained()
    heard = [f"heard: {text}" for text in ("before", "meanwhile", "and this")]
    assert platform.texts() == [heard[0], "This conversation starts afresh.", *heard[1:]]


async def test_a_stale_bot_stores_nothing_and_leaves(stage, bots, platform):
    await bots.start()
    await stage.fleet.kill("supervisor")
    life = stage.fleet.tasks[platform.surface]
    await stage.site.store.write(actors.activate, platform.surface, 1, "127.0.0.1", 0)
    await platform.say("hello")
    await asyncio.wait_for(life, 60)
    assert not await stage.site.store.read(lambda tx: tx.value("SELECT COUNT(*) FROM inbox"))


async def test_a_chat_that_refuses_holds_up_nothing(bots, platform):
    await bots.start()
    platform.blocked.add(GUEST)
    await platform.say("hello", GUEST)
    bot = await bots.until(lambda bot: bot["undelivered"] and not bot["outbox"])
    assert bot["healthy"] and "8 was given up" in bot["undelivered"]
    platform.blocked.clear()
    await platform.say("again", GUEST)
    await platform.wrote("again", GUEST)


async def test_a_missing_or_wrong_token_is_reported_and_never_shown(stage, bots, platform, environ, caplog):
    caplog.set_level(logging.DEBUG, "surfaces")
    del environ["BOT"]
    await bots.declare()
    await bots.until(lambda bot: "BOT is not set" in bot["problem"])
    wrong = environ["BOT"] = platform.token[:-4] + "1111"
    bot = await bots.until(lambda bot: "does not accept the bot's token" in bot["problem"])
    why = await stage.api("GET", "/api/entities/ada/why")
    assert not bot["healthy"] and "does not accept" in str(why)

    environ["BOT"] = platform.token
    await bots.until(lambda bot: bot["healthy"])
    await platform.say(f"my token is {platform.token}")
    await platform.wrote("redacted")
    everything = f"{caplog.text} {bot} {why} {await stage.events()} {list(stage.fleet.live)}"
    assert "unhealthy" in caplog.text and wrong not in everything and platform.token not in everything


async def test_a_missing_extra_is_named(bots, platform, monkeypatch):
    monkeypatch.setitem(sys.modules, f"surfaces.{platform.kind}.link", None)
    await bots.declare()
    await bots.until(lambda bot: f"needs the `{platform.kind}` extra. Run: pip install '" in bot["problem"])


async def test_health_lapses_and_a_bot_goes_with_its_entity(stage, bots, platform):
    await bots.start()
    await stage.fleet.kill("supervisor")
    await bots.kill()
    stage.site.clock.ahead += 121
    await bots.until(lambda bot: not bot["healthy"] and "has not heard" in bot["problem"])
    stage.fleet.start("supervisor")
    await bots.until(lambda bot: bot["healthy"])
    await stage.api("DELETE", "/api/entities/ada")
    await eventually(lambda: platform.surface not in stage.fleet.live)
    assert await stage.api("GET", "/api/bots") == {"bots": []}


async def test_bad_bots_stop_no_other_bot_and_no_entity(stage, bots, platform, environ):
    environ |= {"WRONG": "not a token"}
    await bots.declare("bea", {"token_env": "WRONG"})
    await bots.declare("cal", {"token_env": "UNSET", "base_url": "${UNSET_TOO}"})
    await bots.start()
    await bots.until(lambda bot: bot["entities"] == ["bea"] and "token" in bot["problem"])
    await bots.until(lambda bot: bot["entities"] == ["cal"] and "UNSET is not set" in bot["problem"])
    await platform.say("hello")
    await platform.wrote("heard: hello")
    for entity in ("bea", "cal"):
        sent = await stage.http.post(f"/api/entities/{entity}/messages", json={"text": "hi", "wait": 30})
        assert sent.json()["reply"] == "heard: hi"
