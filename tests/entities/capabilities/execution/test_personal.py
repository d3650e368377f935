"""The workspace of a call that runs only because it is trusted."""

from dataclasses import replace

import pytest

from entities.base.errors import Refused, ToolError
from entities.base.origin import Origin
from entities.capabilities.execution.client import erase_workspace
from entities.capabilities.execution.executor.server import serving
from entities.capabilities.execution.interface import Command
from entities.capabilities.execution.personal import personal_workspace
from populace.testing import calls
from tests.support.workbench import TOKEN, everywhere, need_sandbox, sandboxed

in_sandbox = pytest.mark.parametrize("bench", ["sandbox"], indirect=True)


def as_guest(bench, person, room=None):
    return replace(bench, ctx=replace(bench.ctx, origin=Origin(person, "guest", room=room), unasked=True))


@everywhere
async def test_it_shows_nothing_of_the_operators_or_of_another_persons(bench, environ, site, tmp_path):
    need_sandbox(environ)
    (bench.folder / "plans").write_text("hush")
    (tmp_path / "data").write_text("hush")
    bench.set(env={"KEY": "hush"}, mounts=["data"], network=True)
    kim, lee = as_guest(bench, "kim"), as_guest(bench, "lee")
    await kim.call("write_file", path="diary", content="kim's words")
    started = [await who.call("run_background", command="sleep 60") for who in (bench, kim)]

    seen = await lee.sh(
        f"pwd; ls -A; echo $KEY; cat {tmp_path}/data {bench.folder}/plans; grep -c : /proc/net/dev"
    )
    assert seen["stdout"].split() == ["/workspace", "1"]
    for process in started:
        with pytest.raises(ToolError, match="Running now: none"):
            await lee.call("kill_process", process_id=process["process_id"])
    with pytest.raises(Refused):
        await lee.call("read_file", path=str(bench.folder / "plans"))
    with pytest.raises(ToolError, match="desktop is out of reach"):
        await lee.execution.start(Command(["module"], desktop=True))
    assert (await kim.sh("cat diary; mkdir -p a/b; chmod 0 a"))["stdout"] == "kim's words"

    await as_guest(bench, "kim", "room").sh("echo ours > shared")
    assert (await as_guest(bench, "lee", "room").sh("ls"))["stdout"] == "shared\n"
    await erase_workspace(site, bench.ctx.entity, "kim")
    assert not list(tmp_path.rglob("diary")) and list(tmp_path.rglob("shared"))


async def test_it_never_runs_unconfined(bench, site, environ, tmp_path):
    environ["PATH"] = str(tmp_path)
    with pytest.raises(ToolError, match="only in the sandbox"):
        await as_guest(bench, "kim").sh("true")
    async with serving(tmp_path / "bare", TOKEN, environ, confined=False, host="127.0.0.1", port=0) as port:
        environ["EXECUTOR_TOKEN"] = TOKEN
        bench.set(base_url=f"http://127.0.0.1:{port}")
        with pytest.raises(Refused, match="unconfined"):
            await as_guest(bench, "kim").sh("true")


@sandboxed
async def test_the_disk_is_limited_and_a_full_workspace_can_be_cleared(bench):
    bench.set(trusted={"disk_mb": 1})
    kim = as_guest(bench, "kim")
    assert (await kim.sh("head -c 5M /dev/zero > one; wc -c < one; rm one"))["stdout"] == f"{2**20}\n"
    many = await kim.sh("for n in 1 2 3; do head -c 600K /dev/zero > $n; done; sleep 60")
    assert many["stopped"] == "disk"
    with pytest.raises(ToolError, match="no room"):
        await kim.call("write_file", path="more", content="x")
    assert (await kim.sh("head -c 1K /dev/zero > more; wc -c < more; rm *"))["stdout"] == "0\n"
    unlinked = 'for n in 3 4 5; do eval "exec $n> f"; rm f; head -c 600K /dev/zero >&$n; done; sleep 60'
    assert (await kim.sh(unlinked))["stopped"] == "disk"
    await kim.call("write_file", path="more", content="x")


@in_sandbox
async def test_memory_processes_and_time_are_limited_for_all_commands_together(bench):
    bench.set(trusted={"memory_mb": 128, "max_processes": 24})
    kim = as_guest(bench, "kim")
    assert "MemoryError" in (await kim.call("execute_python", code="bytearray(2**28)"))["stderr"]
    hold = "python3 -c 'import time; kept = b\"x\" * 70 * 2**20; time.sleep(60)'"
    await kim.call("run_background", command=hold)
    assert (await kim.sh(hold))["stopped"] == "memory"
    bench.set(trusted={"max_processes": 16})
    assert (await as_guest(bench, "lee").sh("for n in $(seq 20); do sleep 60 & done; wait"))[
        "stopped"
    ] == "processes"
    bench.set(trusted={"max_timeout": 0.2})
    assert (await as_guest(bench, "max").sh("sleep 60", timeout=100))["stopped"] == "timeout"


async def test_a_guest_uses_a_trusted_sandbox_unasked(stage, environ):
    need_sandbox(environ)
    tools = {"execution": {"allow_local": True}}
    await stage.declare(grants=["sandbox"], approval={"trusted": ["sandbox"]}, tools=tools)
    stage.will(calls("run_command", command="pwd > where"), "done")
    await stage.send("go", person="kim")
    assert (personal_workspace(stage.site.home.folder("ada"), "kim") / "where").read_text() == "/workspace\n"
    assert "no network" in str(stage.model.requests[0]["messages"])
