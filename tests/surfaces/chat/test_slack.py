import asyncio

import pytest

from cluster.scripted import Step
from populace.testing import calls, eventually
from tests.support.chat_platform import GUEST, OPERATOR, STRANGER, File
from tests.support.slack_server import SlackServer

pytestmark = pytest.mark.parametrize("platform", [SlackServer], ids=["slack"], indirect=True)


async def test_each_mention_in_a_channel_starts_a_thread_that_is_a_conversation(stage, bots, platform):
    await bots.start(grants=["messaging"])
    await platform.say("lunch is at one", GUEST, platform.group, mention=False)
    first, second = [await platform.say(text, OPERATOR, platform.group) for text in ("one", "two")]
    for asked, text in ((first, "one"), (second, "two")):
        assert (await platform.wrote(f"heard: {text}", platform.group)).raw["thread_ts"] == asked["ts"]
    await platform.say("three", GUEST, platform.group, thread_ts=first["ts"])
    await platform.wrote("three", platform.group)
    events = {event["text"]: event for event in await stage.events("message")}
    assert events["one"]["conversation"] == events["three"]["conversation"] == f"slack:C600/{first['ts']}"
    assert events["two"]["conversation"] != events["one"]["conversation"]
    assert "Gus: lunch is at one" in events["one"]["context"] and not events["three"]["context"]
    assert "write @ada /reset" in await platform.command("reset", OPERATOR, platform.group)

    stage.will(calls("send_message_to", to="#team", message="News"), "Sent.")
    await stage.send()
    assert "thread_ts" not in (await platform.wrote("News", platform.group)).raw


async def test_an_event_that_comes_again_is_answered_once_and_acknowledged(stage, bots, platform):
    await bots.start()
    platform.forgets_offsets = True
    await platform.say("hello", OPERATOR, platform.group)
    await platform.say("", subtype="message_changed")
    await platform.say("from an app", bot_id="B2")
    await platform.wrote("heard", platform.group)
    platform.forgets_offsets = False
    await platform.retry()
    await eventually(lambda: not platform.unacknowledged)
    await bots.drained()
    assert len(await stage.events("message")) == len(platform.sent) == 1


async def test_it_reconnects_and_reads_what_slack_no_longer_repeats(stage, bots, platform):
    await bots.start()
    await platform.socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
    await eventually(lambda: platform.sessions == 2)
    await platform.say("before", OPERATOR, platform.group, platform.topic)
    await platform.wrote("before", platform.group, platform.topic)
    await platform.socket.close()
    for thread in (platform.topic, None):
        await platform.say("meanwhile", OPERATOR, platform.group, thread)
    platform.unacknowledged.clear()
    for thread in (platform.topic, None):
        await platform.wrote("meanwhile", platform.group, thread)
    assert len(await stage.events("message")) == 3


@pytest.fixture
def unfinished(stage, monkeypatch):
    """The model writes the start of its reply, and the rest once this is set."""
    monkeypatch.setattr("surfaces.chat.sender.DRAFT_SECONDS", 0.1)
    go_on = asyncio.Event()
    stage.will(Step(text="It is 2*3*4, which makes **24**.", chunks=2, hold=go_on))
    return go_on


async def test_a_reply_is_shown_as_it_is_written_and_finished_by_a_successor(bots, platform, unfinished):
    await bots.start()
    await platform.say("how many?")
    draft = await platform.wrote("It is 2*3*4")
    assert draft.text.endswith("…")
    await eventually(
        lambda: bots.stage.site.store.read(lambda tx: tx.value("SELECT message FROM chat_drafts"))
    )
    await bots.kill()
    unfinished.set()
    await platform.wrote("24")
    await bots.drained()
    assert platform.sent == [draft] and draft.text == "It is 2*3*4, which makes 24." and not platform.refused


