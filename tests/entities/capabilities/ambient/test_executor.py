import asyncio

import pytest

from cluster.scripted import Step
from entities.api.messages import accept
from entities.base.origin import Origin
from entities.capabilities.budget.settings import Budget
from entities.store import inbox
from populace.testing import calls, eventually
from tests.support.planning import (
    WORKING,
    assigned,
    begin,
    diligent,
    notices,
    receipt,
    task_in_hand,
    three_tasks,
)
from tests.support.ray_fleet import RayFleet


def stalls_at(task, reached):
    """The first request that follows that task's work is never answered."""

    async def script(body):
        if task_in_hand(body) == task and body["messages"][-1]["role"] == "tool" and not reached.is_set():
            reached.set()
            await asyncio.Event().wait()
        return diligent(body)

    return script


async def check_three_tasks(fleet):
    delivered = await receipt(fleet)
    assert delivered["conversation"] == "main"
    assert "Launch, is complete. 3 of 3 tasks done" in delivered["text"]
    clocks = [event for event in await fleet.events("tool_result") if event["tool"] == "current_time"]
    assert len(clocks) == delivered["text"].count("Evidence: current_time") == 3
    assert all(clock["text"] in delivered["text"] for clock in clocks)
    assert await assigned(fleet) == ["T3", "T2", "T4"]
    assert len(await notices(fleet, "Receipt")) == 1


async def ended(stage):
    sql = "SELECT 1 FROM ambient_runs WHERE running = 0"
    await eventually(lambda: stage.site.store.read(lambda tx: tx.value(sql)))
    return await stage.use_json("get_ambient_status")


def with_loop(**settings):
    return WORKING | {"core_loop": {"executor_enabled": True, **settings}}


@pytest.mark.on_both_stores
async def test_three_tasks_run_to_their_receipt_across_a_crash(stage):
    await stage.declare(**with_loop(pulse_every_n_tasks=2))
    stage.script = stalls_at("T2", reached := asyncio.Event())
    await begin(stage, *three_tasks())
    await eventually(reached.is_set)
    await stage.fleet.kill("entity/ada")
    await check_three_tasks(stage)
    assert [pulse["text"][-18:] for pulse in await notices(stage, "Progress")] == ["2 of 3 tasks done."]
    assert (await ended(stage))["last_execution"] == {
        "project_id": "T1",
        "reason": "complete",
        "iterations": 3,
        "done": ["T2", "T3", "T4"],
        "dropped": [],
        "remaining": [],
    }
    prompts = {body["messages"][0]["content"] for body in stage.model.requests if task_in_hand(body)}
    assert len(prompts) == 1


@pytest.mark.ray
async def test_three_tasks_run_to_their_receipt_across_a_restart_of_the_fleet(tmp_path):
    async with RayFleet(tmp_path) as fleet:
        await fleet.declare(**WORKING)
        fleet.script = stalls_at("T2", reached := asyncio.Event())
        await begin(fleet, *three_tasks())
        await eventually(reached.is_set, 120)
        fleet.kill_everything()
        await fleet.start()
        await check_three_tasks(fleet)


async def test_a_task_that_is_only_claimed_is_dropped_and_blocks_what_needs_it(stage):
    def boastful(body):
        if task_in_hand(body) != "T2":
            return diligent(body)
        if body["messages"][-1]["role"] == "user":
            return Step(calls=[("manage_tasks", {"action": "complete", "task_id": "T2", "evidence": "done"})])
        return "It is done. [AMBIENT_DONE]"

    await stage.declare(**WORKING)
    stage.script = boastful
    await begin(stage, *three_tasks())
    outcome = (await ended(stage))["last_execution"]
    assert await assigned(stage) == ["T3", "T2", "T2", "T2"]
    assert [outcome[key] for key in ("reason", "done", "dropped", "remaining")] == [
        "blocked",
        ["T3"],
        ["T2"],
        ["T4"],
    ]
    (only,) = await notices(stage, "Receipt")
    assert "Dropped:\n- T2 Build (attempts: 3)\n\nRemaining:\n- T4 Ship" in only["text"]


async def test_the_cap_on_turns_ends_the_run(stage):
    await stage.declare(**with_loop(executor_max_iterations=2))
    stage.script = diligent
    await begin(stage, *three_tasks())
    assert "limit of turns" in (await receipt(stage))["text"]
    assert (await ended(stage))["last_execution"]["remaining"] == ["T4"]
    assert await assigned(stage) == ["T3", "T2"]


@pytest.mark.parametrize(("last_call", "done"), [("current_time", 0), ("manage_tasks", 1), (None, 1)])
async def test_a_budget_spent_at_any_step_gives_a_receipt_and_the_work_goes_on_later(stage, last_call, done):
    async def costly(body):
        step = diligent(body)
        if task_in_hand(body) == "T3" and last_call == (None if isinstance(step, str) else step.calls[0][0]):
            await stage.declare(**WORKING, budget={"daily_tokens": 1})
            await eventually(
                lambda: stage.fleet.live["entity/ada"].declaration.section(Budget).daily_tokens == 1
            )
        return step

    await stage.declare(**WORKING, budget={"daily_tokens": 10_000_000})
    stage.script = costly
    await begin(stage, *three_tasks())
    assert f"until there is budget again. {done} of 3" in (await receipt(stage))["text"]
    assert await assigned(stage) == ["T3"]
    await stage.declare(**WORKING, budget={"daily_tokens": 10_000_000})
    stage.skip(900)
    await ended(stage)
    _, second = await notices(stage, "Receipt")
    assert "is complete" in second["text"]


async def test_a_model_that_is_down_stops_the_run_and_costs_no_attempt(stage):
    await stage.declare(**WORKING)
    stage.script = lambda body: Step(status=401, error="bad key")
    await begin(stage, *three_tasks())

    def given_up():
        stage.skip(10)
        return notices(stage, "Ambient work has stopped: 3 turns in a row failed")

    await eventually(given_up)
    tasks = (await stage.use_json("manage_tasks", action="list"))["tasks"]
    assert not any(task["status"] == "dropped" or task.get("attempts") for task in tasks)


async def test_a_guests_task_in_a_room_is_worked_with_a_guests_rights(stage):
    await stage.declare(
        **WORKING | {"grants": [*WORKING["grants"], "sandbox"]}, tools={"execution": {"allow_local": True}}
    )
    stage.script = lambda body: calls("run_command", command="true")
    for id, origin, steps in [
        ("plan", Origin("guest", "guest", room="room"), three_tasks()),
        ("start", Origin("boss", "operator", room="room"), [calls("start_ambient_mode", autonomous=True)]),
    ]:
        stage.will(*steps, "ok")
        await accept(stage.site, "ada", id, inbox.MESSAGE, {"text": id}, origin)
        await eventually(lambda: not stage.steps)
    assert (await stage.question())["tool"] == "run_command"


async def test_auto_start_takes_up_a_project_that_is_planned_later(stage):
    ambient = {"enabled": True, "auto_start": True, "cooldown_seconds": 0, "idle_threshold_seconds": 0}
    stage.script = diligent
    await stage.declare(**WORKING | {"ambient": ambient})
    assert (await ended(stage))["ended"] == "done"
    stage.will(*three_tasks(), "planned")
    await stage.send(person="alice")
    await check_three_tasks(stage)
    assert (await receipt(stage))["owner"].endswith("alice")
