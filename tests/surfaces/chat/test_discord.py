import pytest

from entities.base import attachments
from entities.tools.tool import Arguments, Result, tool
from populace.testing import calls, eventually
from tests.support.chat_platform import GUEST, OPERATOR, STRANGER
from tests.support.discord_server import ME, MY_ROLE, DiscordServer, user_json

pytestmark = pytest.mark.parametrize("platform", [DiscordServer], ids=["discord"], indirect=True)


async def test_a_long_code_block_is_reopened_and_nobody_is_pinged(stage, bots, platform):
    await bots.start()
    lines = [f"print({number:042})" for number in range(100)]
    stage.will("@everyone <@7> <@&1> look:\n```python\n" + "\n".join(lines) + "\n```\n@here")
    await platform.say("code", OPERATOR, platform.group)
    await platform.wrote("@here", platform.group)
    parts = [one.raw["content"] for one in platform.messages(platform.group)]
    assert len(parts) == 3 and all(part.count("```") == 2 and "```python\n" in part for part in parts)
    assert [line for part in parts for line in part.splitlines() if line.startswith("print")] == lines
    assert not platform.pings and not platform.refused


async def test_parts_past_the_rate_limit_wait_and_stay_in_order(stage, bots, platform):
    await bots.start()
    platform.speed = 4
    paragraphs = [letter * 1500 for letter in "abcdefg"]
    stage.will("\n\n".join(paragraphs))
    await platform.say("talk")
    await platform.wrote("ggg")
    assert [text.strip() for text in platform.texts()] == paragraphs


async def test_a_crash_between_a_send_and_its_record_repeats_nothing(bots, platform):
    await bots.start()
    platform.withholds_answers = True
    await platform.say("hello")
    await platform.wrote("heard")
    platform.withholds_answers = False
    await bots.kill()
    await bots.drained()
    assert platform.texts() == ["heard: hello"]


async def test_it_resumes_when_the_gateway_drops(bots, platform):
    await bots.start()
    first = platform.socket
    await first.send_json({"op": 7, "d": None})
    await eventually(lambda: platform.socket not in (None, first))
    await platform.say("still there?")
    await platform.wrote("heard")
    await bots.until(lambda bot: bot["healthy"])
    assert platform.sessions == 1


async def test_a_missing_intent_is_named(bots, platform):
    await bots.declare(entry={"require_mention": False})
    await bots.until(lambda bot: "Message Content Intent" in bot["problem"])
    await bots.start()
    assert "99" in await platform.command("pause", STRANGER)


async def test_a_file_past_discords_limit_is_named(stage, bots, platform, give_tools):
    @tool(Arguments)
    async def export(ctx, _):
        """Export."""
        return Result("Sent.", files=(attachments.keep(ctx.folder, "ann", "big.bin", bytes(11 * 2**20)),))

    await bots.start(grants=give_tools(export))
    stage.will(calls("export"), "Done.")
    await platform.say("export")
    await platform.wrote("Done.")
    assert "big.bin could not be sent" in platform.texts()[0] and "too large" in platform.texts()[0]


async def test_a_mention_of_the_bots_role_is_answered(bots, platform):
    await bots.start()
    for platform.may_read_content, answer in ((False, "Message Content Intent"), (True, "heard: hi")):
        await platform.say(f"<@&{MY_ROLE}> hi", chat=platform.group, mention=False, mention_roles=[MY_ROLE])
        await platform.wrote(answer, platform.group)


async def test_the_model_sees_names_previews_stickers_and_what_a_thread_is_about(stage, bots, platform):
    platform.may_read_content = True
    await bots.start()
    place = (platform.group, platform.topic)
    alert = platform._message(platform.group, STRANGER, "") | {"embeds": [{"title": "Disk full on db1"}]}
    reference = {"message_id": alert["id"], "channel_id": str(platform.group)}
    await platform.say(
        "", GUEST, *place, mention=False, type=21, message_reference=reference, referenced_message=alert
    )
    await platform.say(
        f"<@{ME}> tell <@{GUEST}> in <#{platform.group}>",
        OPERATOR,
        *place,
        mention=False,
        mentions=[user_json(ME), user_json(GUEST)],
        embeds=[{"url": "https://a.example", "description": "A runbook"}],
        sticker_items=[{"id": "1", "name": "wave", "format_type": 1}],
    )
    (event,) = await eventually(lambda: stage.events("message"))
    assert event["text"] == "tell @Gus in #team\n[A sticker: wave]"
    assert "Sam: Disk full on db1" in event["context"] and "https://a.example: A runbook" in event["context"]
