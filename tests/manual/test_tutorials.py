"""Each tutorial, followed from top to bottom on real Ray. Only the installing and the model are not the reader's."""

import asyncio
import json
import os
import shlex

import pytest

from cluster.scripted import words
from populace.testing import calls, told
from tests.support.folders import Folder
from tests.support.manual import ROOT, TUTORIALS, examples
from tests.support.programs import missing
from tests.support.ray_cluster import Node, RayCluster
from tests.support.ray_fleet import RayFleet

WHEEL, CLUSTER_WHEEL = ROOT / ".cache/wheel/bin", ROOT / ".cache/wheel-postgres/bin"

pytestmark = [pytest.mark.ray, pytest.mark.timeout(600)]


def steps(name, folder, fleet_folder, inference):
    """The scripts of a tutorial. Its files are saved on the way."""
    files = Folder(folder).write({f"{fleet_folder}/default.yaml": json.dumps({"inference": inference})})
    for example in examples("sh", "yaml", "python", pages=[TUTORIALS[name]]):
        first = example.text.partition("\n")[0]
        if first.endswith((".yaml", ".py")) and first.startswith("# "):
            files.write({first[2:]: example.text})
        elif "pip install" not in example.text:
            yield example.text


async def follow_on_one_machine(name, fleet_folder, script, tmp_path):
    """What the second terminal printed."""
    if not WHEEL.exists():
        missing("the installed wheel (.ci/setup.d/wheel.sh)")
    fleet, printed = RayFleet(tmp_path, env={"PATH": f"{WHEEL}{os.pathsep}{os.environ['PATH']}"}), ""
    fleet.script = script
    async with fleet.model:
        try:
            for step in steps(name, tmp_path, fleet_folder, fleet.inference):
                if step.startswith("populace up"):
                    if fleet.process:
                        assert await fleet.stop() == 0
                    fleet.command = lambda step=step: [*shlex.split(step), "--port", "0", "--no-dashboard"]
                    await fleet.start()
                else:
                    ran = await fleet.run("bash", "-ec", step)
                    assert ran.returncode == 0, step + ran.stdout + ran.stderr
                    printed += ran.stdout
        finally:
            await fleet.close()
    return printed


async def test_an_assistant_of_your_own(tmp_path):
    def robin(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return f"Done: {words(last)}"
        if words(last).startswith("Remember"):
            return calls("remember", text="Their cat is called Miso.")
        if words(last).startswith("Remind"):
            return calls("set_reminder", message="Feed the cat", when="in 2 minutes")
        return "It is Miso." if "Miso" in told(request) else "I don't know."

    printed = await follow_on_one_machine("assistant", "my-fleet", robin, tmp_path)
    for expected in ("✓ remember", "Europe/London", "It is Miso.", "1 of 1 awake"):
        assert expected in printed


async def test_a_village_of_npcs(tmp_path):
    def villager(request):
        last = request["messages"][-1]
        if last["role"] == "user" and "bread" in words(last):
            return calls("give_item", item="bread")
        return json.dumps({"say": "Well met.", "mood": "afraid" if "burned" in told(request) else "friendly"})

    printed = await follow_on_one_machine("village", "village", villager, tmp_path)
    for expected in (
        "asleep",
        "* baker-0 gives bread to traveller",
        "baker-0 (friendly)",
        "300",
        "fisher-7 (afraid)",
    ):
        assert expected in printed


async def test_a_fleet_on_a_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(Node, "start", lambda node: asyncio.to_thread(node.plug_in))  # the reader starts Ray
    if not CLUSTER_WHEEL.exists():
        missing("the installed wheel (.ci/setup.d/wheel.sh)")
    installed = {"PATH": f"{CLUSTER_WHEEL}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    async with RayCluster(tmp_path, env=installed) as cluster:
        head, worker = cluster.nodes
        ours = {
            "10.0.0.10": head.ip,
            "10.0.0.11": worker.ip,
            "/shared/fleet": cluster.env.pop("POPULACE_HOME"),
            "postgresql://populace:PASSWORD@db/populace": cluster.env.pop("POPULACE_DATABASE_URL"),
            "SECRET": cluster.env.pop("RAY_AUTH_TOKEN"),
        }
        environment = printed = ""
        for step in steps("cluster", tmp_path, "my-fleet", cluster.inference):
            for theirs, value in ours.items():
                step = step.replace(theirs, value)
            if step.startswith("# on both"):
                environment = step
                continue
            node = worker if step.startswith("# on the worker") else head
            ran = await node.run("bash", "-ec", environment + step, folder=tmp_path)
            assert ran.returncode == 0, step + ran.stdout
            printed += ran.stdout
    for expected in (
        f"node {worker.ip}",
        "heard: Hello from the cluster.",
        "1 added, 1 unchanged",
        "heard: Who are you?",
    ):
        assert expected in printed
