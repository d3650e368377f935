"""The example game, and an app's flows through a crash of the whole fleet, on Ray and from the built wheel."""

import asyncio
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from cluster.scripted import Step, words
from populace import AsyncClient, caller
from populace.testing import calls, eventually, told
from tests.support.programs import missing
from tests.support.ray_fleet import RayFleet
from tests.support.webhooks import SECRET, as_github, receiver

ROOT = Path(__file__).parents[2]
WHEEL = ROOT / ".cache/wheel/bin"

pytestmark = [pytest.mark.ray, pytest.mark.timeout(600)]


def villager(request):
    last = request["messages"][-1]
    if words(last).startswith("Call this out"):
        return "Hear ye!"
    if "bread" in words(last) and last["role"] == "user":
        return calls("give_item", item="bread")
    return json.dumps({"say": "Here.", "mood": "afraid" if "burned" in told(request) else "friendly"})


async def test_the_village_is_played_and_then_killed_in_the_middle_of_each_flow(tmp_path):
    if not WHEEL.exists():
        missing("the installed wheel (.ci/setup.d/wheel.sh)")
    folder = shutil.copytree(ROOT / "examples/village", tmp_path / "village")
    assert sum(len(path.read_text().splitlines()) for path in folder.rglob("*.*")) < 150
    fleet = RayFleet(tmp_path, env={"HOOK": SECRET})
    fleet.script = villager

    def command():
        added = {"inference": fleet.inference, "network": {"allow": ["127.0.0.1"]}}
        lines = [f"{key}: {json.dumps(value)}" for key, value in added.items()]
        (folder / "default.yaml").write_text(
            "\n".join([(ROOT / "examples/village/default.yaml").read_text(), *lines])
        )
        return [WHEEL / "populace", "up", folder, "--port", str(fleet._port), "--no-dashboard"]

    fleet.command = command
    async with fleet:
        typed = "baker-0 Some bread?\nbag\nnews The bridge has burned.\nsmith-297 Hello\nquit\n"
        played = await fleet.run(WHEEL / "python", folder / "village.py", input=typed)
        assert (played.stderr, played.stdout.splitlines()[1:]) == ("", [
            "baker-0 (friendly): Here.", "You carry: {'bread': 1}", "301 villagers have heard it.",
            "The crier: Hear ye!", "smith-297 (afraid): Here.",
        ])  # fmt: skip
        async with AsyncClient(fleet.url, fleet.token) as client, receiver() as game:
            await killed_in_the_middle(fleet, client, game)


async def killed_in_the_middle(fleet, client, game):
    runs, heard, restarted = [], [], asyncio.Event()
    hooks = {
        "outgoing": {"game": {"url": game.url, "secret_env": "HOOK", "events": ["notice"]}},
        "incoming": {"code": {"secret_env": "HOOK", "signature": "github"}},
    }

    async def script(request):
        text = words(request["messages"][-1])
        if text == "tool":
            return calls("give")
        if text == "data":
            return "not JSON"
        return Step(text='{"n": 1}', hold=restarted)

    async def give():
        runs.append(caller().call_id)
        await restarted.wait()

    async def listen(after):
        async for each in client.listen(after=after):
            heard.append((each["entity"], each["event"]["seq"]))

    def broadcast():
        return client.broadcast("Fire!", ["ada", "bo"], reply=True, id="fire", conversation="square")

    def deliver():
        return fleet.http.post("/webhooks/ada/code", content=b"{}", headers=as_github(b"{}", "one"))

    fleet.script, game.statuses = script, [503]
    await client.put("ada", {"webhooks": hooks})
    await client.put("bo", {})
    listening = asyncio.create_task(listen((await broadcast())["cursor"]))
    data = asyncio.create_task(client.send("ada", "data", conversation="data", output={"type": "object"}))
    tool = asyncio.create_task(client.send("ada", "tool", conversation="tool", tools=[give]))
    delivered = (await deliver()).json()["id"]
    await client.send("ada", "Note this.", conversation="square", reply=False, id="note", wait=0)
    await client.create_reminder("ada", message="Eggs", when="in 2 seconds")
    await eventually(lambda: runs and game.got and "was not delivered" in str(fleet.model.requests[-6:]))

    fleet.kill_everything()
    restarted.set()
    await fleet.start()
    assert ((await broadcast())["asked"], (await deliver()).json()["id"]) == (2, delivered)
    assert (await data).data == {"n": 1} and (await tool).status == "done" and len(runs) == 1
    for to, id in (("ada", "fire"), ("bo", "fire"), ("ada", delivered), ("ada", "note")):
        assert (await client.wait(to, id)).status == "done"
    await eventually(lambda: len(game.got) == 2)
    assert game.got[0] == game.got[1]

    stored = [(to, event) for to in ("ada", "bo") for event in await fleet.events(to=to)]
    assert (
        Counter(event["type"] for _, event in stored).items()
        >= {"message": 6, "turn_ended": 6, "tool_result": 1}.items()
    )
    await eventually(lambda: len(heard) >= len(stored))
    listening.cancel()
    assert sorted(heard) == [(to, event["seq"]) for to, event in stored]
