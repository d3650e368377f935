"""A coding goal whose records and workspace are on a network mount: sshfs on each node, over rclone's SFTP."""

import asyncio
import json
import subprocess
from contextlib import suppress

import psutil

from tests.faults.rig import keep_logs, until
from tests.support.goals import Coding, claim, run, write
from tests.support.programs import need
from tests.support.ray_cluster import RayCluster

PORT = 2022


async def goal(folder, options):
    """With the home on sshfs, a goal's coder is killed, then its node, and the goal completes on another."""
    cluster = RayCluster(folder, nodes=3)
    for node in cluster.nodes[1:]:
        node.labels = {"role": "worker"}
    cluster.home.mkdir()
    key = folder / "key"
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    async with cluster:
        serve = [
            "serve",
            "sftp",
            cluster.home,
            "--addr",
            f"{cluster.hub}:{PORT}",
            "--authorized-keys",
            f"{key}.pub",
        ]
        cache = ["--vfs-cache-mode", "writes", "--vfs-write-back", "0s"]
        server = subprocess.Popen([need("rclone"), "-q", *serve, *cache], env=cluster.env)
        try:
            for node in cluster.nodes:
                await until(lambda node=node: mount(node, key), 60)
            await outlive_a_node(cluster)
        finally:
            keep_logs(cluster, options.out)
            await asyncio.gather(*(node.kill() for node in cluster.nodes))
            server.kill()
            server.wait()


async def mount(node, key):
    """Over the folder that the server serves, in the node's own mount namespace."""
    trust = "StrictHostKeyChecking=no,UserKnownHostsFile=/dev/null"
    source, home = f"{node.cluster.hub}:/", node.cluster.home
    mounted = await node.run(need("sshfs"), source, home, "-o", f"port={PORT},IdentityFile={key},{trust}")
    return mounted.returncode == 0


async def outlive_a_node(cluster):
    async def node_running(command):
        for node in cluster.nodes:
            for process in node.processes():
                with suppress(psutil.Error):  # the sandbox has a network namespace of its own
                    if any(child.cmdline() == command.split() for child in process.children(recursive=True)):
                        return node

    (files := cluster.folder / "files").mkdir()
    (files / "default.yaml").write_text("runtime: {max_awake: 10}")
    await cluster.deploy(files, "--host", "0.0.0.0")
    coding = Coding(cluster, cluster.folder / "unused")
    coding.phases[1] = [
        write("a.txt", "kept\n"),
        run("sleep 601"),
        run("sleep 602"),
        run("grep kept a.txt"),
        claim,
    ]
    await coding.declare(tools={}, runtime={"node_labels": {"role": "worker"}})
    id = await coding.start()

    node = await until(lambda: node_running("sleep 601"))
    pid = (await cluster.actors())["coder/ada"]["pid"]
    next(process for process in node.processes() if process.pid == pid).kill()
    print(f"Killed the coder on {node.ip}, in the middle of a command.", flush=True)
    node = await until(lambda: node_running("sleep 602"))
    await node.kill()
    print(f"Its successor went on, on {node.ip}. That node has lost power.", flush=True)

    ended = await coding.stopped(id)
    assert ended["status"] == "complete", ended
    record = await coding.filed(cluster.home / "entities" / "ada", id, "complete")
    commands = [
        (json.loads(receipt["arguments"])["command"], receipt["success"])
        for receipt in record["receipts"]
        if receipt["tool"] == "run_command"
    ]
    assert commands[:3] == [("sleep 601", False), ("sleep 602", False), ("grep kept a.txt", True)], commands
    assert record["revision"] == (await coding.get(id))["revision"]
    staging = [path.name for path in cluster.home.glob("entities/ada/.code_tasks/.staging-*")]
    assert len(staging) == 1, staging
    print(
        f"The goal is complete. Its record on the server has revision {record['revision']}; {staging[0]} is left."
    )
