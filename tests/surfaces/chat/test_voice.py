import pytest

from populace.testing import eventually
from tests.support.chat_platform import File
from tests.support.discord_server import DiscordServer
from tests.support.speech import SPEAKING, Person, mostly
from tests.support.telegram_server import TelegramServer


@pytest.mark.parametrize(
    "platform", [TelegramServer, DiscordServer], ids=["telegram", "discord"], indirect=True
)
async def test_a_voice_note_is_answered_with_one(stage, bots, platform, environ):
    person = Person()
    environ |= person.environ
    await bots.start(**SPEAKING)
    stage.will(answer := "The train leaves early in the morning from the main station.")
    note = person.say(question := "Please tell me when the next train leaves for the city.")
    await platform.say("", file=File("voice.ogg", note, "audio/ogg", "voice"))

    (sent,) = await eventually(lambda: [one.file for one in platform.sent if one.file], timeout=200)
    assert mostly(stage.model.requests[0]["messages"][-1]["content"], question)
    assert sent.kind == "voice" and mostly(person.hear(sent.data), answer)
    assert platform.texts() == [answer] and not platform.refused
