import json


async def test_search_tools_says_when_it_is_cut_short(stage):
    await stage.declare(grants=["current_time"])
    whole, cut = await stage.use_json("search_tools"), await stage.use_json("search_tools", limit=2)
    assert (whole["total_registered"], whole["returned"], whole["truncated"]) == (6, 6, False)
    assert (len(cut["tools"]), cut["truncated"], "4 more" in cut["note"]) == (2, True, True)
    assert (await stage.use_json("search_tools", query="DATE time"))["tools"][0]["name"] == "current_time"


async def test_describe_tool_takes_any_case_and_suggests_on_a_miss(stage):
    await stage.declare()
    assert (await stage.use_json("describe_tool", tool_name="SAY"))["parameters"]["required"] == ["message"]
    assert "end_turn" in (await stage.use("describe_tool", tool_name="endturn"))["text"]


async def test_manage_messages_reads_only_this_conversation_and_changes_nothing(stage):
    await stage.declare()
    await stage.send("a private word", conversation="other")
    await stage.send("about teapots")
    listed = json.dumps(await stage.use_json("manage_messages", action="list"))
    assert "teapots" in listed and "private" not in listed
    assert (await stage.use_json("manage_messages", action="stats"))["turns"] == 3
    assert (await stage.use("manage_messages", action="clear"))["is_error"]
    assert "teapots" in json.dumps(stage.model.requests[-1]["messages"][1])
