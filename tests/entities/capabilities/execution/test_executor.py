import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from entities.base.errors import Refused, ToolError
from entities.capabilities.execution.executor import leases
from entities.capabilities.execution.executor.ledger import Ledger
from entities.capabilities.execution.interface import Command, shell
from entities.capabilities.execution.settings import ExecutionSettings
from entities.capabilities.execution.wire import Request
from entities.tools.tool import Resources
from populace.testing import eventually
from tests.support.processes import nap, napping
from tests.support.workbench import TOKEN, Bench

on_executor = pytest.mark.parametrize("bench", ["executor"], indirect=True)

COMMAND = [sys.executable, "-m", "populace", "executor", "--port", "0"]
APPEND = {"id": "1", "entity": "ada", "actor": "entity/ada", "epoch": 1, "action": "append"}
APPEND["payload"] = {"path": "f", "data": "eA=="}


def url_of(bench):
    return bench.ctx.entity.section(ExecutionSettings).base_url


async def post(url, body, token=TOKEN):
    async with aiohttp.request(
        "POST", f"{url}/rpc", json=body, headers={"Authorization": f"Bearer {token}"}
    ) as reply:
        return reply.status, await reply.json()


def as_actor(bench, actor, epoch):
    return Bench(replace(bench.ctx, actor=actor, epoch=epoch, resources=Resources()), bench.folder)


@asynccontextmanager
async def losing_first_replies(bench):
    """A proxy that passes every request on, and hangs up in place of the first reply to each."""
    target, seen = url_of(bench), set()

    async def relay(request):
        body = await request.json()
        status, reply = await post(target, body)
        if body["id"] not in seen:
            seen.add(body["id"])
            request.transport.abort()
        return web.json_response(reply, status=status)

    app = web.Application()
    app.router.add_post("/rpc", relay)
    async with Server(app) as proxy:
        bench.set(base_url=str(proxy.make_url("/")))
        yield


@contextmanager
def executor_process(tmp_path):
    env = {**os.environ, "EXECUTOR_TOKEN": TOKEN, "POPULACE_HOME": str(tmp_path / "its-home")}
    argv = [*COMMAND, "--unconfined", "--root", tmp_path / "root"]
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


@on_executor
async def test_a_retry_runs_nothing_twice_and_loses_no_output(bench):
    async with losing_first_replies(bench):
        assert (await bench.sh("echo ran >> log; echo out"))["stdout"] == "out\n"
        await bench.call("append_file", path="log", content="appended\n")
        process = await bench.execution.start(Command(["head", "-n", "2"], interactive=True))
        await process.send(b"one\n")
        await process.send(b"two\n")
        assert await process.receive() == b"one\ntwo\n"
        assert (await process.wait()).exit_code == 0
    assert (bench.folder / "log").read_text() == "ran\nappended\n"


@on_executor
async def test_a_new_epoch_ends_the_old_one_and_only_for_that_actor(bench):
    old, coders = nap(), nap()
    stale = await bench.execution.start(Command(shell(old)))
    coder = as_actor(bench, "coder/ada", 1)
    await coder.call("run_background", command=coders)
    await eventually(lambda: napping(old) and napping(coders))
    await as_actor(bench, "entity/ada", 2).call("write_file", path="f", content="new")
    assert not napping(old) and napping(coders)
    with pytest.raises(ToolError, match="stale"):
        await bench.call("write_file", path="f", content="old")
    assert await coder.call("read_file", path="f") == "1\tnew"
    await stale.kill()
    await coder.ctx.resources.close()


@on_executor
async def test_a_process_lives_only_while_its_actor_waits_on_it(bench, monkeypatch):
    kept, dropped = nap(), nap()
    await bench.call("run_background", command=kept)
    await post(
        url_of(bench), {**APPEND, "action": "start", "payload": {"command": {"argv": dropped.split()}}}
    )
    waiting = asyncio.create_task(
        post(url_of(bench), {**APPEND, "action": "wait", "payload": {"process": "1", "seconds": 10}})
    )
    await eventually(lambda: napping(kept) and napping(dropped))
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.5)
    waiting.cancel()
    await eventually(lambda: not napping(dropped))
    assert napping(kept)


@on_executor
async def test_an_entity_reaches_only_its_own(bench):
    sleep = nap()
    await post(url_of(bench), {**APPEND, "action": "start", "payload": {"command": {"argv": sleep.split()}}})
    bob = {**APPEND, "entity": "bob", "actor": "entity/bob"}
    _, reply = await post(url_of(bench), {**bob, "action": "kill", "payload": {"process": "1"}})
    assert not reply["ok"]
    await post(url_of(bench), bob)
    assert (bench.folder.parent / "bob/f").read_text() == "x" and not (bench.folder / "f").exists()
    bench.set(mounts=[str(bench.folder.parent / "bob")])
    with pytest.raises(Refused, match="keeps workspaces"):
        await bench.sh("true")


@on_executor
async def test_bad_requests_do_nothing(bench):
    for token in ("", "wrong", "é"):
        assert (await post(url_of(bench), APPEND, token))[0] == 401
    for change in ({"entity": "../x"}, {"action": "format"}, {"epoch": 2**70}, {"payload": {"path": 1}}):
        assert (await post(url_of(bench), {**APPEND, **change}))[0] == 400
    assert not list(bench.folder.iterdir())


@on_executor
async def test_a_failure_never_falls_back_to_this_machine(bench, environ, tmp_path, unused_tcp_port):
    bench.set(allow_local=True, timeout=30)
    environ["EXECUTOR_TOKEN"] = "a-wrong-token"
    for settings, cause in [
        ({}, "refused the token"),
        ({"rpc_path": "/elsewhere"}, "HTTP 404"),
        ({"base_url": "nonsense"}, "must look like"),
        ({"base_url": f"http://127.0.0.1:{unused_tcp_port}", "timeout": 0.2}, "did not reach|unknown"),
    ]:
        bench.set(**settings)
        with pytest.raises(ToolError, match=cause):
            await bench.sh(f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


async def test_after_kill_9_it_leaves_no_process_and_forgets_nothing(bench, environ, tmp_path):
    sleep, environ["EXECUTOR_TOKEN"] = nap(), TOKEN
    with executor_process(tmp_path) as (process, url):
        await post(url, APPEND)
        await post(
            url, {**APPEND, "id": "2", "actor": "coder/ada", "epoch": 5, "action": "root", "payload": {}}
        )
        bench.set(base_url=url, timeout=2)
        started = await bench.execution.start(Command(shell(sleep)))
        await eventually(lambda: napping(sleep))
    await eventually(lambda: not napping(sleep))
    ledger = Ledger(tmp_path / "root/.ledger.db")
    ledger.begin(Request(**{**APPEND, "id": "cut short"}))
    ledger.close()
    with executor_process(tmp_path) as (process, url):
        assert (await post(url, APPEND))[1]["ok"]
        assert "unknown" in (await post(url, {**APPEND, "id": "cut short"}))[1]["error"]
        assert (await post(url, {**APPEND, "id": "3", "actor": "coder/ada", "epoch": 4}))[0] == 409
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert (tmp_path / "root/ada/f").read_text() == "x"
    await eventually(lambda: not started.running)
    with pytest.raises(ToolError, match="outcome is unknown"):
        await started.wait()


def test_it_does_not_start_without_a_token(tmp_path):
    env = {"PATH": os.environ["PATH"], "POPULACE_HOME": str(tmp_path)}
    done = subprocess.run(COMMAND, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "EXECUTOR_TOKEN is not set" in done.stderr
