import asyncio
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from populace.testing import eventually
from tests.support.mcp_fleet import installed
from tests.support.programs import need

EVERYTHING = "npm/node_modules/@modelcontextprotocol/server-everything/dist/index.js"

# server-everything would listen on every interface. This keeps it to loopback, and prints its port.
ON_LOOPBACK = """data:text/javascript,import {Server} from "node:net"; const listen = Server.prototype.listen;
Server.prototype.listen = function (port) {
  return listen.call(this, Number(port), "127.0.0.1", () => console.log(this.address().port)) }"""


@asynccontextmanager
async def everything(mode, port=0):
    argv = [installed("node/bin/node"), "--import", ON_LOOPBACK, installed(EVERYTHING), mode]
    process = await asyncio.create_subprocess_exec(*argv, env={"PORT": str(port)}, stdout=subprocess.PIPE)
    try:
        while not (line := await process.stdout.readuntil()).strip().isdigit():
            pass
        yield int(line)
    finally:
        process.kill()
        await process.wait()


async def exercise(fleet):
    assert (await fleet.call("mcp_all_echo", message="hé")).content == "Echo: hé"
    assert "is 5" in (await fleet.call("mcp_all_get-sum", a=2, b=3)).content
    assert (await fleet.call("mcp_all_get-sum", a="two", b=3)).is_error
    assert (await fleet.call("mcp_all_get-tiny-image")).images[0].media_type == "image/png"
    assert "temperature" in await fleet.json("mcp_all_get-structured-content", location="Chicago")
    assert "demo://" in (await fleet.call("mcp_all_get-resource-links")).content
    uri = (await fleet.json("mcp_all_list_resources"))["resources"][0]["uri"]
    assert "Everything Server" in (await fleet.call("mcp_all_read_resource", uri=uri)).content
    assert (
        "Rome"
        in (await fleet.call("mcp_all_get_prompt", name="args-prompt", arguments={"city": "Rome"})).content
    )

    async def in_turn(turn, name, **arguments):
        tool = (await fleet.tools())[f"mcp_all_{name}"]
        return await tool.run(replace(await fleet.context(), message="…", turn=turn), tool.parse(arguments))

    asked = await in_turn("1", "trigger-elicitation-request")
    assert "one of Superman, Green Lantern, Wonder Woman" in asked.said
    id = re.search(r"question (\w+)", asked.content["status"])[1]
    done = await in_turn("2", "answer_question", question=id, action="accept", values={"name": "Ada"})
    assert "Name: Ada" in done.content


async def test_server_everything_over_stdio(fleet):
    await fleet.share(all={"command": installed("node/bin/node"), "args": [installed(EVERYTHING)]})
    await exercise(fleet)


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
async def test_server_everything_over_the_network_and_across_its_restart(fleet, mode, path):
    async with everything(mode) as port:
        await fleet.share(all={"url": f"http://127.0.0.1:{port}/{path}"})
        await exercise(fleet)
    async with everything(mode, port):
        assert (await fleet.call("mcp_all_echo", message="again")).content == "Echo: again"


async def test_an_sse_server_that_was_called_http_still_works(fleet):
    async with everything("sse") as port:
        await fleet.share(all={"transport": "http", "url": f"http://127.0.0.1:{port}/sse"})
        assert (await fleet.call("mcp_all_echo", message="hi")).content == "Echo: hi"


async def test_mcp_server_git(fleet, tmp_path):
    repository = tmp_path / "repository"
    subprocess.run([need("git"), "init", "-q", repository], check=True)
    (repository / "notes.txt").write_text("hello\n")
    await fleet.share(git={"command": installed("v1/bin/mcp-server-git"), "args": ["-r", str(repository)]})
    await fleet.call("mcp_git_git_add", repo_path=str(repository), files=["notes.txt"])
    await fleet.call("mcp_git_git_commit", repo_path=str(repository), message="Take notes")
    assert "Take notes" in (await fleet.call("mcp_git_git_log", repo_path=str(repository))).content
    assert "Take notes" in subprocess.check_output(["git", "log"], cwd=repository, text=True)


async def test_the_manuals_example(fleet, environ):
    manual = (Path(__file__).parents[4] / "docs/tools/mcp.md").read_text()
    (fleet.folder / "tools").mkdir()
    (fleet.folder / "tools" / "hello.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environ["PATH"]])
    await fleet.declare(ada=re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    assert (await fleet.call("mcp_hello_greet", name="Ada")).content == "Hello, Ada."


STATELESS_ONLY = """
import json, os, sys
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("new")

@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "here", "late")
    await ctx.notify_tools_changed()
    return ctx.protocol_version

if os.path.exists("was-asked"):
    server.run()
else:
    open("was-asked", "w").close()
    error = {"code": -32022, "message": "Unsupported protocol version", "data": {"supported": ["2026-07-28"]}}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(input())["id"], "error": error}), flush=True)
    sys.stdin.read()
"""


async def test_a_server_that_refuses_the_handshake_is_spoken_to_without_one(fleet):
    async def has_grown():
        return "mcp_new_late" in await fleet.tools()

    await fleet.share(new={"command": sys.executable, "args": ["-c", STATELESS_ONLY]})
    assert (await fleet.call("mcp_new_grow")).content == "2026-07-28"
    await eventually(has_grown)
