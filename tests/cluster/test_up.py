"""One real fleet, with an empty HOME and a proxy that records, put through every kind of kill."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from ipaddress import ip_address

import httpx
import psutil
import pytest
import pytest_asyncio

from cluster.scripted import Step
from populace.testing import eventually
from tests.support.processes import is_alive
from tests.support.ray_fleet import RayFleet

pytestmark = [pytest.mark.ray, pytest.mark.asyncio(loop_scope="module"), pytest.mark.timeout(600)]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def fleet(tmp_path_factory):
    async def record(reader, writer):
        fleet.proxied.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(record, "127.0.0.1", 0) as proxy:
        url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        env = {f"{scheme}_proxy": url for scheme in ("http", "https", "all")} | {"no_proxy": "127.0.0.1"}
        fleet = RayFleet(
            tmp_path_factory.mktemp("up"), env=env | {k.upper(): v for k, v in env.items()}, arguments=()
        )
        fleet.proxied = []
        async with fleet:
            await fleet.declare()
            yield fleet


async def in_mid_turn(fleet, text):
    """Send a message whose first model call never finishes."""
    fleet.will(Step(text="never finished", chunks=2, hold=asyncio.Event()))
    message = await fleet.send(text, wait=0)
    await eventually(lambda: not fleet.steps, 120)
    return message


async def answered_once(fleet, message, text):
    async def ended():
        with suppress(httpx.TransportError):
            return [event for event in await fleet.events("turn_ended") if event["turn"] == message["id"]]

    (end,) = await eventually(ended, 120)  # reading events neither wakes nor nudges anyone
    assert end["reply"] == f"heard: {text}"


async def listed_alive(fleet):
    listed = await fleet.run("ray", "list", "actors", "--format", "json", "--filter", "state=ALIVE")
    assert listed.returncode == 0, listed.stderr
    return {actor["name"] for actor in json.loads(listed.stdout)}


async def test_ray_lists_an_entity_only_while_it_is_awake(fleet):
    await fleet.send("my favourite word is quokka")
    assert await listed_alive(fleet) == {"supervisor", "surface/bridge/head", "entity/ada"}
    await fleet.api("POST", "/api/entities/ada/sleep")
    assert await listed_alive(fleet) == {"supervisor", "surface/bridge/head"}
    assert (await fleet.run("populace", "send", "ada", "and now?")).stdout == "heard: and now?\n"
    assert "quokka" in json.dumps(fleet.model.requests[-1])


async def test_it_listens_on_loopback_only(fleet):
    listening = []
    for process in fleet.processes():
        with suppress(psutil.NoSuchProcess):
            listening += [ip_address(c.laddr.ip) for c in process.net_connections() if c.status == "LISTEN"]
    assert len(listening) > 5
    assert [ip for ip in listening if not (getattr(ip, "ipv4_mapped", None) or ip).is_loopback] == []


async def test_a_second_up_on_the_same_home_is_refused(fleet):
    second = await fleet.run("populace", "up", "--port", "0")
    assert (second.returncode, "already running" in second.stderr) == (2, True)


@pytest.mark.parametrize("victims", [[], ["supervisor"], ["surface/bridge/head"]], ids=str)
async def test_a_turn_is_answered_once_after_kill_9(fleet, victims):
    message = await in_mid_turn(fleet, "still there?")
    pids = await fleet.actors()
    for name in [*victims, "entity/ada"]:
        os.kill(pids[name], signal.SIGKILL)
    await answered_once(fleet, message, "still there?")
    assert (await fleet.api("GET", "/api/entities/ada"))["pid"] != pids["entity/ada"]


async def test_a_frozen_entity_is_replaced(fleet):
    message = await in_mid_turn(fleet, "frozen?")
    os.kill((await fleet.api("GET", "/api/entities/ada"))["pid"], signal.SIGSTOP)
    await answered_once(fleet, message, "frozen?")


async def test_work_resumes_by_itself_after_kill_9_of_the_whole_fleet(fleet):
    message = await in_mid_turn(fleet, "after the end?")
    started = fleet.processes()
    await fleet.stop(signal.SIGKILL)
    await eventually(lambda: not any(map(is_alive, started)), 120)  # Ray dies with `up`
    fleet.arguments = ["--no-dashboard"]
    await fleet.start()
    await answered_once(fleet, message, "after the end?")
    assert "quokka" in json.dumps(fleet.model.requests[-1])


async def test_sigterm_stops_all_that_it_started_and_nothing_was_contacted(fleet):
    await in_mid_turn(fleet, "goodbye")
    started = fleet.processes()
    assert await fleet.stop() == 0
    await eventually(lambda: not any(map(is_alive, started)), 30)
    assert "Traceback" not in fleet.log.read_text()
    assert fleet.proxied == []
    await fleet.run("python", "-c", "import requests; requests.get('http://127.0.0.2:1/')")
    assert len(fleet.proxied) == 1  # the proxy would have seen a request like Ray's own


async def test_a_sigterm_while_ray_starts_is_a_clean_stop(fleet):
    starting = asyncio.create_task(fleet.start())
    await asyncio.sleep(0)
    await eventually(lambda: "Starting Ray" in fleet.log.read_text() and len(fleet.processes()) > 2)
    starting.cancel()
    assert await fleet.stop() == 0, fleet.log.read_text()
    await eventually(lambda: not fleet.processes(), 30)


async def test_a_sigterm_that_reaches_ray_too_is_a_clean_stop(fleet):
    """`timeout` signals the whole process group."""
    await fleet.start(start_new_session=True)
    started = fleet.processes()
    os.killpg(fleet.process.pid, signal.SIGTERM)
    assert await asyncio.to_thread(fleet.process.wait, 90) == 0, fleet.log.read_text()
    await eventually(lambda: not any(map(is_alive, started)), 30)
