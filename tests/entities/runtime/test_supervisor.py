import asyncio

import pytest

from cluster.scripted import Step, words
from entities.catalog.files import load
from populace.testing import eventually


async def crowd(stage, tmp_path, ids, max_awake):
    (tmp_path / "default.yaml").write_text(f"runtime: {{max_awake: {max_awake}}}")
    await stage.api("POST", "/api/apply", load([tmp_path / "default.yaml"], tmp_path).model_dump())
    for id in ids:
        await stage.declare(id)


def awake(stage):
    return {name.partition("/")[2] for name in stage.fleet.live if name.startswith("entity/")}


@pytest.mark.on_both_stores
async def test_everyone_is_answered_with_no_more_awake_than_allowed(stage, tmp_path):
    ids = [f"e{number}" for number in range(12)]
    await crowd(stage, tmp_path, ids, 3)
    counts = []
    stage.script = lambda body: counts.append(len(awake(stage))) or "hello"
    answers = await asyncio.gather(*(stage.send(to=id) for id in ids))
    assert {answer["reply"] for answer in answers} == {"hello"}
    assert max(counts) <= 3


async def test_the_longest_idle_gives_up_its_place(stage, tmp_path):
    await crowd(stage, tmp_path, "abc", 2)
    for id in "abac":
        await stage.send(to=id)
    assert awake(stage) == {"a", "c"}


async def test_a_busy_entity_does_not_starve_the_others(stage, tmp_path):
    await crowd(stage, tmp_path, "ab", 1)
    await stage.declare("a", cognition={"max_steps": 100_000})
    waiting = None

    def script(body):
        if words(body["messages"][-1]) == "me too" or waiting is False:
            return "done"
        return Step(calls=[("describe_tool", {"tool_name": str(len(body["messages"]))})], text=".", pace=0.02)

    stage.script = script
    endless = await stage.send("work", to="a", wait=0)
    await eventually(lambda: stage.model.requests)
    message = await stage.send("me too", to="b", wait=0)
    stage.skip(11)
    assert (await stage.outcome(message, to="b"))["reply"] == "done"
    waiting = False
    assert (await stage.outcome(endless, to="a"))["status"] == "done"


async def test_a_new_supervisor_adopts_the_living_and_wakes_the_rest(stage):
    await stage.declare("a")
    await stage.declare("b")
    await stage.send(to="a")
    survivor = stage.fleet.live["entity/a"]
    await stage.fleet.kill("supervisor")
    assert (await stage.send(to="a"))["status"] == "done"
    message = await stage.send(to="b", wait=0)
    stage.fleet.start("supervisor")
    assert (await stage.outcome(message, to="b"))["status"] == "done"
    assert stage.fleet.live["entity/a"] is survivor


async def test_an_entity_that_dies_while_idle_is_asleep(stage):
    await stage.declare()
    await stage.send()
    await stage.fleet.kill("entity/ada")

    async def asleep():
        return (await stage.api("GET", "/api/entities/ada"))["state"] == "asleep"

    await eventually(asleep)
    assert awake(stage) == set()