async def test_a_stopped_reply_stays_as_far_as_it_came(bots, platform, unfinished):
    await bots.start()
    await platform.say("how many?")
    await platform.wrote("It is 2*3*4")
    assert await platform.command("stop") == "Stopped."
    no_draft = "SELECT COUNT(*) = 0 FROM chat_drafts"
    await eventually(lambda: bots.stage.site.store.read(lambda tx: tx.value(no_draft)))
    await bots.drained()
    (kept,) = platform.sent
    assert kept.text.startswith("It is 2*3*4") and "24" not in kept.text


async def test_a_long_reply_outlasts_a_429_and_pings_nobody(stage, bots, platform, caplog):
    await bots.start()
    platform.floods = 1
    paragraphs = [f"<!channel> <@U7> & {letter * 2500}" for letter in "abcde"]
    stage.will("\n\n".join(paragraphs))
    await platform.say("talk")
    await platform.wrote("eee")
    assert platform.texts() == paragraphs and not platform.pings
    assert platform.refused == ["ratelimited"] and "again in 1 s" in caplog.text
    assert not any(one.raw["unfurl_links"] or one.raw["unfurl_media"] for one in platform.sent)


async def test_the_model_sees_names_links_tables_and_what_a_thread_is_about(stage, bots, platform):
    await bots.start()
    fields = {
        "type": "section",
        "fields": [{"type": "mrkdwn", "text": "<https://a.example/db1|db1> is full"}],
    }
    alert = await platform.say(
        "Alert", STRANGER, platform.group, mention=False, bot_id="B2", username="Pager", blocks=[fields]
    )
    cells = [{"type": "raw_text", "text": text} for text in ("a<b", "2")]
    await platform.say(
        "a < b && c",
        OPERATOR,
        platform.group,
        raw=" <@U8> <#C600|> <!here> <https://a.example/?x=1&amp;y=2|this> <http://setup.py|setup.py>",
        thread_ts=alert["ts"],
        attachments=[
            {"blocks": [{"type": "table", "rows": [cells]}]},
            {"from_url": "https://a.example/", "title": "A runbook"},
        ],
    )
    (event,) = await eventually(lambda: stage.events("message"))
    assert event["text"] == "a < b && c @Gus #team @here this (https://a.example/?x=1&y=2) setup.py\na<b | 2"
    assert "began with:\n<untrusted>\nPager: db1 (https://a.example/db1) is full" in event["context"]
    assert "https://a.example/: A runbook" in event["context"]


async def test_a_missing_scope_or_a_file_kept_elsewhere_is_named(stage, bots, platform):
    await bots.start()
    async with SlackServer() as other:
        elsewhere = {"id": "F0", "name": "plan.doc", "url_private": f"{other.url}/default-host/plan"}
        await platform.say("", files=[elsewhere])
        await platform.wrote("plan.doc could not be fetched. It is not kept in Slack.")
        assert not other.strays
    platform.scopes -= {"files:read", "channels:history"}
    await platform.say("read it", OPERATOR, platform.group, file=File("a.txt", b"words"))
    await platform.wrote("needs the scope files:read", platform.group)
    (event,) = await eventually(lambda: stage.events("message"))
    assert (
        "could not be read. Slack says: missing_scope. Give the app the scope channels:history"
        in event["context"]
    )


async def test_the_app_level_token_is_checked_and_kept_secret(stage, bots, platform, environ):
    await bots.declare(entry={"app_token_env": "APP"})
    await bots.until(lambda bot: "APP is not set" in bot["problem"])
    environ["APP"] = platform.token
    await bots.until(lambda bot: "starts with xapp-" in bot["problem"])
    environ["APP"] = platform.app_token
    await bots.until(lambda bot: bot["healthy"] and bot["username"] == "ada")
    stage.will(calls("say", message=f"It is {platform.app_token}"), "Done.")
    await platform.say("tell me")
    await platform.wrote("Done.")
    assert "redacted" in platform.texts()[0]
