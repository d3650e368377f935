"""Files both ways, and the tools of `messaging`."""

import json

import pytest

from entities.base import attachments
from entities.tools.tool import Arguments, Result, tool
from populace.testing import calls, eventually
from tests.support.chat_platform import GUEST, OPERATOR, PNG, File


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def sender(workspace):
    tools = {"execution": {"allow_local": True, "workspace_dir": str(workspace)}}
    return {"grants": ["messaging"], "tools": tools}


def files_at(platform, chat=OPERATOR, thread=None):
    return [one.file for one in platform.messages(chat, thread) if one.file]


async def test_what_a_person_sends_is_stored_and_shown_to_the_model(stage, bots, platform, sender, workspace):
    await bots.start(**sender)
    stage.will("A dot.", "A table.", "Pardon?")
    await platform.say("what is it?", file=File("dot.png", PNG, "image/png", "photo"))
    await platform.say("", file=File("../../data.csv", "\ufeffa,b\r\n1,2".encode(), "text/csv"))
    await platform.say("", file=File("voice.ogg", b"OggS", "audio/ogg", "voice"))
    await platform.wrote("Pardon?")
    picture, table, voice = (request["messages"][-1]["content"] for request in stage.model.requests)
    assert any(part["type"] == "image_url" for part in picture)
    assert "[Attached: data.csv, text/csv" in table and "<untrusted>\na,b\r\n1,2\n" in table
    assert "A voice note" in voice
    kept = [event["files"][0] for event in await stage.events("message")]
    assert kept[2]["voice_seconds"] == 2
    assert attachments.read(stage.site.home.folder("ada"), kept[0]["id"]) == PNG

    assert not (await stage.use("save_attachment", id=kept[0]["id"], path="in/dot.png"))["is_error"]
    assert "exists" in (await stage.use("save_attachment", id=kept[1]["id"], path="in/dot.png"))["text"]
    assert "no such file" in (await stage.use("save_attachment", id="../journal.md", path="x"))["text"]
    assert (workspace / "in/dot.png").read_bytes() == PNG


async def test_a_file_past_the_limit_is_refused_and_its_caption_is_answered(bots, platform):
    await bots.start()
    await platform.say("see this", file=File("film.mp4", b"x", size=30_000_000))
    await platform.wrote("see this")
    assert platform.texts()[0] == "film.mp4 is larger than 20 MB, which is the limit for a file."
    assert not platform.refused


async def test_send_file_sends_pictures_and_documents_but_no_secret(stage, bots, platform, sender, workspace):
    await bots.start(**sender)
    contents = {"dot.png": PNG, "not.png": b"text", "a.txt": b"notes", "leak.txt": platform.token.encode()}
    for name, data in contents.items():
        (workspace / name).write_bytes(data)
    stage.will(*(calls("send_file", path=name, caption="Here.") for name in contents), "That is all.")
    place = (platform.group, platform.topic)
    await platform.say("send them", OPERATOR, *place)
    await platform.wrote("That is all.", *place)
    sent = files_at(platform, *place)
    assert [(file.name, file.data) for file in sent] == list(contents.items())[:3]
    if platform.kind == "telegram":
        assert [file.kind for file in sent] == ["photo", "document", "document"]
    assert "secrets" in (await stage.events("refusal"))[0]["reason"]


async def test_a_voice_note_is_sent_as_one_and_a_lost_file_is_named(stage, bots, platform, give_tools):
    @tool(Arguments)
    async def speak(ctx, _):
        """Speak."""
        lost = attachments.Attachment("0" * 24, "old.txt", "text/plain", 1)
        return Result(
            "Spoken.", files=(lost, attachments.keep(ctx.folder, "ann", "a.ogg", b"OggS", voice_seconds=1.5))
        )

    await bots.start(grants=give_tools(speak))
    stage.will(calls("speak"), "Done.")
    await platform.say("speak")
    await platform.wrote("Done.")
    assert [(file.kind, file.data) for file in files_at(platform)] == [
        ("document" if platform.kind == "slack" else "voice", b"OggS")
    ]
    assert platform.texts()[0].startswith("old.txt could not be sent.")


async def test_a_routines_file_goes_where_its_reply_goes(stage, bots, platform, sender, workspace):
    await bots.start(**sender | {"grants": ["messaging", "automations"]})
    place = (platform.group, platform.topic)
    stage.will(
        calls("create_automation", name="Report", description="Send it.", schedule="every hour"), "Set."
    )
    await platform.say("report hourly", OPERATOR, *place)
    await platform.wrote("Set.", *place)
    for run, ending in enumerate(["**Here** it is.", calls("end_turn")], 1):
        (workspace / "report.csv").write_text(f"run,{run}")
        stage.will(calls("send_file", path="report.csv"), ending)
        stage.skip(3600)
        await eventually(lambda run=run: len(files_at(platform, *place)) >= run)
    await bots.drained()
    assert [file.data for file in files_at(platform, *place)] == [b"run,1", b"run,2"]
    assert platform.texts(*place) == ["Set.", "Here it is."]


async def test_a_very_long_reply_comes_as_a_file(stage, bots, platform):
    await bots.start()
    stage.will(text := "word " * 20_000 + "end")
    await platform.say("talk")
    (file,) = await eventually(lambda: files_at(platform))
    assert file.data.decode() == text and len(platform.texts()) == 2


@pytest.mark.on_both_stores
async def test_it_writes_to_those_who_wrote_to_it(stage, bots, platform, sender, workspace):
    async def use(name, **arguments):
        stage.will(calls(name, **arguments), "done")
        await stage.send()
        return (await stage.events("tool_result"))[-1]["text"]

    await bots.start(**sender)
    assert "no such contact" in await use("send_message_to", to="Gus", message="Hi")
    await platform.say("hello", GUEST)
    await platform.wrote("heard", GUEST)
    listed = json.loads((await stage.use("list_known_contacts"))["text"].splitlines()[1])
    assert listed["contacts"] == [{"id": platform.account(GUEST), "name": "Gus", "group": False}]
    await use("send_message_to", to="gus", message="Lunch?")
    await platform.wrote("Lunch?", GUEST)
    (workspace / "menu.txt").write_text("soup")
    await use("send_file", path="menu.txt", to=platform.account(GUEST))
    await eventually(lambda: files_at(platform, GUEST))

    stage.will(calls("list_known_contacts"), calls("send_message_to", to="Gus", message="Spam"))
    await platform.say("yes", GUEST)
    assert "another chat" in (await stage.question())["reason"]
    assert "Lunch?" in str(stage.model.requests[-1]) and "Only an Operator may see" in str(
        stage.model.requests[-1]
    )

    await bots.declare(entry={"allowed_user_ids": []}, **sender)
    assert "no such contact" in await use("send_message_to", to="Gus", message="Hi")


async def test_ask_user_ends_the_turn_and_the_entity_may_sleep(stage, bots, platform, sender):
    await bots.start(**sender)
    stage.will(calls("ask_user", question="Which one?", options=["Tea", "Coffee"]))
    await platform.say("get me a drink")
    assert "2. Coffee" in (await platform.wrote("Which one?")).text
    await stage.api("POST", "/api/entities/ada/sleep")
    await platform.say("2")
    await platform.wrote("heard: 2")
    assert len(stage.model.requests) == 2 and "Coffee" in str(stage.model.requests[-1])
