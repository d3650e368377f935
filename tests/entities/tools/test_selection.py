import json
from dataclasses import replace

import pytest

from entities.capabilities.time.tools import current_time
from populace.testing import calls
from tests.support.mcp_fleet import scripted

DIET = {"capability_diet": True}


def listed(stage, request=-1):
    return [tool["function"]["name"] for tool in stage.model.requests[request]["tools"]]


async def after(stage, text, **fields):
    assert (await stage.send(text, **fields))["status"] == "done"
    return listed(stage)


@pytest.fixture
def heavy_clock(monkeypatch):
    monkeypatch.setattr(current_time, "FAMILY", replace(current_time.FAMILY, keywords=("clock", "saat")))


def server(count, description="Looks after record {}."):
    tools = [
        {"name": f"record_{n}", "description": description.format(n), "inputSchema": {"type": "object"}}
        for n in range(count - 2)
    ]
    rare = {"weather": "The forecast for a city.", "translate": "Puts text into another language."}
    return scripted(tools=tools + [{"name": n, "description": d, "inputSchema": {}} for n, d in rare.items()])


@pytest.mark.on_both_stores
async def test_the_first_message_decides_for_good(stage, heavy_clock):
    await stage.declare(grants=["current_time"], core_loop=DIET)
    assert "current_time" not in await after(stage, "hello")
    assert "current_time" in await after(stage, "What does the CLOCK say?", conversation="other")
    assert "current_time" in await after(stage, "Saat kaç?", person="alice")
    await stage.fleet.kill("entity/ada")
    assert "current_time" not in await after(stage, "and the clock?")
    assert "current_time" in await after(stage, "hello", conversation="other")
    await stage.declare(grants=["current_time"])
    assert "current_time" in await after(stage, "hello")


async def test_a_tool_that_is_held_back_is_found_and_brought_in(stage, heavy_clock):
    await stage.declare(grants=["current_time"], core_loop=DIET)
    assert (await stage.use_json("search_tools", query="current time"))["tools"][0]["name"] == "current_time"
    before = listed(stage)
    assert "search_tools" in stage.model.requests[-1]["messages"][0]["content"]
    await stage.use("describe_tool", tool_name="Current_Time")
    assert (listed(stage, -2), listed(stage)) == (before, [*before, "current_time"])
    await stage.fleet.kill("entity/ada")
    assert await after(stage, "hello") == [*before, "current_time"]
    assert await after(stage, "hello", person="alice") == before
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": []})
    assert await after(stage, "hello") == ["manage_messages"]


@pytest.mark.parametrize(("core_loop", "most"), [({}, 128), (DIET, 5 + 24 + 32)])
async def test_300_tools_of_a_real_server_stay_usable(stage, core_loop, most):
    await stage.declare(mcp_servers={"big": server(300)}, core_loop=core_loop)
    first = await after(stage, "What is the forecast for Oslo?")
    assert "mcp_big_weather" in first and "mcp_big_translate" not in first
    assert await after(stage, "Now translate it") == first

    found = await stage.use_json("search_tools", query="into another language")
    assert (found["total_registered"], found["tools"][0]["name"]) == (305, "mcp_big_translate")
    stage.will(
        calls("describe_tool", tool_name="mcp_big_translate"), calls("mcp_big_translate", text="hei"), "ok"
    )
    assert await after(stage, "go on") == [*first, "mcp_big_translate"]
    assert json.dumps(["translate", {"text": "hei"}]) in (await stage.events("tool_result"))[-1]["text"]

    stage.will(*(calls("describe_tool", tool_name=f"mcp_big_record_{n}") for n in range(250, 290)), "ok")
    assert (await after(stage, "look around"))[-1] == "mcp_big_record_289"
    assert max(len(body["tools"]) for body in stage.model.requests) <= most


async def test_a_small_server_is_listed_whole_unless_it_would_fill_the_context(stage):
    servers = {"wordy": server(20, "Record {}. " + "Very long. " * 80)}
    await stage.declare(mcp_servers=servers, core_loop=DIET)
    assert len(await after(stage, "hello")) == 22
    await stage.declare(mcp_servers=servers, cognition={"max_context_tokens": 4096})
    assert "mcp_wordy_weather" in await after(stage, "the weather?")
    assert len(json.dumps(stage.model.requests[-1]["tools"])) // 4 < 2048
