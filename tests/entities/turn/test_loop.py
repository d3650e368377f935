import asyncio
import base64
import json

import pytest

from cluster.scripted import Step, words
from entities.base.errors import ToolError
from entities.base.messages import Image
from entities.tools.tool import Arguments, Commit, Result, tool
from populace.testing import calls, eventually

PIXEL = base64.b64encode(b"\x89PNG not much of one").decode()


class Any(Arguments):
    value: str = ""


def texts(request, role):
    return [words(message) for message in request["messages"] if message["role"] == role]


@pytest.mark.on_both_stores
async def test_a_turn_calls_a_tool_and_answers_from_its_result(stage):
    await stage.declare(grants=["current_time"])
    stage.will(calls("current_time"), lambda body: texts(body, "tool")[-1])
    answer = await stage.send("what time is it?")
    assert answer["status"] == "done" and "UTC" in answer["reply"]
    events = await stage.events()
    assert [event["type"] for event in events] == [
        "message",
        "assistant",
        "tool_result",
        "assistant",
        "turn_ended",
    ]
    counted = sum(event["usage"]["input_tokens"] for event in events if event["type"] == "assistant")
    assert answer["usage"]["input_tokens"] == events[-1]["usage"]["input_tokens"] == counted > 0


async def test_the_declaration_reaches_the_prompt_from_the_next_turn(stage):
    await stage.declare(personality={"backstory": "A lighthouse keeper."})
    await stage.send()
    await stage.send()
    persona = {"core_traits": {"warmth": 0.7}, "voice": {"quirks": ["hums"]}}
    await stage.declare(personality=persona, values=["Honesty"], boundaries=["No gossip"])
    await stage.send()
    first, second, third = (json.dumps(texts(request, "system")) for request in stage.model.requests)
    assert first == second and "lighthouse" in first
    assert all(word in third for word in ("warmth: 0.7", "hums", "Honesty", "No gossip"))
    assert "lighthouse" not in third


async def test_context_is_withdrawn_by_the_next_message(stage):
    await stage.declare()
    stage.will("ok")
    await stage.send("one", context="It is raining.")
    await stage.send("two")
    first, second = (request["messages"][-1]["content"] for request in stage.model.requests)
    assert "Context: It is raining." in first and "Context: (no longer applies)" in second


async def test_calls_run_side_by_side(stage, give_tools):
    both = asyncio.Barrier(2)

    @tool(Any)
    async def meet(ctx, arguments):
        await both.wait()
        return arguments.value

    await stage.declare(grants=give_tools(meet))
    stage.will(Step(calls=[("meet", {"value": "a"}), ("meet", {"value": "b"})]), "met")
    assert (await stage.send())["reply"] == "met"
    assert texts(stage.model.requests[-1], "tool") == ["a", "b"]


async def test_a_write_to_a_file_keeps_its_place_among_the_calls(stage):
    await stage.declare(grants=["sandbox"], tools={"execution": {"allow_local": True}})
    write, read = ("write_file", {"path": "a", "content": "one"}), ("read_file", {"path": "a"})
    late = ("run_command", {"command": "sleep 0.2; cat a"})
    stage.will(
        Step(calls=[write, read, late, ("append_file", {"path": "a", "content": "two"}), read]), "done"
    )
    await stage.send()
    results = texts(stage.model.requests[-1], "tool")
    assert [("one" in results[at], "two" in results[at]) for at in (1, 2, 4)] == [(1, 0), (1, 0), (1, 1)]


