"""Who is answered, where, and by which Entity. Each test runs on every platform."""

import asyncio

from cluster.scripted import Step, words
from populace.testing import calls, eventually
from tests.support.chat_platform import GUEST, OPERATOR, STRANGER


async def test_a_bot_answers_for_an_entity_that_sleeps(stage, bots, platform):
    await bots.start()
    assert "entity/ada" not in stage.fleet.live
    await platform.say("hello")
    await platform.wrote("heard: hello")
    (event,) = await stage.events("message")
    assert (event["person"], event["conversation"]) == (platform.account(OPERATOR),) * 2
    await bots.drained()
    assert platform.texts() == ["heard: hello"] and not platform.refused


async def test_in_a_group_it_answers_when_addressed_and_in_that_thread(stage, bots, platform):
    await bots.start()
    group, topic = platform.group, platform.topic
    await platform.say("chatter", GUEST, group, topic, mention=False)
    await platform.say("one", GUEST, group, topic)
    answer = await platform.wrote("heard: one", group, topic)
    await platform.say("two", OPERATOR, group, topic, mention=False, reply_to=answer)
    await platform.wrote("two", group, topic)
    shared = [message["content"] for message in stage.model.requests[-1]["messages"][-3:]]
    assert "name is Gus" in shared[0] and "name is Olive" in shared[2]
    assert platform.kind == "slack" or "<untrusted>\nYou: heard: one" in shared[2]

    for thread in (topic + 1, None):
        await platform.say("apart", GUEST, group, thread)
        await platform.wrote("heard: apart", group, thread)
        assert "one" not in [words(message) for message in stage.model.requests[-1]["messages"]]
    assert [event["text"] for event in await stage.events("message")] == ["one", "two", "apart", "apart"]


async def test_without_require_mention_it_hears_all_who_are_allowed(bots, platform):
    platform.may_read_content = True
    await bots.start(entry={"require_mention": False})
    await platform.say("psst", STRANGER, platform.group, mention=False)
    await platform.say("morning", GUEST, platform.group, mention=False)
    await platform.wrote("heard", platform.group)
    assert platform.texts(platform.group) == ["heard: morning"]


async def test_an_empty_list_admits_nobody_and_a_stranger_is_told_their_id_once(stage, bots, platform):
    await bots.start(entry={"allowed_user_ids": [], "operator_user_ids": []})
    await platform.say("let me in", STRANGER)
    await platform.wrote("99", STRANGER)
    await bots.drained()
    await bots.kill()
    await eventually(lambda: platform.kind == "telegram" or platform.sessions == 2)
    await platform.say("again", STRANGER)
    await platform.say("and me?")
    await platform.wrote("allowed_user_ids")
    bot = await bots.until(lambda bot: bot["outbox"] == 0)
    assert [one["name"] for one in bot["strangers"]] == ["Olive", "Sam"]
    assert len(platform.texts(STRANGER)) == 1 and not stage.model.requests

    await bots.declare(entry={"allowed_user_ids": [STRANGER]})
    await platform.say("now?", STRANGER)
    await platform.wrote("heard: now?", STRANGER)


async def test_one_bot_fronts_several_entities_by_chat_or_topic(stage, bots, platform):
    group, topic = platform.group, platform.topic
    await bots.start("bea", {"chats": [platform.place(group)]})
    await bots.declare("cal", {"chats": [platform.place(group, topic)]})
    await platform.say("anyone?")
    await platform.wrote("No Entity answers here")
    await bots.declare("ada")
    for chat, thread in ((None, None), (group, topic + 1), (group, topic)):
        await platform.say(f"to {thread}", OPERATOR, chat, thread)
        await platform.wrote(f"heard: to {thread}", chat or OPERATOR, thread)
    heard = {
        id: [event["text"] for event in await stage.events("message", id)] for id in ("ada", "bea", "cal")
    }
    assert heard == {"ada": ["to None"], "bea": [f"to {topic + 1}"], "cal": [f"to {topic}"]}
    assert [name for name in stage.fleet.live if platform.kind in name] == [platform.surface]


async def test_it_shows_typing_and_keeps_one_line_on_its_tools(stage, bots, platform):
    await bots.start(grants=["current_time"])
    group, topic = platform.group, platform.topic

    async def once_shown(text, step):
        await platform.wrote(text, group, topic)
        await eventually(lambda: platform.kind == "slack" or (group, topic) in platform.typing)
        return step

    stage.will(
        calls("current_time"),
        lambda _: once_shown("current_time", calls("search_tools")),
        lambda _: once_shown("search_tools", "It is late."),
    )
    await platform.say("time?", OPERATOR, group, topic)
    await platform.wrote("It is late.", group, topic)
    assert [one.silent for one in platform.sent] == [True, False]


async def test_a_failed_turn_and_a_full_inbox_are_explained(stage, bots, platform):
    await bots.start(runtime={"max_inbox": 1})
    release = asyncio.Event()

    async def empty(_):
        await release.wait()
        return Step(text="")

    stage.will(empty, "", "")
    await platform.say("one")
    await platform.say("two")
    await platform.wrote("max_inbox")
    release.set()
    await platform.wrote("Ada could not answer. The model's reply was empty.")


async def test_a_reminder_arrives_in_the_thread_where_it_was_set(stage, bots, platform):
    await bots.start(grants=["reminders"])
    stage.will(
        calls("set_reminder", message=(words := "*rename* `__init__.py`"), when="in 20 minutes"), "Will do."
    )
    await platform.say("remind us", GUEST, platform.group, platform.topic)
    await platform.wrote("Will do.", platform.group, platform.topic)
    await stage.api("POST", "/api/entities/ada/sleep")
    stage.skip(1201)
    await platform.wrote(f"Reminder: {words}", platform.group, platform.topic)
    assert {(one.chat, one.thread) for one in platform.sent} == {(platform.group, platform.topic)}
