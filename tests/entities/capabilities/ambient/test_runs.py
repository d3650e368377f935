import asyncio

import pytest

from cluster.scripted import Step
from entities.capabilities.ambient import runs
from entities.catalog.apply import apply
from entities.catalog.files import load
from populace.testing import calls, eventually
from tests.support.planning import begin, notices

QUICK = {"enabled": True, "autonomous_cooldown_seconds": 0}


async def iterations(stage):
    return await stage.events("turn_ended", conversation="ambient:local")


async def open_items(stage):
    sql = "SELECT kind, due_at FROM inbox WHERE due_at IS NOT NULL"
    return await stage.site.store.read(lambda tx: tx.all(sql))


async def at_rest(stage):
    async def empty():
        return not await open_items(stage)

    await eventually(empty)


def held(stage):
    """The next model call starts, and does not end."""
    stage.will(Step(text="working", hold=asyncio.Event()))
    return eventually(lambda: not stage.steps)


async def test_it_is_dormant_by_default(stage):
    await stage.declare(grants=["ambient"], ambient={"auto_start": True})
    assert (await stage.use("start_ambient_mode"))["is_error"]
    assert "ambient" not in str(stage.model.requests[0]["tools"])
    assert not await open_items(stage)


async def test_it_waits_for_quiet_and_sleeps_meanwhile(stage):
    ambient = {"enabled": True, "cooldown_seconds": 1000, "idle_threshold_seconds": 5000}
    await stage.declare(grants=["ambient"], ambient=ambient, runtime={"sleep_after_seconds": 0})
    await begin(stage, autonomous=False)
    stage.skip(3000)
    await stage.send("still here")
    stage.skip(3000)  # 6,000 s since it started, and 3,000 since anyone spoke

    async def put_off():
        return any(item["due_at"] > stage.site.clock() + 1000 for item in await open_items(stage))

    await eventually(put_off)
    await eventually(lambda: "entity/ada" not in stage.fleet.live)
    assert not await iterations(stage)
    stage.will("Tidied up. [AMBIENT_DONE]")
    stage.skip(2001)
    await at_rest(stage)
    (told,) = await notices(stage)
    assert (told["conversation"], told["text"][-10:]) == ("main", "Tidied up.")
    status = await stage.use_json("get_ambient_status")
    assert (status["running"], status["iterations"], status["results"]) == (False, 1, ["Tidied up."])
    assert (await stage.use_json("get_ambient_status"))["pending_results"] == 0


@pytest.mark.parametrize(
    ("replies", "count", "reason"),
    [(["[AMBIENT_DONE]", "more", "[AMBIENT_DONE]", "[AMBIENT_DONE]"], 4, "done"), ([], 5, "cap")],
)
async def test_with_a_task_open_it_takes_two_signals_in_a_row_or_the_cap(stage, replies, count, reason):
    await stage.declare(grants=["projects", "ambient"], ambient=QUICK | {"autonomous_max_iterations": 5})
    left = iter(replies)
    stage.script = lambda body: next(left, "more")
    await begin(stage, calls("manage_tasks", action="create", title="Sort the post"))
    await at_rest(stage)
    assert len(await iterations(stage)) == count
    assert "T1 Sort the post" in stage.model.requests[-1]["messages"][-1]["content"]
    assert (await stage.use_json("get_ambient_status"))["ended"] == reason


async def test_a_person_is_answered_while_it_works_and_can_stop_it(stage):
    await stage.declare(
        grants=["ambient"], ambient=QUICK | {"autonomous_cooldown_seconds": 100}, runtime={"max_turns": 1}
    )
    await begin(stage)
    started = held(stage)
    stage.skip(100)
    await started
    assert (await stage.send("hello"))["reply"] == "heard: hello"
    assert (await stage.use_json("stop_ambient_mode"))["stopped"] == 1
    await at_rest(stage)
    assert [end["status"] for end in await iterations(stage)] == ["cancelled"]


async def test_it_cannot_restart_itself_past_its_cap(stage):
    await stage.declare(grants=["ambient"], ambient=QUICK | {"autonomous_max_iterations": 1})
    stage.script = lambda body: (
        calls("start_ambient_mode") if body["messages"][-1]["role"] == "user" else "oh well"
    )
    await begin(stage)
    await at_rest(stage)
    assert len(await iterations(stage)) == len(await stage.events("refusal")) == 1


async def test_a_guests_run_has_a_guests_rights_and_is_not_anothers_to_stop(stage, monkeypatch):
    monkeypatch.setattr("entities.capabilities.ambient.runs.MAX_RUNS", 1)
    await stage.declare(
        grants=["ambient", "sandbox"], ambient=QUICK, tools={"execution": {"allow_local": True}}
    )
    stage.script = lambda body: calls("run_command", command="true")
    await begin(stage, person="alice")
    assert (await stage.question())["tool"] == "run_command"
    assert "The machine you run on" not in stage.model.requests[-1]["messages"][0]["content"]

    stage.will(calls("stop_ambient_mode"), calls("start_ambient_mode"), "ok")
    await stage.send(person="bob")
    stopped, started = (await stage.events("tool_result"))[-2:]
    assert '"stopped": 0' in stopped["text"] and "the limit" in started["text"]
    await stage.use("stop_ambient_mode")
    await at_rest(stage)
    assert not (await stage.api("GET", "/api/approvals"))["approvals"]


@pytest.mark.on_both_stores
@pytest.mark.parametrize("how", ["disable", "revoke", "delete"])
async def test_auto_start_needs_no_message_and_stops_when_it_is_switched_off(stage, how):
    ambient = {"enabled": True, "auto_start": True, "cooldown_seconds": 0, "idle_threshold_seconds": 0}
    started = held(stage)
    await stage.declare(grants=["ambient"], ambient=ambient)
    await started
    if how == "disable":
        await stage.declare(grants=["ambient"], ambient=ambient | {"enabled": False})
    elif how == "revoke":
        await stage.api("PUT", "/api/entities/ada/tools", {"grants": []})
    else:
        await stage.api("DELETE", "/api/entities/ada")
    await at_rest(stage)
    assert not await stage.site.store.read(lambda tx: runs.Runs(tx, "ada", 0).running())
    assert len(stage.model.requests) == 1


async def test_auto_start_follows_the_defaults_and_a_stop_outlasts_other_changes(stage, tmp_path):
    async def applied(defaults, name="Ada"):
        (folder := tmp_path / "files").mkdir(exist_ok=True)
        (folder / "default.yaml").write_text(f"inference: {stage.inference}\nambient: {defaults}")
        (folder / "ada.yaml").write_text(f"name: {name}\ngrants: [ambient]")
        await apply(stage.site.store, load([folder], folder))
        return [item["kind"] for item in await open_items(stage)]

    on = {"enabled": True, "auto_start": True, "cooldown_seconds": 1000}
    assert await applied(on) == ["timer"]
    await stage.use("stop_ambient_mode")
    assert await applied(on, "Ada L.") == []
    assert await applied(on | {"auto_start": False}) == []
    assert await applied(on) == ["timer"]
    assert await applied(on | {"enabled": False}) == []
