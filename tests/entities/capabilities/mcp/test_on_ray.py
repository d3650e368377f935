import asyncio
import re
import shlex
import sys

import psutil
import pytest

from cluster.scripted import Step
from populace.testing import calls, eventually
from tests.support import mcp_asking_server
from tests.support.mcp_fleet import scripted
from tests.support.processes import is_alive
from tests.support.ray_fleet import RayFleet


def call_then_quote(request):
    last = request["messages"][-1]
    return Step(text=last["content"]) if last["role"] == "tool" else calls("mcp_s_process")


@pytest.mark.ray
async def test_twenty_entities_share_a_server_that_dies_with_its_actor_and_comes_back(tmp_path):
    child = scripted(tools=["process"], ignore_eof=True)
    command = shlex.join([child["command"], *child["args"]])
    server = {"command": "sh", "args": ["-c", f"trap '' TERM; sleep 300 & {command}; :"]}
    ids = [f"e{number}" for number in range(20)]

    async def server_pid(id):
        return int(re.search(r'"pid": (\d+)', (await fleet.send(to=id))["reply"])[1])

    async with RayFleet(tmp_path, defaults={"mcp_servers": {"s": server}}) as fleet:
        fleet.script = call_then_quote
        assert (await fleet.api("POST", "/api/mcp-servers/s/test"))["ok"]
        for id in ids:
            await fleet.declare(id, grants=["mcp:s"])
        (pid,) = set(await asyncio.gather(*map(server_pid, ids)))

        actor = psutil.Process((await fleet.actors())["mcp/s"])
        tree = actor.children(recursive=True)
        assert pid in [process.pid for process in tree]
        actor.kill()
        await eventually(lambda: not any(map(is_alive, tree)))

        (successor,) = set(await asyncio.gather(*map(server_pid, ids[-3:])))
        assert successor != pid

        asking = {"name": "q", "command": sys.executable, "args": [mcp_asking_server.__file__]}
        await fleet.api("POST", "/api/mcp-servers", asking)
        assert (await fleet.api("POST", "/api/mcp-servers/q/test"))["ok"]
        await fleet.declare("ada", grants=["mcp:q"])
        fleet.will(calls("mcp_q_book"))
        assert "Which table" in (await fleet.send())["reply"]
        id = re.search(r"question (\w+)", (await fleet.events("tool_result"))[-1]["text"])[1]
        answered = await fleet.use(
            "mcp_q_answer_question", question=id, action="accept", values={"guests": 2}
        )
        assert "booked guests=2" in answered["text"]
