import asyncio
import json

import pytest

from entities.base.errors import ToolError
from entities.capabilities.runtime_tools.running import as_tool, try_out
from entities.capabilities.runtime_tools.signatures import signatures
from tests.support.workbench import everywhere, need_sandbox, workbench

SOURCE = '''
import os, socket, sys, time
from dataclasses import dataclass
import populace

@dataclass
class Unused:
    field: int

@populace.tool
async def look(text: str, port: int = 0) -> dict:
    """Say what can be seen."""
    with socket.socket() as probe:
        reached = bool(port) and probe.connect_ex(("127.0.0.1", port)) == 0
    return {"text": text, "files": os.listdir(), "key": os.environ.get("KEY"), "reached": reached}

@populace.tool
def behave(how: str) -> str:
    """Do as told."""
    os.system("echo chatter")
    if how == "hang":
        time.sleep(600)
    return {"well": "fine"}[how]
'''
LOOK, BEHAVE = (as_tool(SOURCE, signature) for signature in signatures(SOURCE))


@pytest.fixture
async def bench(request, site, tmp_path):
    need_sandbox(site.environ)
    async with workbench(site, tmp_path, getattr(request, "param", "sandbox")) as bench:
        yield bench


@everywhere
async def test_a_tool_has_what_commands_have_and_a_trial_has_none_of_it(bench):
    (bench.folder / "json.py").write_text("raise SystemExit('the wrong json')")
    bench.set(env={"KEY": "k"}, network=True)
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        arguments = {"text": "é😀 '$(x)\0", "port": server.sockets[0].getsockname()[1]}
        called = json.loads((await LOOK.run(bench.ctx, arguments)).content)
        tried = json.loads((await try_out(bench.ctx, SOURCE, "look", arguments)).stdout)
    assert called == {"text": arguments["text"], "files": ["json.py"], "key": "k", "reached": True}
    assert tried == {"text": arguments["text"], "files": [], "key": None, "reached": False}


async def test_prints_exceptions_and_timeouts_are_told_apart(bench):
    assert (await BEHAVE.run(bench.ctx, {"how": "well"})).content == "fine\n[It also printed:]\nchatter"
    failed = await BEHAVE.run(bench.ctx, {"how": "badly"})
    assert failed.is_error and '{"well": "fine"}[how]' in failed.content and "KeyError" in failed.content
    bench.declare(merged={"runtime_tools": {"timeout": 0.5, "sandbox_timeout": 0.4}})
    assert "killed after 0.5 s" in (await BEHAVE.run(bench.ctx, {"how": "hang"})).content
    with pytest.raises(ToolError, match=r"killed after 0\.4 s"):
        await try_out(bench.ctx, "while True: pass")


@pytest.mark.parametrize(
    ("source", "told"), [("import not_here", "inside the function"), ("raise SystemExit(0)", "SystemExit")]
)
async def test_a_file_that_does_not_load_fails_its_trial(bench, source, told):
    with pytest.raises(ToolError, match=told):
        await try_out(bench.ctx, source)
