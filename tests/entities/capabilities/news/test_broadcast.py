import pytest

from populace.testing import eventually, told

pytestmark = pytest.mark.on_both_stores


@pytest.fixture
async def broadcast(stage):
    for id in ("ada", "npc-1", "npc-2", "npc_3"):
        await stage.declare(id)
    return lambda text, **fields: stage.http.post(
        "/api/broadcast", json={"text": text, "entities": ["npc-*"]} | fields
    )


async def test_sleepers_stay_asleep_and_each_conversation_is_told_once(stage, broadcast):
    await stage.send("before", "npc-1", person="ann")
    first, again = [(await broadcast("The bridge has burned.", id="fire")).json() for _ in range(2)]
    assert first == again and (first["told"], first["asked"]) == (2, 0)
    assert (await broadcast("Another text.", id="fire")).status_code == 409
    assert (await stage.api("GET", "/api/entities/npc-2"))["epoch"] == 0

    for to, person in (
        ("npc-1", "ann"),
        ("npc-1", "ann"),
        ("npc-1", "bo"),
        ("npc-2", "ann"),
        ("npc_3", "ann"),
    ):
        await stage.send(to=to, person=person)
    assert [told(request).count("bridge has burned") for request in stage.model.requests] == [
        0,
        1,
        1,
        1,
        1,
        0,
    ]


async def test_each_replies_once_if_asked(stage, broadcast):
    for _ in range(2):
        assert (await broadcast("Fire!", reply=True, id="fire", conversation="square")).json()["asked"] == 2
    for to in ("npc-1", "npc-2"):
        assert (await stage.outcome({"id": "fire"}, to))["reply"] == "heard: Fire!"
    await eventually(lambda: len(stage.model.requests) == 2)


async def test_what_piles_up_is_bounded(stage, broadcast):
    await stage.api("POST", "/api/pause", {})
    asked = [
        (await broadcast(f"Item {number}.", reply=True, entities=["npc-1"])).json()["asked"]
        for number in range(25)
    ]
    assert asked == [1] * 20 + [0] * 5
    kept = await stage.site.store.read(lambda tx: tx.column("SELECT text FROM news ORDER BY number"))
    assert kept == [f"Item {number}." for number in range(5, 25)]


async def test_a_bad_one_tells_nobody(stage, broadcast):
    for fields, status in (
        ({"entities": ["NPC %"]}, 400),
        ({"entities": ["orc-*"]}, 404),
        ({"entities": ["npc-1", "npx-2"]}, 404),
        ({"entities": []}, 400),
        ({"entities": [f"*{number}" for number in range(21)]}, 413),
    ):
        assert (await broadcast("Fire!", **fields)).status_code == status
    assert [(await broadcast(text)).status_code for text in (" ", "a\0", "a" * 2001)] == [400] * 3
    assert not await stage.site.store.read(lambda tx: tx.all("SELECT * FROM news"))
