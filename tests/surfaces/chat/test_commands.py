import asyncio

from cluster.scripted import words
from populace.testing import eventually
from tests.support.chat_platform import GUEST, OPERATOR


def conversation(stage):
    return [words(message) for message in stage.model.requests[-1]["messages"] if message["role"] != "system"]


async def test_commands_that_only_look(stage, bots, platform):
    await bots.start(grants=["current_time"])
    wanted = {"tools", "status", "goals", "routines", "stop", "reset", "compact", "whoami", "pause", "resume"}
    assert platform.kind == "slack" or wanted <= set(platform.commands)
    assert "Ada is asleep" in await platform.command("status")
    assert "current_time" in await platform.command("tools")
    assert "Ada is awake" in await platform.command("status")
    assert await platform.command("routines") == "There are no routines."
    about = await platform.command("whoami", GUEST, platform.group, platform.topic)
    assert all(word in about for word in ("8", "a guest", platform.place(platform.group, platform.topic)))
    assert "/pause" in await platform.command("help") and "/pause" not in await platform.command(
        "help", GUEST
    )
    assert not stage.model.requests
    await platform.say("/etc/hosts is what?")
    await platform.wrote("heard: /etc/hosts is what?")


async def test_only_an_operator_pauses_and_messages_wait(stage, bots, platform):
    await bots.start()
    assert await platform.command("pause", GUEST) == "Only an operator can do that."
    assert "Ada is paused" in await platform.command("pause")
    await platform.say("hello", GUEST)
    await platform.wrote("will answer once an operator resumes it", GUEST)
    assert await platform.command("resume", GUEST) == "Only an operator can do that."
    assert "populace resume" in await platform.command("status")
    assert "populace resume" not in await platform.command("status", GUEST)
    assert not stage.model.requests
    await platform.command("resume")
    await platform.wrote("heard: hello", GUEST)


async def test_stop_ends_a_turn_but_a_guest_stops_only_their_own(stage, bots, platform):
    await bots.start()
    stage.will(lambda _: asyncio.Event().wait())
    place = (platform.group, platform.topic)
    await platform.say("think", OPERATOR, *place)
    await eventually(lambda: stage.model.requests)
    assert "nothing of yours" in await platform.command("stop", GUEST, *place)
    assert "only an operator" in await platform.command("reset", GUEST, *place)
    assert await platform.command("stop", OPERATOR, *place) == "Stopped."
    assert (await eventually(lambda: stage.events("turn_ended")))[0]["status"] == "cancelled"


async def test_compact_and_reset_change_what_the_model_reads(stage, bots, platform):
    await bots.start()
    await platform.say("my name is Olive" + ", truly" * 20)
    await platform.wrote("heard")
    stage.will("She is Olive.")
    await platform.command("compact")
    await platform.wrote("now a summary")
    await platform.say("second")
    await platform.wrote("second")
    assert "She is Olive." in conversation(stage)[0] and "my name" not in str(conversation(stage))

    await platform.command("reset")
    await platform.wrote("afresh")
    await stage.api("POST", "/api/entities/ada/sleep")
    await platform.say("third")
    await platform.wrote("third")
    assert conversation(stage) == ["third"]
