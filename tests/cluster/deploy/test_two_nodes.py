"""One real cluster of two nodes, taken through a fleet's whole life with `ray job submit`."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import httpx
import psutil
import psycopg
import pytest

from cluster.scripted import Step
from populace.testing import eventually
from tests.support.goals import PROVE, Coding, run, until_exists
from tests.support.ray_cluster import RayCluster

pytestmark = [pytest.mark.ray, pytest.mark.timeout(1500)]

PORT = 7800
"""Only the first deployment names it."""


def write(folder, name, document):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.yaml").write_text(json.dumps(document))


async def where(cluster, id):
    return (await cluster.api("GET", f"/api/entities/{id}"))["node_ip"]


async def is_on(cluster, id, node):
    async with asyncio.timeout(300):
        while (await cluster.send("where are you?", id))["status"] != "done" or await where(
            cluster, id
        ) != node.ip:
            await asyncio.sleep(0.2)


def node_of(cluster, actor):
    with psycopg.connect(cluster.database_url) as database:
        return database.execute("SELECT node_ip FROM actors WHERE name = %s", [actor]).fetchone()[0]


def keepers(cluster):
    found = []
    for process in cluster.nodes[0].processes():
        with suppress(psutil.Error):
            found += [process] * ("cluster.deploy.keeper" in process.cmdline())
    return found


async def pids(cluster):
    return {name: actor["pid"] for name, actor in (await cluster.actors()).items()}


async def test_a_fleet_is_deployed_updated_upgraded_and_removed_and_survives_a_node(tmp_path):
    async with two_nodes(tmp_path) as (cluster, files):
        await answers_from_two_nodes(cluster, files)
        await changes_only_what_differs(cluster, files)
        await names_the_node_that_lacks_a_secret(cluster, files)
        await upgrades(cluster, files)
        await loses_a_node(cluster, files)
        await leaves_a_draining_node(cluster, files)
        await goes_down(cluster, files)


@asynccontextmanager
async def two_nodes(tmp_path):
    cluster, files = RayCluster(tmp_path), tmp_path / "files"
    head, worker = cluster.nodes
    worker.labels = {"zone": "b"}
    head.env = {"MODEL_KEY": "sk-on-both-nodes", "HEAD_KEY": "sk-on-the-head"}
    worker.env = {"MODEL_KEY": "sk-on-both-nodes"}
    async with cluster:
        inference = cluster.inference | {"api_key_env": "MODEL_KEY"}
        write(
            files, "default", {"inference": inference, "runtime": {"bridges": "every_node", "max_awake": 4}}
        )
        write(files, "ada", {"name": "Ada"})
        write(files, "bob", {"name": "Bob"})
        write(files, "zed", {"name": "Zed", "runtime": {"node_labels": {"zone": "b"}}})
        yield cluster, files


async def answers_from_two_nodes(cluster, files):
    head, worker = cluster.nodes
    printed = await cluster.deploy(files, "--host", "0.0.0.0", "--port", str(PORT))
    assert "Entities: 3 added" in printed
    assert f"Bridge: http://{worker.ip}:{PORT}" in printed
    for id in ("ada", "bob", "zed"):
        assert (await cluster.send(f"hello {id}", id))["reply"] == f"heard: hello {id}"
    assert [await where(cluster, id) for id in ("ada", "bob", "zed")] == [worker.ip, head.ip, worker.ip]

    # The worker's bridge streams an Entity that is on the head.
    cluster.will(Step(text="one two three", chunks=3, pace=0.1))
    request = {"model": "bob", "stream": True, "messages": [{"role": "user", "content": "count"}]}
    streamed = await cluster.http.post(f"http://{worker.ip}:{PORT}/v1/chat/completions", json=request)
    chunks = [json.loads(line[6:]) for line in streamed.text.splitlines() if line.startswith("data: {")]
    assert "".join(c["choices"][0]["delta"].get("content") or "" for c in chunks) == "one two three"

    assert len(keepers(cluster)) == 1
    actors = await cluster.actors()
    assert {actor["serialized_runtime_env"] for actor in actors.values()} == {"{}"}
    assert actors["entity/ada"]["required_resources"]["memory"] == 200 * 2**20


async def changes_only_what_differs(cluster, files):
    before = await pids(cluster)
    write(files, "bob", {"name": "Robert"})
    dry = await cluster.nodes[0].run("populace", "deploy", ".", "--dry-run", "--host", "::1", folder=files)
    assert f"~ bridge: from 0.0.0.0, port {PORT} to ::1, port {PORT}" in dry.stdout
    assert f"Files to copy to {cluster.home / 'deployed'}: bob.yaml." in dry.stdout
    printed = await cluster.deploy(files)
    assert "~ entity bob: name" in printed
    assert "Entities: 1 changed, 2 unchanged." in printed
    assert await pids(cluster) == before
    await cluster.send("who are you?", "bob")
    assert "Robert" in cluster.model.requests[-1]["messages"][0]["content"]


async def names_the_node_that_lacks_a_secret(cluster, files):
    head, worker = cluster.nodes
    write(other := files.with_name("other"), "eve", {"name": "Eve", "inference": {"api_key_env": "HEAD_KEY"}})
    refused = await head.run("populace", "deploy", ".", folder=other)
    assert refused.returncode == 2, refused.stdout
    assert f"node {worker.ip}: HEAD_KEY is not set" in refused.stdout
    assert f"node {head.ip}" not in refused.stdout
    assert (await cluster.api("GET", "/api/entities"))["total"] == 3


async def upgrades(cluster, files):
    before, hold = await pids(cluster), asyncio.Event()
    cluster.will(Step(text="begun before the upgrade", hold=hold))
    under_way = await cluster.send("take your time", "bob", wait=0)
    queued = await cluster.send("and then this", "bob", wait=0)
    await eventually(lambda: not cluster.steps)
    migrations = cluster.code / "entities" / "store" / "migrations"
    (migrations / "999_newer.sql").write_text("CREATE TABLE newer (id TEXT);")

    async def bob_drains_last():
        await eventually(lambda: not psutil.pid_exists(before["entity/ada"]), 600)
        accepted = await cluster.send("sent while draining", "ada", wait=0)
        hold.set()
        return accepted

    printed, while_draining = await asyncio.gather(cluster.deploy(files), bob_drains_last())
    assert "Draining" in printed
    assert (await cluster.outcome(under_way, "bob"))["reply"] == "begun before the upgrade"
    assert (await cluster.outcome(queued, "bob"))["reply"] == "heard: and then this"
    assert (await cluster.outcome(while_draining, "ada"))["reply"] == "heard: sent while draining"
    assert not set((await pids(cluster)).values()) & set(before.values())
    with psycopg.connect(cluster.database_url) as database:
        assert database.execute("SELECT count(*) FROM newer").fetchone() == (0,)


async def loses_a_node(cluster, files):
    head, worker = cluster.nodes
    coding = Coding(cluster, cluster.folder / "workspace")
    coding.phases[1] = [run(f"touch began; {until_exists('go')}"), *PROVE]

    # Labels bring both of Ada's actors to the worker. Without them, they stay but are free to move.
    await coding.declare(runtime={"node_labels": {"zone": "b"}})
    goal = await coding.start()
    await eventually((coding.workspace / "began").exists, 300)
    await is_on(cluster, "ada", worker)
    await coding.declare()
    cluster.will(Step(text="never finished", hold=asyncio.Event()))
    cut_short = await cluster.send("think hard", wait=0)
    await eventually(lambda: not cluster.steps)
    assert node_of(cluster, "coder/ada") == node_of(cluster, "entity/ada") == worker.ip

    await worker.kill()
    stranded = await cluster.send("are you there?", "zed", wait=0)
    assert (await cluster.outcome(cut_short))["reply"] == "heard: think hard"
    assert await where(cluster, "ada") == head.ip
    (coding.workspace / "go").touch()
    assert (await coding.stopped(goal))["status"] == "complete"
    assert (await cluster.outcome(stranded, "zed", wait=0))["status"] == "queued"

    await worker.start()
    assert (await cluster.outcome(stranded, "zed"))["reply"] == "heard: are you there?"

    async def healthy():
        with suppress(httpx.TransportError):
            return (await cluster.http.get(f"http://{worker.ip}:{PORT}/health")).is_success

    await eventually(healthy, 120)


async def leaves_a_draining_node(cluster, files):
    head, worker = cluster.nodes
    await cluster.api("PUT", "/api/entities/zed", {"name": "Zed"})
    assert await where(cluster, "zed") == worker.ip
    await worker.drain()
    await is_on(cluster, "zed", head)


async def goes_down(cluster, files):
    job = await cluster.submit("populace", "down")
    assert job.returncode == 0 and "Removed" in job.stdout, job.stdout
    assert await cluster.actors() == {}
    await eventually(lambda: not keepers(cluster))
    with psycopg.connect(cluster.database_url) as database:
        assert database.execute("SELECT count(*) FROM entities").fetchone() == (3,)
        assert database.execute("SELECT 1 FROM events WHERE body LIKE '%hello ada%'").fetchone()
    assert (cluster.home / "deployed" / "ada.yaml").exists()
