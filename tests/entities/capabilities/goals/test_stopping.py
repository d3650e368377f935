"""Each way in which a goal stops short, and that only a resume continues it."""

import asyncio

import pytest

from cluster.scripted import Step
from entities.capabilities.budget.ledger import next_day
from populace.testing import calls, eventually
from tests.support.goals import (
    PROVE,
    checkpoint,
    claim,
    outcomes,
    phase_of,
    results,
    run,
    until_exists,
    write,
)

HOLD = run(f"touch ../began; {until_exists('../go')}; touch ../ended")


async def in_the_command(coding):
    await eventually((coding.workspace / "../began").exists)


def let_go(coding):
    (coding.workspace / "../go").touch()


async def only_a_resume_continues(stage, coding, id, status):
    stopped = await coding.stopped(id)
    assert stopped["status"] == status and not stopped["completion_evidence"]
    await eventually(lambda: "coder/ada" not in stage.fleet.live)
    asked = len(coding.requests())
    stage.skip(86_400)
    await stage.fleet.live["supervisor"].ensure("coder/ada")
    await eventually(lambda: "coder/ada" not in stage.fleet.live)
    assert ((await coding.get(id))["status"], len(coding.requests())) == (status, asked)
    assert f"Goal {id} is {status}" in (await coding.notices(1))[-1]

    coding.phases = {"work": PROVE, "verify": PROVE}
    assert (await coding.order(id, "resume", instructions="Try it this way."))["status"] == "queued"
    assert (await coding.stopped(id))["status"] == "complete"
    assert "Try it this way." in str(coding.requests()[asked]["messages"])
    return stopped


async def test_running_out_of_phases_pauses(stage, coding):
    coding.phases["work"] = [lambda request: run(f"echo {phase_of(request)[1]}")]
    goal = await only_a_resume_continues(stage, coding, await coding.start(max_phases=2), "paused")
    assert goal["phase"] == 2 and "max_phases" in goal["reason"]


async def test_running_out_of_time_interrupts_the_phase_and_pauses(stage, coding):
    coding.phases["work"] = [HOLD]
    goal = await only_a_resume_continues(stage, coding, await coding.start(max_runtime_seconds=1), "paused")
    assert goal["remaining_seconds"] == 0 and "runtime allowance" in goal["reason"]
    assert not (coding.workspace / "../ended").exists()


async def test_timestamps_do_not_hide_a_stall(stage, coding):
    coding.phases["work"] = [run("date; date +%s%N; date -u +%FT%T.%N"), checkpoint("continue", "Look again")]
    goal = await only_a_resume_continues(stage, coding, await coding.start(), "paused")
    assert goal["phase"] == 4 and "stalled" in goal["reason"]


async def test_rewording_does_not_hide_a_blocker(stage, coding):
    blockers = [
        "Someone must review the licence.",
        "I need the staging API key.",
        "Waiting for the user to provide an API key for staging",
        "Cannot continue without staging's API keys!",
    ]
    for number, blocker in enumerate(blockers, 1):
        coding.phases[number] = [run(f"echo {number}"), checkpoint("blocked", blocker)]
    goal = await only_a_resume_continues(stage, coding, await coding.start(), "blocked")
    assert goal["phase"] == 4


async def test_repeated_errors_fail(stage, coding):
    coding.phases["work"] = [Step(status=401, error="Wrong key")]
    id = await coding.start()
    for errors in (1, 2):
        await coding.when(id, lambda goal, errors=errors: goal["errors"] >= errors)
        stage.skip(5)
    goal = await only_a_resume_continues(stage, coding, id, "failed")
    assert outcomes(goal) == ["error"] * 3 and "Wrong key" in goal["reason"]


async def test_failing_tools_and_the_step_limit_are_no_errors(coding):
    coding.phases[1] = [calls("read_file", path=f"missing{number}") for number in range(9)]
    coding.phases[2] = [calls("read_file", path="missing")] * 9
    goal = await coding.finish(steps_per_phase=5)
    assert outcomes(goal) == ["continue", "continue", "claimed", "complete"]
    assert len(coding.requests(1)) == 5 and "almost out of steps" in str(coding.requests(1)[-1])


@pytest.mark.on_both_stores
async def test_a_cancel_stops_the_running_tool_and_starts_no_other(stage, coding):
    coding.phases["work"] = [Step(calls=[*HOLD.calls, *write("next").calls])]
    id = await coding.start()
    await in_the_command(coding)
    assert (await stage.use_json("code_task_cancel", task_id=id))["status"] == "cancelling"
    await coding.filed(stage.site.home.folder("ada"), id, "cancelled")
    goal = await only_a_resume_continues(stage, coding, id, "cancelled")
    assert not goal["receipts"][0]["success"] and not (coding.workspace / "../ended").exists()
    assert not (coding.workspace / "next").exists()
    assert (await coding.order(id, "cancel"))["status"] == "complete"


async def test_a_cancel_hangs_up_on_the_model(stage, coding):
    coding.phases["work"] = [Step(text="Thinking", hold=asyncio.Event())]
    id = await coding.start()
    await eventually(coding.requests)
    await coding.order(id, "cancel")
    assert (await coding.stopped(id))["status"] == "cancelled"
    await eventually(lambda: stage.model.hangups)


@pytest.mark.on_both_stores
@pytest.mark.parametrize("scope", ["/api", "/api/entities/ada"])
async def test_an_inference_pause_pauses_goals_and_holds_messages(stage, coding, scope):
    coding.phases["work"] = [HOLD]
    id, waiting = await coding.start(), await coding.start("Another thing.")
    await in_the_command(coding)
    assert set((await stage.api("POST", f"{scope}/pause"))["goals"]) == {id, waiting}
    assert [(await coding.get(goal))["status"] for goal in (id, waiting)] == ["pausing", "paused"]
    message = await stage.send("hello", wait=0)
    let_go(coding)
    await coding.stopped(id)
    assert len(stage.model.requests) == 1
    assert await stage.api("POST", f"{scope}/resume") == {"paused": False, "goals": [id, waiting]}
    assert (await stage.outcome(message))["reply"] == "heard: hello"
    await only_a_resume_continues(stage, coding, id, "paused")
    assert (await coding.get(waiting))["phase"] == 0


