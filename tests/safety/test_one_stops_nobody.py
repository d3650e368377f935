"""One caller, or one stuck process, does not stop the others."""

import asyncio
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp
import httpx
import psutil
import pytest

from cluster.scripted import Step, words
from populace.testing import eventually
from tests.support import archives
from tests.support.ray_fleet import RayFleet


async def test_json_with_too_many_values_is_refused_before_it_is_parsed(stage):
    await stage.declare()
    body = '{"model": "ada", "messages": [' + "{}," * 200_000 + "{}]}"
    assert (await stage.http.post("/v1/chat/completions", content=body)).status_code == 413
    archive = archives.altered(await archives.exported(stage), files=[{}] * 300_000)
    assert "values at most" in await archives.refused(stage, archive)


async def test_little_is_read_before_sign_in(stage, monkeypatch):
    monkeypatch.setattr("entities.api.sockets.SIGN_IN_SECONDS", 0.5)
    await stage.declare()
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"{stage.url}/api/entities/ada/stream") as socket,
    ):
        await socket.send_str('{"token": "' + stage.token + '"' + " " * 600_000 + "}")
        await stage.send()
        assert "heard" not in "".join([str(frame.data) async for frame in socket])


@pytest.mark.on_both_stores
async def test_each_person_has_a_share_of_the_inbox_and_people_take_turns(stage, caller):
    await stage.declare(runtime={"max_inbox": 40, "max_turns": 1})
    flooder, other = await caller(), await caller()
    stage.will(Step(text="slow", hold=(hold := asyncio.Event())))
    sent = [await flooder.say(f"flood {n}", wait=0, conversation=f"c{n}") for n in range(5)]
    assert [each.status_code for each in sent] == [202] * 4 + [429]
    assert (await other.say("other", wait=0)).is_success
    hold.set()
    await eventually(lambda: len(stage.model.requests) == 5)
    assert [words(each["messages"][-1]) for each in stage.model.requests].index("other") <= 2


async def test_a_follower_that_never_reads_is_dropped(stage, monkeypatch):
    monkeypatch.setattr("entities.api.readers.STUCK_SECONDS", 0.2)
    await stage.declare()
    await stage.send()
    await stage.api("POST", "/api/entities/ada/sleep")
    grow = "UPDATE events SET body = replace(body, 'hello', ?)"
    await stage.site.store.write(lambda tx: tx.run(grow, "x" * 8_000_000))
    _, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(stage.url).port)
    writer.transport.pause_reading()
    writer.write(
        f"GET /api/entities/ada/events HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {stage.token}\r\n\r\n".encode()
    )
    own = writer.get_extra_info("sockname")
    await writer.drain()
    await eventually(lambda: own not in [each.raddr for each in psutil.Process().net_connections()], 20)
    writer.close()


async def test_an_abandoned_wait_ends(stage, monkeypatch):
    await stage.declare()
    stage.will(Step(text="slow", hold=asyncio.Event()))
    message = await stage.send(wait=0)

    def waiting():
        return [task for task in asyncio.all_tasks() if "_handle_request" in repr(task.get_coro())]

    with suppress(httpx.ReadTimeout):
        await stage.http.get(f"/api/entities/ada/messages/{message['id']}?wait=300", timeout=0.3)
    await eventually(lambda: len(waiting()) == 1, 20)  # the model's own, which is held


@contextmanager
def frozen(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_frozen_postgresql_gives_503_and_then_comes_back(stage, postgres, monkeypatch):
    await stage.declare()
    server = psutil.Process(int(Path(postgres.folder, "data", "postmaster.pid").read_text().split()[0]))
    with frozen(server, *server.children()):
        assert (await stage.http.get("/api/entities", timeout=30)).status_code == 503

    async def is_back():
        return (await stage.http.get("/api/entities")).is_success

    await eventually(is_back)
    assert (await stage.send())["status"] == "done"


async def test_keep_alives_do_not_outlast_the_timeout(stage):
    async def babble(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        while not writer.is_closing():
            writer.write(b": ping\n\n")
            await asyncio.sleep(0.02)

    server = await asyncio.start_server(babble, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    await stage.declare(inference=stage.inference | {"base_url": url, "timeout": 0.2})
    await stage.send(wait=0)
    assert await eventually(lambda: stage.events("delayed"), 30)
    server.close()


@pytest.mark.ray
async def test_a_frozen_supervisor_or_bridge_is_replaced(tmp_path):
    async def health():
        with suppress(httpx.TransportError):
            return (await fleet.http.get("/health", timeout=2)).status_code

    async def answers(code):
        return await health() == code

    async with RayFleet(tmp_path) as fleet:
        await fleet.declare()
        before = await fleet.actors()
        with frozen(psutil.Process(before["supervisor"])):
            await eventually(lambda: answers(503))
            await eventually(lambda: answers(200), 120)
        with frozen(psutil.Process(before["surface/bridge/head"])):
            await eventually(lambda: answers(200), 180)
        assert (await fleet.send())["status"] == "done"