async def test_conversations_run_side_by_side_and_each_in_order(stage):
    await stage.declare()
    hold = asyncio.Event()
    stage.will(Step(text="slow", hold=hold))
    await stage.send("first", wait=0)
    await eventually(lambda: stage.model.requests)
    behind = await stage.send("second", wait=0)
    assert (await stage.send("aside", conversation="other"))["reply"] == "heard: aside"
    assert (await stage.outcome(behind, wait=0))["status"] == "queued"
    hold.set()
    assert (await stage.outcome(behind))["reply"] == "heard: second"
    assert texts(stage.model.requests[-1], "user") == ["first", "second"]


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("current_time", "[1]", "one JSON object"),
        ("current_time", '{"p":', "not valid JSON"),
        ("current_time", "[" * 100_000, "not valid JSON"),
        ("current_time", '{"zone": 1}', "zone"),
        ("say", "{}", "message: Field required"),
        ("", "{}", "no tool named"),
        ("nul\x00 \ud800", "{}", "no tool named"),
    ],
    ids=range(7),
)
async def test_a_bad_call_is_a_tool_error_and_the_conversation_goes_on(stage, name, arguments, says):
    await stage.declare(grants=["current_time"])
    stage.will(Step(calls=[(name, arguments)]), "sorry")
    assert (await stage.send())["reply"] == "sorry"
    (result,) = await stage.events("tool_result")
    assert result["is_error"] and says in result["text"]
    await stage.api("POST", "/api/entities/ada/sleep")
    assert (await stage.send("again"))["reply"] == "heard: again"


async def test_empty_arguments_are_an_empty_object(stage):
    await stage.declare(grants=["current_time"])
    stage.will(Step(calls=[("current_time", "")]))
    await stage.send()
    assert not (await stage.events("tool_result"))[0]["is_error"]


async def test_the_third_identical_call_is_refused_and_distinct_ones_run(stage):
    await stage.declare()
    same = [
        Step(calls=[("search_tools", text)])
        for text in ('{"query":"a","limit":1}', '{"limit": 1, "query": "a"}')
    ]
    stage.will(*same, same[0], *(calls("search_tools", query=word) for word in "bcd"), same[0], "done")
    await stage.send()
    assert [result["is_error"] for result in await stage.events("tool_result")] == [0, 0, 1, 0, 0, 0, 0]
    assert [refusal["gate"] for refusal in await stage.events("refusal")] == ["retry"]


async def test_the_retry_guard_starts_afresh_each_turn(stage):
    await stage.declare(grants=["current_time"])
    assert [(await stage.use("current_time"))["is_error"] for _ in range(3)] == [False] * 3


async def test_the_same_call_for_ever_ends_the_turn_with_a_reason(stage):
    await stage.declare(grants=["current_time"])
    stage.script = lambda body: calls("current_time")
    answer = await stage.send()
    assert answer["status"] == "failed" and "repeating" in answer["error"]
    assert len(stage.model.requests) == 5


async def test_the_step_limit(stage):
    await stage.declare(cognition={"max_steps": 4})
    stage.script = lambda body: calls("search_tools", query=str(len(body["messages"])))
    answer = await stage.send()
    assert answer["status"] == "failed" and "max_steps" in answer["error"]
    assert len(stage.model.requests) == len(await stage.events("tool_result")) == 4


async def test_cancel_hangs_up_on_the_model_and_keeps_the_reply_so_far(stage):
    await stage.declare()
    stage.will(Step(text="half made", chunks=2, hold=asyncio.Event()))
    message = await stage.send(wait=0)
    await eventually(lambda: stage.model.requests)

    async def drafts():
        return (await stage.fleet.live["entity/ada"].watch(0, 0, -1, 0)).drafts

    await eventually(drafts)
    ended = await stage.api("POST", f"/api/entities/ada/messages/{message['id']}/cancel")
    assert (ended["status"], ended["reply"]) == ("cancelled", "half")
    await stage.send("next")
    assert texts(stage.model.requests[-1], "assistant") == ["half"]
    await eventually(lambda: stage.model.hangups)


@pytest.mark.on_both_stores
async def test_cancel_stops_a_tool_and_a_queued_message_never_begins(stage, give_tools):
    running, stopped = asyncio.Event(), asyncio.Event()

    @tool(Any)
    async def dig(ctx, arguments):
        running.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    await stage.declare(grants=give_tools(dig))
    stage.will(calls("dig"))
    first, second = [await stage.send(text, wait=0) for text in ("dig", "never mind")]
    await running.wait()
    for message in (second, first):
        assert not stopped.is_set()
        assert (await stage.api("POST", f"/api/entities/ada/messages/{message['id']}/cancel"))[
            "status"
        ] == "cancelled"
    assert stopped.is_set()
    assert "outcome is unknown" in (await stage.events("tool_result"))[0]["text"]
    assert (await stage.send("next"))["status"] == "done"
    assert "never mind" not in json.dumps(stage.model.requests)


