"""Servers that misbehave, and how long servers live. The server here is a small scripted one."""

import asyncio
import sys

import psutil
import pytest

from entities.base.errors import Refused, ToolError
from entities.capabilities.lsp.document import Sources
from entities.capabilities.lsp.languages import named
from entities.capabilities.lsp.project import snapshot
from populace.testing import eventually
from tests.support.workbench import everywhere

SERVER = """
import json, os, sys
def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message})
    print(f"Content-Length: {len(body)}\\r\\n\\r\\n{body}", end="", flush=True)
print("a banner", flush=True)
dropped = False
while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    if message.get("method") == "textDocument/didOpen":
        text = message["params"]["textDocument"]["text"]
    elif message.get("method") != "textDocument/hover":
        if "id" in message:
            send(id=message["id"], result={"capabilities": {}})
    elif text == "crash":
        sys.exit("out of memory")
    elif text == "huge":
        print("Content-Length: 9999999999\\r\\n\\r", flush=True)
    elif text == "junk":
        send(id=message["id"], result={"contents": {"no": "value"}})
    elif text == "busy" and not dropped:
        dropped = True
        send(id=message["id"], error={"code": -32801, "message": "content modified"})
    elif text != "hang":
        send(id=message["id"], result={"contents": str(os.getpid())})
"""


@pytest.fixture
def pid(desk):
    desk.script(SERVER)
    desk.write({f"{name}.py": name for name in ("fine", "crash", "huge", "junk", "busy", "hang")})

    async def hover(name="fine", **more):
        return int(await desk.ask("hover", f"{name}.py", 1, 1, **more))

    return hover


@pytest.mark.parametrize(
    ("name", "told"), [("crash", r"exit code 1\..*out of memory"), ("huge", "9,999,999,999 bytes")]
)
async def test_a_server_that_breaks_is_explained_and_replaced(pid, name, told):
    first = await pid()
    with pytest.raises(ToolError, match=told):
        await pid(name)
    assert await pid() != first
    assert not psutil.pid_exists(first)


async def test_one_server_outlasts_junk_silence_and_a_dropped_request(desk, pid):
    (first,) = set(await asyncio.gather(pid(), pid(), pid("busy")))
    with pytest.raises(ToolError, match="breaks the protocol"):
        await pid("junk")
    desk.set(timeout=1)
    with pytest.raises(ToolError, match="did not answer within 1 s"):
        await pid("hang")
    desk.set(timeout=120)
    assert await pid() == first


async def test_servers_stop_when_told_crowded_out_idle_or_started_under_old_settings(desk, pid):
    desk.write({"sub/x.py": ""})
    desk.set(max_servers=1)
    told = await pid()
    assert not desk.bench.ctx.resources.busy
    assert await desk.ask("stop") == "No language server is running."
    assert not psutil.pid_exists(told)

    crowded_out = await pid()
    outdated = await pid(root_path="sub")
    assert await desk.ask("status") == "python: pyright runs in sub"
    desk.bench.set(env={"NEW": "1"})
    desk.script(SERVER)
    desk.set(idle_seconds=0.05)
    idle = await pid(root_path="sub")
    assert len({crowded_out, outdated, idle}) == 3
    await eventually(lambda: not any(map(psutil.pid_exists, (crowded_out, outdated, idle))))


@everywhere
async def test_a_missing_server_says_how_to_get_it(desk):
    desk.bench.set(env={"PATH": "/nowhere"})
    with pytest.raises(ToolError, match=r"gopls is not installed.*go install"):
        await desk.ask("start", language="go")


async def test_bad_input_starts_nothing(desk):
    desk.write({"a.py": "x = 1", "a.txt": "", "wide.py": "x\0", "../outside.py": ""})
    for arguments, told in [
        (("hover", "a.py", 2, 1), "no line 2"),
        (("hover", "a.py", 1, 7), "only 5 characters"),
        (("diagnostics", "b.py"), "no such file"),
        (("diagnostics", "a.txt"), "give language"),
        (("diagnostics", "wide.py"), "not UTF-8"),
    ]:
        with pytest.raises(ToolError, match=told):
            await desk.ask(*arguments)
    for arguments in [{"file_path": "../outside.py"}, {"file_path": "a.py", "root_path": ".."}]:
        with pytest.raises(Refused):
            await desk.ask("diagnostics", **arguments)
    for arguments in [
        {"action": "hover", "file_path": "a.py"},
        {"action": "start"},
        {"action": "diagnostics"},
    ]:
        with pytest.raises(ValueError, match="needs"):
            await desk.ask(**arguments)
    with pytest.raises(ValueError, match="command"):
        await desk.ask("start", language="python", command=sys.executable)
    assert await desk.ask("status") == "No language server is running."


async def test_only_the_languages_own_sources_are_watched(desk):
    watched = ["a.py", "pyproject.toml", "v1.2/deep/b.pyi"]
    desk.write(
        dict.fromkeys([*watched, "data.csv", "bin/run", "v1.2/c.go", ".venv/x.py", "node_modules/y/z.py"], "")
    )
    workspace = desk.bench.execution
    seen = await snapshot(Sources(workspace, await workspace.root()), named("python"), ".")
    assert sorted(seen.digests) == watched
