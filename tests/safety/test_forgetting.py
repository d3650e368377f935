import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.scripted import Step
from populace.testing import calls
from tests.support import archives

SECRET = "WALRUS9921"


@pytest.mark.on_both_stores
@pytest.mark.parametrize("by", ["tool", "route"])
async def test_after_forget_the_words_are_nowhere(stage, by):
    await stage.declare(grants=["memory", "journal", "reminders"], session_recorder={"enabled": True})
    await stage.use("remember", text="The person likes green tea.")
    saving = [
        ("remember", {"text": f"The safe code is {SECRET}."}),
        ("write_journal", {"content": f"Got {SECRET}"}),
    ]
    stage.will(Step(calls=saving), f"I saved {SECRET}.")
    await stage.send(f"remember my safe code {SECRET}")
    await stage.use("set_reminder", message=f"change {SECRET}", when="2h")
    await stage.send(f"that safe code {SECRET.lower()} opens the attic", conversation="other")
    await stage.use("recall")
    if by == "tool":
        stage.will(calls("forget", id=2), "Gone.")
        await stage.send(f"forget {SECRET}")
        assert SECRET not in json.dumps(stage.model.requests[-1])
    else:
        await stage.api("DELETE", "/api/entities/ada/memories/2")

    await stage.use("search_past_conversations", query="attic")
    await stage.use("read_journal")
    await stage.send(conversation="other")
    found = [json.dumps(each).encode() for each in (*stage.model.requests[-2:], await stage.events())]
    recording = (await stage.http.get("/api/entities/ada/recordings/1/zip")).content
    for archive in (await archives.exported(stage), recording):
        found += archives.entries(archive).values()
    found += [file.read_bytes() for file in stage.site.home.root.glob("populace.db*")]
    assert [each for each in found if SECRET.encode() in each.upper()] == []
    assert b"green tea" in found[0] and b"opens the attic" in found[1]


async def test_forgetting_leaves_other_peoples_words(stage):
    await stage.declare(grants=["memory"])
    await stage.send(f"mine is {SECRET} too", person="bob")
    await stage.use("remember", text=f"The safe code is {SECRET}.")
    await stage.use("forget", id=1)
    assert SECRET in json.dumps(await stage.events(person="bob"))


async def test_after_a_purge_the_words_are_not_in_the_homes_files(stage):
    await stage.declare(grants=["memory"])
    await stage.use("remember", text=f"The safe code is {SECRET}.")
    await stage.api("DELETE", "/api/entities/ada", purge=True)
    files = [path for path in stage.site.home.root.rglob("*") if path.is_file()]
    assert [path.name for path in files if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("memory", "text", "left"),
    [
        ("Allergic to peanuts.", "I am allergic to a peanut. Nice day.", "I am _ to a _. Nice day."),
        ("Allergic to peanuts.", "Peanuts is a comic.", "Peanuts is a comic."),
        ("Moves house in 2027.", "See you in 2027.", "See you in 2027."),
        ("The PIN is 4711.", "Try 4711, or 47110.", "Try _, or 47110."),
        ("Likes black coffee.", "Likes green tea.", "Likes green tea."),
        ("密码是海象", "记住，密码是海象。好", "记住，_。好"),
    ],
)
def test_outside_the_telling_only_codes_and_restatements_go(memory, text, left):
    from entities.capabilities.memory.erasing import MARK, Eraser

    assert Eraser(memory, ["Likes green tea."]).text(text).replace(MARK, "_") == left


@given(st.text(), st.text(), st.booleans())
def test_a_code_goes_from_any_text_and_json_stays_json(before, after, told):
    from entities.capabilities.memory.erasing import Eraser

    text = json.dumps({"text": f"{before} {SECRET} {after}"})
    assert SECRET not in json.loads(Eraser(f"code {SECRET}", []).value(text, told=told))["text"]