async def test_images_go_in_with_a_message_and_come_out_of_a_tool(stage, give_tools):
    @tool(Any, repeatable=True)
    async def camera(ctx, arguments):
        return Result("a picture", images=(Image("image/jpeg", PIXEL),))

    await stage.declare(grants=give_tools(camera))
    stage.will(calls("camera"), "nice")
    await stage.send("look", images=[{"media_type": "image/png", "data": PIXEL}])
    sent = json.dumps(stage.model.requests[-1])
    assert f"data:image/png;base64,{PIXEL}" in sent and f"data:image/jpeg;base64,{PIXEL}" in sent


@pytest.mark.parametrize(("limit", "cut"), [(300, True), (0, False)])
async def test_the_output_cap_keeps_head_and_tail(stage, give_tools, limit, cut):
    @tool(Any)
    async def dump(ctx, arguments):
        return "HEAD" + "x" * 50_000 + "TAIL"

    await stage.declare(grants=give_tools(dump), performance={"max_tool_output_chars": limit})
    text = (await stage.use("dump"))["text"]
    assert text.startswith("HEAD") and text.endswith("TAIL")
    assert ("truncated" in text, len(text) < 500) == (cut, cut)


async def test_a_tool_that_breaks_is_an_error_for_the_model(stage, give_tools):
    @tool(Any)
    async def divide(ctx, arguments):
        return 1 / 0

    await stage.declare(grants=give_tools(divide))
    result = await stage.use("divide")
    assert result["is_error"] and "ZeroDivisionError" in result["text"]


@pytest.mark.on_both_stores
async def test_an_effect_in_the_store_is_undone_if_its_tool_fails(stage, give_tools):
    def rename(tx):
        tx.run("UPDATE entities SET name = 'changed'")
        raise ToolError("no room")

    @tool(Any, repeatable=True)
    async def change(ctx, arguments):
        return Commit(rename)

    await stage.declare(grants=give_tools(change))
    assert (await stage.use("change"))["text"] == "no room"
    assert (await stage.api("GET", "/api/entities/ada"))["name"] == "Ada"


async def test_the_reply_joins_what_was_said(stage):
    await stage.declare()
    stage.will(calls("say", message="On it."), Step(text="Nearly.", calls=[("say", {"message": "On it."})]))
    stage.will(Step(calls=[("say", {"message": "Done."}), ("end_turn", {})]))
    assert (await stage.send())["reply"] == "On it.\n\nNearly.\n\nDone."
    assert len(stage.model.requests) == 3


async def test_reasoning_is_sent_back_after_a_restart(stage):
    await stage.declare(grants=["current_time"])
    stage.will(
        Step(reasoning="I need the clock", calls=[("current_time", {})]), Step(text="a", hold=asyncio.Event())
    )
    message = await stage.send(wait=0)
    await eventually(lambda: len(stage.model.requests) == 2)
    await stage.fleet.kill("entity/ada")
    assert (await stage.outcome(message))["status"] == "done"
    assert stage.model.requests[-1]["messages"][-2]["reasoning_content"] == "I need the clock"


@pytest.mark.parametrize(
    "failure", [Step(status=401, error="bad key"), Step(status=429, headers={"Retry-After": "86400"})]
)
async def test_a_failed_turn_says_why_and_the_next_one_works(stage, failure):
    await stage.declare()
    stage.will(failure)
    answer = await stage.send("one")
    assert answer["status"] == "failed" and answer["error"]
    assert (await stage.send("two"))["reply"] == "heard: two"


async def test_what_a_server_refuses_is_left_out_of_later_requests(stage):
    await stage.declare()
    refusal = Step(status=400, error="Your messages were flagged by our content policy")
    stage.script = lambda body: refusal if "foul" in json.dumps(body) else "fine"
    await stage.send("before")
    assert (await stage.send("foul"))["status"] == "failed"
    assert (await stage.send("after"))["reply"] == "fine"
    assert "before" in texts(stage.model.requests[-1], "user")[0]
