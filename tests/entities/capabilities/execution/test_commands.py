import asyncio
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import ToolError
from entities.capabilities.execution import child
from entities.capabilities.execution.interface import Command
from entities.capabilities.execution.output import Output
from populace.testing import eventually
from tests.support.processes import nap, napping
from tests.support.programs import need
from tests.support.workbench import everywhere


@everywhere
async def test_a_command_runs_in_the_workspace(bench):
    command = "[[ -d . ]] && pwd; cat; printf 'é\\377' >&2; echo hi > made; exit 3"
    done = await bench.result("run_command", command=command)
    assert done.content == f"Exit code 3.\nOutput:\n{await bench.execution.root()}\nErrors:\né\ufffd"
    assert (bench.folder / "made").read_text() == "hi\n"
    assert (await bench.sh("kill -9 $$"))["exit_code"] == 137


@everywhere
async def test_nothing_outlives_a_command(bench):
    sleep = nap()
    assert (await bench.sh(f"(nohup {sleep} &); {sleep} & echo done"))["stdout"] == "done\n"
    assert not napping(sleep)


@everywhere
async def test_a_timeout_kills_the_tree(bench):
    sleep = nap()
    bench.set_tools("shell", timeout=0.3)
    bench.set(max_timeout=0.5)
    result = await bench.result("run_command", command=f"{sleep} & {sleep}", timeout=9999)
    assert result.is_error and "out of time" in result.content
    assert not napping(sleep)


@everywhere
async def test_cancelling_kills_the_tree(bench):
    sleep = nap()
    call = asyncio.create_task(bench.sh(f"{sleep} & {sleep}"))
    await eventually(lambda: len(napping(sleep)) == 2)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert not napping(sleep)


@everywhere
async def test_a_background_process_from_start_to_kill(bench):
    sleep = nap()
    name = (await bench.call("run_background", command=f"echo up; {sleep}"))["process_id"]

    async def is_up():
        state = await bench.result("check_process", process_id=name, wait=0.05)
        return state.content == f"Process {name}: Still running.\nOutput:\nup"

    await eventually(is_up)
    assert bench.ctx.resources.busy
    killed = await bench.result("kill_process", process_id=name)
    assert killed.facts["exit_code"] > 128 and not killed.is_error
    assert not napping(sleep) and not bench.ctx.resources.busy


@everywhere
async def test_check_process_waits_for_the_end(bench):
    started = await bench.call("run_background", command="until [ -e go ]; do sleep 0.02; done; exit 4")
    check = asyncio.create_task(bench.call("check_process", process_id=started["process_id"], wait=200))
    await bench.call("write_file", path="go", content="")
    assert (await check)["exit_code"] == 4


async def test_background_processes_are_bounded_and_end_with_the_actor(bench):
    sleep = nap()
    bench.set_tools("shell", max_background=1)
    name = (await bench.call("run_background", command=sleep))["process_id"]
    with pytest.raises(ToolError, match=name):
        await bench.call("run_background", command=sleep)
    await eventually(lambda: napping(sleep))
    await bench.ctx.resources.close()
    assert not napping(sleep)
    with pytest.raises(ToolError, match="no process"):
        await bench.call("check_process", process_id=name)


async def test_output_keeps_head_and_tail_and_cuts_no_word(bench):
    bench.set(max_output_bytes=100)
    printed = (await bench.sh("seq 1000000 1200000"))["stdout"]
    head, gap, tail = printed.partition(" bytes left out. To read them, send the output to a file]\n")
    assert gap and head.startswith("1000000\n") and tail.endswith("1200000\n")
    assert {len(word) for word in [*head.split()[:-1], *tail.split()]} == {7}


@given(st.lists(st.text("abc").map(str.encode)), st.integers(2, 20))
def test_output_does_not_depend_on_how_it_arrives(parts, room):
    pieces, whole = Output(room), Output(room)
    for part in parts:
        pieces.add(part)
    whole.add(data := b"".join(parts))
    assert pieces.text() == whole.text()
    assert (whole.text() == data.decode()) == (len(data) <= room)


async def test_endless_output_is_stopped(bench, monkeypatch):
    monkeypatch.setattr(child, "FLOOD_BYTES", 10**6)
    assert "printing too much" in (await bench.result("run_command", command="yes", timeout=60)).content


@everywhere
async def test_a_command_that_cannot_be_passed_on_is_an_error(bench):
    with pytest.raises(ToolError, match="null byte"):
        await bench.sh("echo \0")


@everywhere
async def test_python_and_javascript(bench):
    need("node")
    (bench.folder / "mine.py").write_text("WORD = 'é'")
    big = f"import mine; print(mine.WORD, len('{'x' * 300_000}'))"
    assert (await bench.call("execute_python", code=big))["stdout"] == "é 300000\n"
    for code in (
        "console.log(require('fs').existsSync('mine.py'))",
        "import fs from 'fs'\nconsole.log(fs.existsSync('mine.py'))",
        "const size = await require('fs/promises').stat('mine.py')\nconsole.log(size.isFile())",
    ):
        assert (await bench.result("execute_javascript", code=code)).content == "Exit code 0.\nOutput:\ntrue"


@everywhere
async def test_a_long_lived_process_talks_over_stdin_and_stdout(bench):
    process = await bench.execution.start(Command(["cat"], interactive=True))
    for sent in (b"\0\xff\r\n", bytes(range(256)) * 12_000):
        await process.send(sent)
        received = b""
        while len(received) < len(sent):
            received += await process.receive()
        assert received == sent
    await process.kill()
    assert await process.receive() == b""
    with pytest.raises(ToolError, match="no longer reads"):
        await process.send(b"more")


async def test_a_process_whose_output_nobody_reads_can_be_killed(bench):
    script = (
        "import os\nfor _ in range(257): os.write(1, bytes(4096))\nos.write(2, b'full')\nwhile 1: print(1)"
    )
    process = await bench.execution.start(Command([sys.executable, "-c", script], interactive=True))

    async def is_full():
        return (await process.wait(0)).stderr == "full"

    await eventually(is_full)
    assert (await process.kill()).stopped == "killed"
