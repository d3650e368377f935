import asyncio
import json
from contextlib import aclosing

import aiohttp
import pytest

from entities.base.events import Noticed
from entities.store import log, stream
from entities.store.connecting import connect
from populace import AsyncClient


@pytest.fixture
async def fleet(stage):
    for id in ("ada", "npc-1", "npc-2"):
        await stage.declare(id)
    async with AsyncClient(stage.url, stage.token) as fleet:
        yield fleet


async def first(count, heard):
    async with aclosing(heard), asyncio.timeout(30):
        return [await anext(heard) for _ in range(count)]


def notice(tx, entity, seq):
    log.append(tx, f"entity/{entity}", entity, Noticed(text=entity, seq=seq))


@pytest.mark.on_both_stores
async def test_filters_and_a_cursor(stage, fleet):
    for to in ("npc-1", "ada", "npc-2"):
        await stage.send(to, to)
    heard = await first(2, fleet.listen("npc-*", types=["turn_ended"], after="0"))
    assert [(each["entity"], each["event"]["reply"]) for each in heard] == [
        ("npc-1", "heard: npc-1"),
        ("npc-2", "heard: npc-2"),
    ]
    await stage.api("DELETE", "/api/entities/npc-2", purge=True)
    await stage.send("later")
    (next,) = await first(1, fleet.listen(after=heard[-1]["cursor"]))
    assert next["event"]["text"] == "later"


async def test_a_guest_hears_its_own_over_a_socket_until_it_is_revoked(stage, fleet):
    guest = await stage.headers_of("guest", ["npc-*"])
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{stage.url}/api/stream") as socket:
        await socket.send_json({"token": guest["Authorization"].split()[1]})
        assert (await socket.receive_json())["type"] == "cursor"
        await stage.send("private", "npc-1")
        await stage.http.post(
            "/api/entities/npc-1/messages", json={"text": "mine", "context": "x", "wait": 60}, headers=guest
        )
        frames = []
        async for message in socket:
            frames.append(frame := json.loads(message.data))
            if frame.get("event", {}).get("type") == "turn_ended":
                await fleet.revoke_token((await fleet.list_tokens())["tokens"][0]["id"])
    assert [each["event"]["type"] for each in frames if "event" in each] == [
        "message",
        "assistant",
        "turn_ended",
    ]
    assert "private" not in str(frames) and frames[-1]["error"]["code"] == "UNAUTHORIZED"


@pytest.mark.on_both_stores
async def test_a_bad_cursor_or_filter_is_refused(stage):
    for query in (
        {"after": "soon"},
        {"after": f"{9 * 10**17}-1"},
        {"entities": "NPC %"},
        {"types": "said,sed"},
    ):
        response = await stage.http.get("/api/stream", params=query)
        assert response.status_code == 400 and ("cursor" in response.text or min(query) in response.text)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_commit_that_is_overtaken_is_not_missed(stage, fleet, database_url):
    store, slow = stage.site.store, connect(stage.site.home.root, database_url)
    start = await store.read(stream.end)
    with slow.transaction(write=True) as tx:
        notice(tx, "npc-1", 1)
        await store.write(notice, "npc-2", 1)
        assert await store.read(stream.read, start, 10, 1000) == []
    await slow.close()
    assert [each["entity"] for each in await first(2, fleet.listen(after=str(start)))] == ["npc-1", "npc-2"]


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_positions_go_on_rising_in_another_database(stage, fleet):
    await stage.site.store.write(notice, "npc-1", 1)
    await stage.site.store.write(lambda tx: tx.run("UPDATE events SET position = position + 1000000"))
    await stage.site.store.write(stream.carry_on)
    await stage.site.store.write(notice, "npc-2", 1)
    assert [each["entity"] for each in await first(2, fleet.listen(after="0"))] == ["npc-1", "npc-2"]
