import asyncio

import aiohttp
import pytest

from cluster.scripted import Step
from populace.testing import calls, eventually


@pytest.fixture
async def connect(stage):
    await stage.declare()
    async with aiohttp.ClientSession() as session:

        async def connect(query="", token=stage.token):
            socket = await session.ws_connect(f"{stage.url}/api/entities/ada/stream{query}")
            await socket.send_json({"token": token})
            return socket

        yield connect


async def until(socket, type):
    frames = [await socket.receive_json(timeout=60)]
    while frames[-1]["type"] != type:
        frames.append(await socket.receive_json(timeout=60))
    return frames


def shown(frames):
    """What a reader sees who prints deltas and erases at a reset."""
    text = ""
    for frame in frames:
        text = {"delta": text + frame.get("text", ""), "reset": ""}.get(frame["type"], text)
    return text


async def test_text_arrives_while_it_is_generated_and_a_late_joiner_gets_it_so_far(stage, connect):
    stage.will(Step(text="one two three four", chunks=4, hold=(hold := asyncio.Event())))
    early = await connect()
    await early.send_json({"text": "count"})
    begun = await until(early, "delta")
    late = await connect()
    joined = await until(late, "delta")
    assert shown(joined) == shown(begun) != "one two three four"
    hold.set()
    for socket, frames in ((early, begun), (late, joined)):
        assert shown(frames + await until(socket, "turn_ended")) == "one two three four"


@pytest.mark.parametrize("mishap", ["the stream breaks", "the Entity is killed"])
async def test_a_reader_sees_no_doubled_text(stage, connect, mishap):
    stage.will(Step(text="a false start", chunks=4, cut=True, hold=(hold := asyncio.Event())), "the answer")
    socket = await connect()
    await socket.send_json({"text": "go"})
    frames = await until(socket, "delta")
    hold.set() if mishap == "the stream breaks" else await stage.fleet.kill("entity/ada")
    assert shown(frames + await until(socket, "turn_ended")) == "the answer"


@pytest.mark.on_both_stores
async def test_after_resumes_with_no_gap_and_no_repeat(stage, connect, monkeypatch):
    monkeypatch.setattr("entities.api.feeds.PAGE", 2)
    stage.will(calls("search_tools"), "x" * 40_000)
    await stage.send()
    await stage.api("POST", "/api/entities/ada/sleep")
    socket = await connect("?after=2")
    frames = await until(socket, "turn_ended")
    assert "entity/ada" not in stage.fleet.live
    stage.will("y" * 40_000)
    await stage.send()
    frames += await until(socket, "turn_ended")
    assert [frame for frame in frames if "seq" in frame] == await stage.events(after=2)


async def test_a_watcher_keeps_nobody_awake(stage, connect):
    socket = await connect()
    await stage.send()
    await until(socket, "turn_ended")
    stage.skip(301)
    await eventually(lambda: "entity/ada" not in stage.fleet.live)


async def test_a_guest_follows_only_its_own_conversations_until_it_is_revoked(stage, connect):
    issued = await stage.api("POST", "/api/tokens", {"name": "g", "role": "guest", "entities": ["ada"]})
    socket = await connect(token=issued["token"])
    stage.will(Step(text="private words", chunks=2, pace=0.05))
    await stage.send("private")
    await socket.send_str("not json")
    assert (await socket.receive_json())["error"]["code"] == "BAD_REQUEST"
    await socket.send_json({"text": "mine"})
    assert "private" not in str(await until(socket, "turn_ended"))
    await stage.api("DELETE", f"/api/tokens/{issued['id']}")
    assert (await until(socket, "error"))[-1]["error"]["code"] == "UNAUTHORIZED"
    assert (await socket.receive()).type == aiohttp.WSMsgType.CLOSE


async def test_a_wrong_token_gets_no_event(stage, connect):
    await stage.send()
    socket = await connect(token="wrong")
    assert (await socket.receive_json())["error"]["code"] == "UNAUTHORIZED"
    assert (await socket.receive()).type == aiohttp.WSMsgType.CLOSE
