import asyncio
import json

import pytest

from cluster.scripted import Step
from entities.base.origin import OPERATOR, Origin
from entities.store import inbox
from entities.tools.tool import Arguments, tool
from populace.testing import calls, eventually


async def state(stage, id="ada"):
    return (await stage.api("GET", f"/api/entities/{id}"))["state"]


@pytest.mark.on_both_stores
async def test_an_idle_entity_sleeps_and_wakes_with_its_memory(stage):
    await stage.declare(runtime={"sleep_after_seconds": 60})
    assert await state(stage) == "asleep"
    await stage.send("my name is Kim")
    assert await state(stage) == "awake"
    stage.skip(61)
    await eventually(lambda: "entity/ada" not in stage.fleet.live)
    assert await state(stage) == "asleep"
    await stage.events()
    assert "entity/ada" not in stage.fleet.live
    await stage.send("who am I?")
    assert "Kim" in json.dumps(stage.model.requests[-1])
    assert (await stage.api("GET", "/api/entities/ada"))["epoch"] == 2


@pytest.mark.on_both_stores
async def test_no_message_falls_between_waking_and_sleeping(stage):
    await stage.declare(runtime={"sleep_after_seconds": 0})

    async def talk(conversation):
        return [(await stage.send(str(number), conversation=conversation))["reply"] for number in range(10)]

    assert await asyncio.gather(*map(talk, "abc")) == [[f"heard: {number}" for number in range(10)]] * 3


async def test_the_sweep_makes_up_for_lost_nudges(stage, monkeypatch):
    await stage.declare()
    monkeypatch.setattr(stage.fleet, "nudge", lambda *_, **__: None)
    assert [(await stage.send(text))["status"] for text in ("asleep", "awake")] == ["done", "done"]


@pytest.mark.on_both_stores
@pytest.mark.parametrize("repeatable", [True, False])
async def test_after_a_crash_only_a_repeatable_call_runs_again(stage, give_tools, repeatable):
    runs = []

    @tool(Arguments, repeatable=repeatable)
    async def act(ctx, arguments):
        runs.append(ctx.call_key)
        if len(runs) == 1:
            await asyncio.Event().wait()
        return "acted"

    await stage.declare(grants=give_tools(act))
    stage.will(calls("act"))
    message = await stage.send(wait=0)
    await eventually(lambda: runs)
    await stage.fleet.kill("entity/ada")
    reply = (await stage.outcome(message))["reply"]
    assert (runs, "acted" in reply, "outcome is unknown" in reply) == (
        runs[:1] * (1 + repeatable),
        repeatable,
        not repeatable,
    )


async def test_a_message_that_keeps_crashing_is_set_aside_and_its_neighbour_is_answered(stage):
    await stage.declare()

    async def script(body):
        if "poison" in json.dumps(body):
            await eventually(lambda: len(stage.model.requests) > 1)
            await stage.fleet.kill("entity/ada")
        elif len(stage.model.requests) < 5:
            return Step(text="slow", hold=asyncio.Event())
        return "fine"

    stage.script = script
    neighbour = await stage.send("hello", conversation="other", wait=0)
    poison = await stage.send("poison", wait=0)
    while not (answer := await stage.outcome(poison, wait=0.5)).get("error"):
        stage.skip(5)
    assert answer["status"] == "failed" and "set aside" in answer["error"]
    assert (await stage.outcome(neighbour))["status"] == "done"
    assert (await stage.send("next"))["reply"] == "fine"


async def test_stopping_in_good_order_counts_no_crash(stage):
    await stage.declare()
    stage.will(*[Step(text="slow", hold=asyncio.Event())] * 4)
    message = await stage.send(wait=0)
    for count in range(1, 5):
        await eventually(lambda count=count: len(stage.model.requests) == count)
        await stage.fleet.live["entity/ada"].stop()
    assert (await stage.outcome(message))["status"] == "done"


@pytest.mark.on_both_stores
async def test_deleting_cancels_the_turn_and_keeps_the_history_unless_purged(stage):
    await stage.declare()
    await stage.send("remember the teapot")
    stage.will(Step(text="slow", hold=asyncio.Event()))
    message = await stage.send(wait=0)
    await eventually(lambda: len(stage.model.requests) == 2)
    await stage.api("DELETE", "/api/entities/ada")
    assert "entity/ada" not in stage.fleet.live
    assert (await stage.http.post("/api/entities/ada/messages", json={"text": "hi"})).status_code == 404

    await stage.declare(restore=True)
    assert (await stage.outcome(message))["status"] == "cancelled"
    await stage.send()
    assert "teapot" in json.dumps(stage.model.requests[-1])

    epoch = (await stage.api("GET", "/api/entities/ada"))["epoch"]
    (folder := stage.site.home.folder("ada")).mkdir(parents=True, exist_ok=True)
    await stage.api("DELETE", "/api/entities/ada", purge=True)
    assert not folder.exists()
    await stage.declare()
    await stage.send()
    assert "teapot" not in json.dumps(stage.model.requests[-1])
    assert (await stage.api("GET", "/api/entities/ada"))["epoch"] > epoch


async def test_a_notice_is_delivered_in_mid_turn_and_the_model_sees_it(stage):
    await stage.declare()
    stage.will(Step(text="slow", hold=(hold := asyncio.Event())))
    await stage.send(wait=0)
    await eventually(lambda: stage.model.requests)
    notice = ("entity/ada", "n1", inbox.NOTICE, {"text": "The kettle boils."}, Origin(OPERATOR, "operator"))
    await stage.site.store.write(inbox.enqueue, *notice, now=stage.site.clock())
    await eventually(lambda: stage.events("notice"))
    hold.set()
    await stage.send("and?")
    assert "kettle" in json.dumps(stage.model.requests[-1])
