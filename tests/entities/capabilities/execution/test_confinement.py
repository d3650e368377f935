import asyncio

import psutil
import pytest

from entities.base.errors import Refused, ToolError
from entities.capabilities.execution.client import lacks
from entities.capabilities.execution.interface import Command, shell
from populace.testing import eventually
from tests.support.processes import nap, napping
from tests.support.workbench import everywhere, need_sandbox, sandboxed

in_sandbox = pytest.mark.parametrize("bench", ["sandbox"], indirect=True)


@pytest.fixture
async def knock():
    """A command that succeeds if it can reach a server on this machine's loopback."""
    async with await asyncio.start_server(lambda reader, writer: writer.close(), "127.0.0.1", 0) as server:
        yield f"echo > /dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}"


@everywhere
async def test_commands_get_only_the_variables_they_are_given(bench, environ):
    environ.update(POPULACE_TOKEN="hush1", RAY_AUTH_TOKEN="hush2", OPENAI_API_KEY="hush3", GH="given")
    bench.set(env={"GH_TOKEN": "${GH}", "PORT": 80})
    seen = (await bench.sh("env"))["stdout"]
    assert "GH_TOKEN=given\n" in seen and "PORT=80\n" in seen
    assert "hush" not in seen and "EXECUTOR_TOKEN" not in seen


async def test_local_commands_have_the_users_home_and_agent(bench, environ):
    environ["SSH_AUTH_SOCK"] = "/an/agent"
    seen = await bench.sh('echo "$HOME $SSH_AUTH_SOCK $PATH"')
    assert seen["stdout"] == f"{environ['HOME']} /an/agent {environ['PATH']}\n"


async def test_an_unset_variable_is_named(bench):
    bench.set(env={"A": "${NOT_SET}"})
    with pytest.raises(ToolError, match="NOT_SET"):
        await bench.sh("true")


@in_sandbox
async def test_no_command_line_shows_a_secret(bench):
    sleep = nap()
    bench.set(env={"KEY": "hush-hush"})
    await bench.call("run_background", command=sleep)
    await eventually(lambda: napping(sleep))
    lines = [" ".join(process.cmdline()) for process in psutil.Process().children(recursive=True)]
    assert any("bwrap" in line for line in lines) and not any("hush-hush" in line for line in lines)


@sandboxed
async def test_only_the_workspace_is_writable_and_the_rest_is_out_of_sight(bench, site, environ, tmp_path):
    (other := bench.folder.parent / "bob").mkdir()
    site.home.write("token", "hush")
    unseen = [site.home.root / "token", environ["HOME"], other, __file__]
    seen = await bench.sh(
        f"ls -d {' '.join(map(str, unseen))} 2>/dev/null; "
        "for p in . /tmp / /usr /etc /dev /proc/sys/kernel/hostname; do [ -w $p ] && echo $p; done; "
        "grep CapEff /proc/self/status; touch /tmp/left"
    )
    assert seen["stdout"].split() == [".", "/tmp", "CapEff:", "0" * 16]
    assert (await bench.sh("find /tmp ! -type d"))["stdout"] == ""


@sandboxed
async def test_the_network_is_off_until_asked_for(bench, knock):
    assert (await bench.sh(knock))["exit_code"] != 0
    bench.set(network=True)
    assert (await bench.sh(knock))["exit_code"] == 0


@sandboxed
async def test_mounts_are_read_only_and_never_show_other_workspaces(bench, tmp_path):
    (tmp_path / "data").write_text("shown")
    (bench.folder.parent / "other").write_text("hidden")
    bench.set(mounts=["."])
    done = await bench.sh(f"cat {tmp_path}/data {bench.folder.parent}/other; echo x > {tmp_path}/data")
    assert done["stdout"] == "shown" and "Read-only" in done["stderr"]


@in_sandbox
@pytest.mark.parametrize(
    ("mount", "cause"), [("gone", "does not exist"), ("/", "environment"), ("w/data", "in the workspace")]
)
async def test_a_bad_mount_is_explained(bench, tmp_path, mount, cause):
    (tmp_path / "w/data").mkdir(parents=True)
    bench.set(workspace_dir="w", mounts=[mount])
    with pytest.raises(ToolError, match=cause):
        await bench.sh("true")


@in_sandbox
async def test_a_workspace_around_the_home_does_not_show_it(bench, site, tmp_path):
    site.home.write("token", "hush")
    (tmp_path / ".env").write_text("KEY=hush")
    (tmp_path / "plain").write_text("no hush")
    bench.set(workspace_dir=".")
    assert (await bench.sh("cat home/token .env plain"))["stdout"] == "no hush"
    assert await bench.call("grep_files", pattern="hush") == "plain:1: no hush"
    for path in ("home/token", ".env"):
        with pytest.raises(Refused):
            await bench.call("read_file", path=path)
    bench.set(workspace_dir="..")
    with pytest.raises(ToolError, match="workspace_dir"):
        await bench.sh("true")


@in_sandbox
async def test_memory_is_limited(bench):
    bench.set(memory_mb=64)
    done = await bench.call("execute_python", code="bytearray(2**20); print('small'); bytearray(2**27)")
    assert done["stdout"] == "small\n" and "MemoryError" in done["stderr"]


@everywhere
async def test_an_isolated_run_has_no_workspace_network_or_variables(bench, environ, knock, tmp_path):
    need_sandbox(environ)
    (bench.folder / "mine").touch()
    bench.set(network=True, env={"KEY": "hush"}, mounts=["."])
    line = f"cat; ls -A; ls {tmp_path}; echo $KEY; touch new; {knock}"
    outcome = await bench.execution.run(Command(shell(line), stdin="in", isolated=True))
    assert outcome.stdout == "in\n" and "Connection refused" in outcome.stderr
    assert not (bench.folder / "new").exists()


@in_sandbox
async def test_allow_local_does_not_count_in_the_cloud(bench):
    bench.set(allow_local=True)
    bench.declare(deployment={"mode": "cloud"})
    assert (await bench.sh("readlink /workspace"))["stdout"] == f"{bench.folder}\n"


async def test_with_no_back_end_it_says_what_to_set(bench, site, environ, monkeypatch, tmp_path):
    environ["PATH"] = str(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert lacks(bench.ctx.entity, site.secrets) is None
    with pytest.raises(ToolError, match="only in the sandbox"):
        await bench.execution.run(Command(["true"], isolated=True))
    bench.set(allow_local=False)
    with pytest.raises(ToolError, match=r"bubblewrap.*base_url.*allow_local: true") as error:
        await bench.sh("true")
    assert lacks(bench.ctx.entity, site.secrets) == str(error.value)
    bench.set(base_url="http://127.0.0.1:1")
    assert "EXECUTOR_TOKEN is not set" in lacks(bench.ctx.entity, site.secrets)
