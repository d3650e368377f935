import asyncio
import json

import pytest

from cluster.scripted import Step
from entities.tools.tool import Arguments, tool
from entities.turn import compaction
from populace.testing import calls

OVERFLOW = Step(status=400, error="the request exceeds the available context size, try increasing it")
FILLER = "word " * 200


def is_summary(body):
    return compaction.INSTRUCTIONS in json.dumps(body["messages"][0])


def size(body):
    return len(json.dumps(body["messages"]))


@pytest.mark.on_both_stores
async def test_a_long_conversation_stays_under_the_limit_and_its_log_stays_whole(stage):
    await stage.declare(cognition={"max_context_tokens": 3000})
    stage.script = lambda body: "they like tea" if is_summary(body) else "noted"
    for number in range(25):
        assert (await stage.send(f"{number} {FILLER}"))["reply"] == "noted"
    awake = stage.model.requests[-1]["messages"]
    assert max(map(size, stage.model.requests)) < 3000 * 4
    assert "they like tea" in json.dumps(awake)
    assert len(await stage.events("message")) == 25

    await stage.declare(cognition={"max_context_tokens": 30_000})
    await stage.api("POST", "/api/entities/ada/sleep")
    await stage.send("again")
    assert stage.model.requests[-1]["messages"][1 : len(awake)] == awake[1:]


async def test_an_overflow_compacts_and_tries_again(stage):
    await stage.declare()
    stage.script = lambda body: OVERFLOW if size(body) > 7000 else "short" if is_summary(body) else "noted"
    assert [(await stage.send(FILLER))["reply"] for _ in range(15)] == ["noted"] * 15
    assert await stage.events("compacted")


async def test_a_server_that_always_overflows_gets_a_bounded_number_of_tries(stage):
    await stage.declare()
    for _ in range(5):
        await stage.send(FILLER)
    fine, stage.script = stage.script, lambda body: OVERFLOW
    answer = await stage.send()
    assert answer["status"] == "failed" and "context" in answer["error"]
    assert len(stage.model.requests) < 50
    stage.script = fine
    assert (await stage.send("next"))["status"] == "done"


async def test_a_message_too_large_for_the_model_fails_alone(stage):
    await stage.declare()
    stage.script = lambda body: OVERFLOW if size(body) > 7000 else "noted"
    assert [(await stage.send(text))["status"] for text in ("hi", FILLER * 20, "hi")] == [
        "done",
        "failed",
        "done",
    ]


async def test_compacting_where_a_call_was_cancelled_keeps_calls_with_their_results(stage, give_tools):
    running = asyncio.Event()

    @tool(Arguments)
    async def hang(ctx, arguments):
        running.set()
        await asyncio.Event().wait()

    await stage.declare(grants=give_tools(hang))
    stage.will(Step(calls=[("search_tools", {}), ("hang", {})]))
    message = await stage.send(FILLER, wait=0)
    await running.wait()
    await stage.api("POST", f"/api/entities/ada/messages/{message['id']}/cancel")
    stage.will(OVERFLOW)
    # The scripted server, like OpenAI, refuses a call without its result.
    assert (await stage.send("go on"))["status"] == "done"
    assert await stage.events("compacted")


async def test_one_long_turn_is_compacted_as_it_goes_and_keeps_its_request(stage):
    await stage.declare(cognition={"max_context_tokens": 2000})
    steps = iter([*(calls("search_tools", limit=number) for number in range(5, 30)), "finished"])
    stage.script = lambda body: "searched a lot" if is_summary(body) else next(steps)
    assert (await stage.send("find the teapot"))["reply"] == "finished"
    assert len(await stage.events("compacted")) > 1
    assert "find the teapot" in json.dumps(stage.model.requests[-1])
