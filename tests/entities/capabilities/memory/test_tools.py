import re

import pytest

from entities.base.origin import OPERATOR, Origin
from entities.capabilities.memory import past
from populace.testing import calls

BOSS = Origin(OPERATOR, "operator")
ANN_IN_CLUB, BOB_IN_CLUB = (Origin(person, "guest", room="club") for person in ("ann", "bob"))
MEMORIES = "/api/entities/ada/memories"


@pytest.fixture(autouse=True)
async def ada(stage):
    await stage.declare(grants=["memory"])


@pytest.mark.on_both_stores
async def test_a_memory_outlasts_a_crash_and_is_saved_once(stage, use, recalled):
    first = await use("ann", "remember", text=" Ann keeps\0 bees\r\n")
    await stage.fleet.kill("entity/ada")
    assert await use("ann", "remember", text="Ann keeps bees") == first
    assert first.startswith("Saved as memory 1 (private).")
    assert re.match(r"None matches. The newest of your 1:\n.*bees", await use("ann", "recall", query="wasp"))
    assert await recalled(Origin("ann", "guest", "another"), "bee") == ["Ann keeps bees"]
    assert "Invalid arguments" in await use("ann", "remember", text="  ")
    assert "Invalid arguments" in await use("ann", "remember", text="x" * 4001)


async def test_who_recalls_what(use, recalled):
    await use("ann", "remember", text="fact private")
    await use("ann", "remember", text="fact shared", shared=True)
    await use(ANN_IN_CLUB, "remember", text="fact club")

    async def seen_by(origin):
        found = {text.split()[1] for text in await recalled(origin, "fact")}
        assert found == {text.split()[1] for text in await recalled(origin, "")}
        return found

    assert await seen_by("ann") == {"private", "shared", "club"}
    assert await seen_by(ANN_IN_CLUB) == await seen_by(BOB_IN_CLUB) == {"shared", "club"}
    assert await seen_by("bob") == await seen_by(BOSS) == {"shared"}
    assert await seen_by(Origin("ann", "guest", room="office")) == {"shared"}


async def test_who_may_have_what_forgotten(use, recalled):
    private, shared = 1, 2
    await use("ann", "remember", text="fact private")
    await use("ann", "remember", text="fact shared", shared=True)
    assert await use("bob", "forget", id=private) == f"There is no memory {private}."
    assert await use("bob", "forget", id=2**53) == f"There is no memory {2**53}."
    assert "Someone else" in await use("bob", "forget", id=shared)
    assert await use(BOSS, "forget", id=shared) == "Memory 2 is erased."
    assert await recalled("ann", "fact") == ["fact private"]


@pytest.mark.on_both_stores
async def test_forgotten_means_gone_from_both_searches(talk, use, recalled, said):
    await talk("ann", "the locker code is 4711, by the way", "Good to know.")
    await use("ann", "remember", text="the bike is blue")
    await talk("ann", "keep this: 4711", calls("remember", text="locker code 4711"), "4711 is saved.")
    await talk("ann", "how do I open it?", calls("recall", query="locker"), "Try 4711.")
    await talk("ann", "which colour?", calls("recall", query="bike locker"), "It is blue.")
    await talk("bob", "my locker code is 4711 too", "I see.")
    assert len(await said("ann", "4711")) == 4

    await talk("ann", "forget 4711", calls("forget", id=2), "4711 is forgotten.")
    assert await recalled("ann", "locker code 4711") == []
    assert await said("ann", "4711") == []
    assert await said("ann", "blue") == ["It is blue."]
    assert await said("bob", "4711") == ["my locker code is 4711 too"]
    assert await use("ann", "forget", id=2) == "There is no memory 2."


async def test_past_conversations_are_searched_by_their_owner_only(talk, said):
    await talk(Origin("ann", "guest", "travel"), "我想去北京", "Noted.")
    await talk(BOB_IN_CLUB, "北京 is far", "It is.")
    assert await said("ann", "北京") == ["我想去北京"]
    assert await said(ANN_IN_CLUB, "北京") == ["北京 is far"]
    assert await said("bob", "北京") == await said(BOSS, "北京") == []
    asking = await talk("ann", "any zebras?", calls("search_past_conversations", query="zebras"), "No.")
    assert asking.startswith("No earlier conversation")


@pytest.mark.on_both_stores
async def test_what_was_compacted_is_found_and_shown_where_it_matches(stage, talk, said, monkeypatch):
    monkeypatch.setattr(past, "EVENTS_PER_WRITE", 4)
    await stage.declare(grants=["memory"], cognition={"max_context_tokens": 4000})
    stage.script = lambda body: "fine"
    await talk("ann", "padding " * 300 + "the heron nests by the weir " + "padding " * 300)
    for _ in range(3):
        await talk("ann", "filler " * 700)
    assert await stage.events("compacted")
    await stage.declare(grants=["memory"])
    (match,) = await said("ann", "herons")
    assert "the heron nests" in match and len(match) < 700


@pytest.mark.on_both_stores
async def test_an_operator_lists_corrects_and_erases(stage, talk, use, recalled, said):
    await talk("ann", "I live in Oslo", calls("remember", text="Ann's town: Oslo"), "Saved.")
    await use("bob", "remember", text="Bob's town: Lima")

    async def listed(**query):
        return [memory["id"] for memory in (await stage.api("GET", MEMORIES, **query))["memories"]]

    assert (await listed(), await listed(limit=1), await listed(before=2)) == ([2, 1], [2], [1])
    assert await listed(person="ann") == await listed(search="OSLO") == [1]
    await stage.api("PATCH", f"{MEMORIES}/2", {"text": "Bob's town: Quito", "shared": True})
    assert (await recalled("ann", "Quito"), await recalled("bob", "Lima")) == (["Bob's town: Quito"], [])
    await stage.api("DELETE", f"{MEMORIES}/1")
    assert await listed() == [2]
    assert await said("ann", "Oslo") == []
    for id in ("1", "x", "-1", "9" * 30):
        assert (await stage.http.delete(f"{MEMORIES}/{id}")).status_code == 404
    assert (await stage.http.patch(f"{MEMORIES}/2", json={"text": " "})).status_code == 400
    assert (await stage.http.get("/api/entities/nobody/memories")).status_code == 404


async def test_a_guest_sees_and_erases_only_their_own(stage, use):
    await use("ann", "remember", text="Ann's", shared=True)
    guest = await stage.headers_of("guest")
    stage.will(calls("remember", text="mine"), "ok")
    await stage.http.post("/api/entities/ada/messages", json={"text": "hi", "wait": 120}, headers=guest)
    listing = (await stage.http.get(MEMORIES, headers=guest)).json()
    assert ([memory["text"] for memory in listing["memories"]], listing["total"]) == (["mine"], 1)
    assert (await stage.http.get(MEMORIES, params={"person": "ann"}, headers=guest)).status_code == 403
    assert (await stage.http.patch(f"{MEMORIES}/2", json={"shared": True}, headers=guest)).status_code == 403
    assert (await stage.http.delete(f"{MEMORIES}/1", headers=guest)).status_code == 404
    assert (await stage.http.delete(f"{MEMORIES}/2", headers=guest)).status_code == 200
