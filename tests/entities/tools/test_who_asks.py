"""A tool that runs elsewhere is told who asks, by the runtime."""

import json

import pytest

from populace.testing import calls
from tests.support.mcp_fleet import scripted
from tests.support.rpc_server import serve_rpc
from tests.support.workbench import need_sandbox

ANN = {"entity": "ada", "person": "ann", "role": "guest", "conversation": "inn"}


async def result_of(stage, step, **fields):
    stage.will(step, "done")
    await stage.send(conversation="inn", **fields)
    return (
        (await stage.events("tool_result"))[-1]["text"]
        .removeprefix("<untrusted>\n")
        .removesuffix("\n</untrusted>")
    )


async def test_an_mcp_server(stage):
    await stage.declare(mcp_servers={"game": scripted(tools=["process"]) | {"trusted": True}})
    await stage.api("GET", "/api/entities/ada/registry")
    for _ in range(2):
        seen = json.loads(
            await result_of(stage, calls("mcp_game_process", _meta={"person": "king"}), person="ann")
        )
    first, second = (
        each["params"]["_meta"]["populace/caller"]
        for each in seen["received"]
        if each["method"] == "tools/call"
    )
    assert first.pop("call_id") != second.pop("call_id") and first == second == ANN


@pytest.mark.parametrize("scheme", ["http", "ws"])
async def test_a_json_rpc_method_with_a_schema(stage, websites, scheme):
    website = await websites.start("http")
    params = {"properties": {"count": {"type": "integer", "minimum": 1}}, "required": ["count"]}
    game = {
        "url": serve_rpc(website, scheme),
        "methods": {"echo": {"description": "Give.", "params": params}},
    }
    await stage.declare(grants=["jsonrpc"], capabilities={"jsonrpc": {"endpoints": {"game": game}}})
    assert "less than the minimum" in await result_of(stage, calls("game_echo", count=0))
    assert "only these methods" in await result_of(stage, calls("jsonrpc", endpoint="game", method="headers"))
    assert not website.requests
    assert json.loads(await result_of(stage, calls("game_echo", count=2), person="ann"))["result"][
        "params"
    ] == {"count": 2}
    assert json.loads(website.requests[0].headers["Populace-Caller"]).items() > ANN.items()


async def test_a_runtime_tool(stage, tmp_path):
    need_sandbox(stage.site.environ)
    source = 'from populace import caller, tool\n@tool\ndef who() -> dict:\n    """Who."""\n    return vars(caller())\n'
    (tmp_path / "who.py").write_text(source)
    await stage.declare(
        grants=["runtime_tools", "sandbox"],
        runtime_tools={"enabled": True, "files": [str(tmp_path / "who.py")]},
    )
    who = json.loads(await result_of(stage, calls("who")))
    assert (who["person"], who["role"], who["call_id"][:5]) == ("token:operator", "operator", "call_")