@pytest.mark.parametrize(("verb", "status"), [("cancel", "cancelled"), ("pause", "paused")])
async def test_a_crash_while_stopping_still_stops(stage, coding, verb, status):
    coding.phases["work"] = [HOLD]
    id = await coding.start()
    await in_the_command(coding)
    await stage.api("POST", "/api/pause" if verb == "pause" else f"/code-tasks/{id}/cancel")
    await coding.filed(stage.site.home.folder("ada"), id, {"cancel": "cancelling", "pause": "pausing"}[verb])
    await stage.fleet.kill("coder/ada")
    goal = await coding.stopped(id)
    assert goal["status"] == status and "touch ../began" in goal["recovery_note"]


async def test_goals_queue_in_order_while_chat_goes_on(stage, coding):
    coding.phases[1] = [HOLD, claim]
    ids = [await coding.start(f"Thing {number}") for number in range(4)]
    await in_the_command(coding)
    assert (await stage.send("hello"))["reply"] == "heard: hello"
    assert (await coding.order(ids[2], "cancel"))["status"] == "cancelled"
    listed = (await stage.use_json("code_task_status"))["tasks"]
    assert [goal["status"] for goal in listed] == ["running", "queued", "cancelled", "queued"]
    again = await stage.use_json("code_task_session", objective=" Thing 1 ")
    assert (again["task_id"], again["existing"]) == (ids[1], True)
    let_go(coding)
    await coding.stopped(ids[3])
    taken = [phase_of(request)[0] for request in coding.requests()]
    assert taken == sorted(taken, key=ids.index) and set(taken) == {ids[0], ids[1], ids[3]}


async def test_steering_reaches_the_next_step_and_reopens_a_verification(stage, coding):
    coding.phases |= {1: [HOLD, claim], 2: [run(until_exists("../on")), claim]}
    id = await coding.start()
    await in_the_command(coding)
    await stage.use("code_task_steer", task_id=id, instructions="Use tabs.")
    let_go(coding)
    await coding.when(id, lambda goal: goal["status"] == "verifying" and goal["executing_tool"])
    assert ["Use tabs." in str(request) for request in coding.requests(1)] == [False, True]
    await coding.order(id, "steer", instructions="Also add a changelog.")
    (coding.workspace / "../on").touch()
    assert outcomes(await coding.stopped(id)) == ["claimed", "new guidance", "claimed", "complete"]
    assert (await stage.http.post(f"/code-tasks/{id}/steer", json={"instructions": "x"})).status_code == 409


async def test_a_question_reaches_the_conversation_and_waiting_is_free(stage, coding):
    await coding.declare(approval={"enabled": True, "requires_approval": ["write_file"]})
    coding.phases[1] = [Step(calls=[*write("a").calls, *run("cat a").calls]), claim]
    id = await coding.start(conversation="desk", max_runtime_seconds=600)
    question = await stage.question()
    assert f"approve {question['id']}" in (await coding.notices(1, conversation="desk"))[0]
    await eventually(lambda: "coder/ada" not in stage.fleet.live)
    waiting = await coding.get(id)
    assert (waiting["approval"], waiting["receipts"]) == (question["id"], [])
    stage.skip(7200)
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    goal = await coding.stopped(id)
    assert (
        outcomes(goal) == ["claimed", "complete"]
        and 0 < goal["remaining_seconds"] < waiting["remaining_seconds"]
    )
    assert "Exit code 0." in results(coding.requests(1)[-1])[1]


async def test_a_goal_says_that_it_waits_for_the_daily_budget(stage, coding):
    stage.skip(next_day(stage.site.clock()) - stage.site.clock())
    await coding.declare(budget={"daily_tokens": 10})
    id = await coding.start()
    assert f"Goal {id} waits. The daily budget is spent" in (await coding.notices(1))[0]
    assert "daily budget" in (await coding.get(id))["reason"] and not coding.requests()
    await coding.declare()
    goal = await coding.stopped(id)
    assert (goal["status"], goal["reason"]) == ("complete", None)


async def test_a_cancel_withdraws_the_question(stage, coding):
    await coding.declare(approval={"enabled": True})
    id = await coding.start()
    question = await stage.question()
    await coding.order(id, "cancel")
    assert (await coding.stopped(id))["status"] == "cancelled"
    late = await stage.http.post(f"/api/approvals/{question['id']}", json={"decision": "approve"})
    assert late.status_code == 409


async def test_losing_the_grant_pauses_at_the_next_phase(stage, coding):
    coding.phases[1] = [HOLD, claim]
    id = await coding.start()
    await in_the_command(coding)
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["sandbox"]})
    let_go(coding)
    goal = await coding.stopped(id)
    assert (goal["status"], goal["phase"]) == ("paused", 1) and "grant" in goal["reason"]


async def test_deleting_the_entity_pauses_its_goals(stage, coding):
    coding.phases[1] = [HOLD]
    id, waiting = await coding.start(), await coding.start("Another thing.")
    await in_the_command(coding)
    await stage.api("DELETE", "/api/entities/ada")
    assert [(await coding.stopped(goal))["status"] for goal in (id, waiting)] == ["paused"] * 2
    await coding.declare(restore=True)
    await coding.order(id, "resume")
    assert (await coding.stopped(id))["status"] == "complete"
