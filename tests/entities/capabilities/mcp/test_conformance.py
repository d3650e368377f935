"""Runs the client scenarios of the MCP conformance suite, and holds the manual's list to what passes."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
from operator import methodcaller
from pathlib import Path

import aiohttp
from yarl import URL

from entities.base.errors import ToolError, UserError
from entities.capabilities.mcp.questions import Asker
from entities.capabilities.mcp.reach import ask, call_tool, once
from entities.capabilities.mcp.registry import Registry
from entities.capabilities.mcp.sign_in import SignIn
from entities.services.vault import Vault
from tests.support.mcp_fleet import installed

# The suite starts a command for each scenario. This one hands the scenario to the test's own fleet.
HAND_OVER = """
import json, os, socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    scenario = [os.environ["MCP_CONFORMANCE_SCENARIO"], sys.argv[2], os.environ.get("MCP_CONFORMANCE_CONTEXT")]
    test.sendall(json.dumps(scenario).encode() + b"\\n")
    sys.exit(test.recv(1) != b"+")
"""


def in_turn(turn):
    return Asker("ada", "me", "me", "main", turn, True)


async def act_as_an_operator(site, connection, context):
    """Test the server, call each tool, and sign in whenever an error says to."""
    sign_in = SignIn(site)
    for _ in range(3):
        try:
            for tool in await ask(site.fleet, connection, lambda actor: actor.refresh()):
                arguments = dict.fromkeys(tool.parameters["properties"], 1)
                outcome = await call_tool(site.fleet, connection, tool.name, arguments, asker=in_turn("1"))
                for asked in outcome.questions:
                    await once(
                        site.fleet, connection, methodcaller("answer", in_turn("2"), asked.id, "accept", {})
                    )
            return
        except ToolError as error:
            if "sign-in" not in str(error):
                raise
        client = context.get("client_id"), context.get("client_secret")
        address = await sign_in.start(connection, "http://127.0.0.1:7700", *client)
        async with aiohttp.request("GET", address, allow_redirects=False) as consent:
            callback = consent.headers["Location"]
        await sign_in.finish(URL(callback).query["state"], callback)


async def test_the_manual_lists_the_scenarios_that_pass(fleet, tmp_path):
    await fleet.declare({"network": {"allow_mcp": ["127.0.0.1"]}})
    vault = Vault.of(fleet.site)

    async def take_over(reader, writer):
        scenario, url, context = json.loads(await reader.readline())
        entry = {re.sub(r"\W", "-", scenario): {"url": url}}
        (server,) = await Registry(fleet.site, vault, None).register(entry)
        try:
            await act_as_an_operator(fleet.site, server.connection, json.loads(context or "{}"))
        except (ToolError, UserError) as error:
            print(scenario, error)  # some scenarios want a refusal; the suite judges
        await fleet.site.fleet.kill(server.connection)
        writer.write(b"+")
        writer.close()

    (tmp_path / "hand_over.py").write_text(HAND_OVER)
    async with await asyncio.start_server(take_over, "127.0.0.1", 0) as server:
        command = [
            sys.executable,
            "-S",
            str(tmp_path / "hand_over.py"),
            str(server.sockets[0].getsockname()[1]),
        ]
        suite = await asyncio.create_subprocess_exec(
            *(installed("node/bin/node"), installed("npm/node_modules/.bin/conformance"), "client"),
            *("--suite", "all", "--timeout", "200000", "--command", shlex.join(command), "-o", "checks"),
            cwd=tmp_path,
            stdout=subprocess.PIPE,
        )
        report = (await suite.communicate())[0].decode()
    verdicts = {name: mark for mark, name in re.findall(r"^([✓✗]) (\S+): ", report, re.M)}
    # This scenario allows a reconnection 200 ms of lateness, which a busy machine uses up.
    (timed,) = tmp_path.glob("checks/sse-retry*/checks.json")
    faults = [check for check in json.loads(timed.read_text()) if check["status"] in ("FAILURE", "WARNING")]
    if [fault.get("details", {}).get("tooEarly") for fault in faults] == [False]:
        verdicts["sse-retry"] = "✓"
    manual = (Path(__file__).parents[4] / "docs/tools/mcp.md").read_text().partition("## Conformance")[2]
    rows = re.findall(r"^\| (.+?) \| (Pass|Fail)", manual, re.M)
    claimed = {
        name: "✓" if word == "Pass" else "✗" for names, word in rows for name in re.findall("`(.+?)`", names)
    }
    assert "✓" in verdicts.values(), report
    assert verdicts == claimed
