import asyncio

import pytest

from cluster.scripted import Step
from populace.testing import calls, eventually

pytestmark = pytest.mark.on_both_stores


async def why(stage, id="ada"):
    answer = await stage.api("GET", f"/api/entities/{id}/why")
    return {reason["code"]: reason["text"] for reason in answer["reasons"]}


async def because(stage, code, id="ada"):
    async def given():
        return (await why(stage, id)).get(code)

    return await eventually(given)


async def test_nothing_holds_up_a_sleeper_and_asking_does_not_wake_it(stage):
    await stage.declare()
    assert await why(stage) == {} and "entity/ada" not in stage.fleet.live
    assert (await stage.http.get("/api/entities/nobody/why")).status_code == 404
    player = await stage.headers_of("player")
    assert (await stage.http.get("/api/entities/ada/why", headers=player)).status_code == 403


async def test_a_paused_entity_is_not_said_to_wait_for_a_place(stage):
    await stage.declare()
    await stage.site.store.write(lambda tx: tx.run("UPDATE entities SET paused = 1"))
    await stage.send(wait=0)
    assert await why(stage) == {"paused": "It is paused. `populace resume ada` lets it go on."}


async def test_it_names_the_approval_of_this_entity_only(stage):
    await stage.declare(
        grants=["current_time"], approval={"enabled": True, "requires_approval": ["current_time"]}
    )
    await stage.declare("bob")
    stage.will(calls("current_time"))
    message = await stage.send(wait=0)
    question = await stage.question()
    assert f"approve {question['id']}" in await because(stage, "approval")
    assert await why(stage, "bob") == {}
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    await stage.outcome(message)
    assert await why(stage) == {}


async def test_one_works_while_another_waits_for_its_place(stage):
    defaults = {"kind": "defaults", "path": "default.yaml", "text": "runtime: {max_awake: 1}"}
    await stage.api("POST", "/api/apply", {"base_dir": "/", "files": [defaults]})
    await stage.declare(), await stage.declare("bob")
    stage.will(Step(text="slow", hold=(hold := asyncio.Event())))
    await stage.send(wait=0, id="first")
    assert "'first'" in (working := await because(stage, "working")) and "its model" in working
    waiting = await stage.send(to="bob", wait=0)
    assert "1 are awake, and 0 have waited longer" in await because(stage, "place", "bob")
    await stage.declare("zed", runtime={"node_labels": {"zone": "us"}})
    await stage.send(to="zed", wait=0)
    assert "its labels, zone=us," in await because(stage, "place", "zed")
    hold.set()
    await stage.outcome(waiting, "bob")
    assert await why(stage, "bob") == {}


async def test_a_failing_model_is_quoted_until_it_answers(stage):
    await stage.declare()
    stage.will(*[Step(status=404, error="no such model")] * 2)
    await stage.send(), await stage.send()
    failing = (await why(stage))["model_failing"]
    assert "last 2 turns" in failing and "no such model" in failing
    await stage.send()
    assert await why(stage) == {}


async def test_an_entity_over_its_budget_is_not_said_to_have_a_failing_model(stage):
    await stage.declare(budget={"daily_tokens": 1})
    await stage.send(wait=0)
    await stage.send(wait=0)
    await eventually(
        lambda: stage.site.store.read(lambda tx: tx.one("SELECT 1 FROM inbox WHERE status = 'failed'"))
    )
    assert "budget.daily_tokens" in await because(stage, "budget")
    assert "model_failing" not in await why(stage)


async def test_a_message_that_was_set_aside_is_named(stage):
    await stage.declare()
    stage.script = lambda body: Step(text="never", hold=asyncio.Event())
    message = await stage.send(wait=0, id="poison")
    for attempt in range(1, 4):
        await eventually(lambda attempt=attempt: len(stage.model.requests) == attempt)
        await stage.fleet.kill("entity/ada")
    assert (await stage.outcome(message))["status"] == "failed"
    assert list(reasons := await why(stage)) == ["set_aside"] and "'poison'" in reasons["set_aside"]
