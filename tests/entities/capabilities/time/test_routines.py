import asyncio
import json

import pytest

from cluster.scripted import Step
from populace.testing import calls, eventually

PATH = "/api/entities/ada/routines"
DAY = 86_400


async def create(stage, schedule="every 24 hours", declared=None, person=None, **fields):
    await stage.declare(grants=["automations", "reminders"], **(declared or {}))
    stage.will(
        calls("create_automation", name="News", description="Read it", schedule=schedule, **fields), "ok"
    )
    await stage.send(conversation="den", person=person)
    return json.loads((await stage.events("tool_result"))[-1]["text"])["id"]


async def only(stage):
    (routine,) = (await stage.api("GET", PATH))["routines"]
    return routine


async def statuses(stage, count):
    async def enough():
        runs = (await only(stage))["runs"]
        return len(runs) >= count and [run["status"] for run in runs]

    return await eventually(enough)


@pytest.mark.on_both_stores
async def test_a_routine_wakes_its_entity_runs_apart_and_delivers_where_it_was_made(stage):
    id = await create(stage, person="kim", deliver_to="den")
    first = (await only(stage))["next_at"]
    await stage.api("POST", "/api/entities/ada/sleep")
    stage.will("All quiet.")
    stage.skip(DAY)
    (notice,) = await eventually(lambda: stage.events("notice"))
    assert (notice["text"], notice["owner"], notice["conversation"]) == ("All quiet.", "kim", "den")
    assert (await stage.events("turn_ended"))[-1]["conversation"] == f"routine:{id}"
    (asked,) = [message for message in stage.model.requests[-1]["messages"] if message["role"] != "system"]
    assert "Read it" in asked["content"]
    routine = await only(stage)
    assert (routine["next_at"], routine["origin"]["role"]) == (first + DAY, "guest")


@pytest.mark.parametrize(
    ("schedule", "priority", "down", "expected"),
    [
        ("every 24 hours", "normal", 120, ["done"]),
        ("every 24 hours", "normal", 11 * 3600, ["missed"]),
        ("every 24 hours", "high", 11 * 3600, ["done"]),
        ("every 24 hours", "low", 120, ["missed"]),
        ("every 45 minutes", "normal", 11 * 3600, ["missed", "done"]),
    ],
)
async def test_after_downtime_it_catches_up_once_or_is_missed(stage, schedule, priority, down, expected):
    await create(stage, schedule, priority=priority)
    stage.skip((await only(stage))["next_at"] - stage.site.clock() + down)
    assert await statuses(stage, len(expected)) == expected
    await stage.api("POST", "/api/entities/ada/sleep")
    assert len(stage.model.requests) == 2 + expected.count("done")
    assert (await only(stage))["next_at"] > stage.site.clock()


async def test_a_slow_run_is_not_overlapped_and_survives_a_crash(stage):
    await create(stage)
    stage.will(Step(text="slow", hold=asyncio.Event()), "done at last")
    stage.skip(DAY)
    await eventually(lambda: len(stage.model.requests) == 3)
    stage.skip(DAY)
    assert await statuses(stage, 1) == ["skipped"]
    await stage.fleet.kill("entity/ada")
    assert await statuses(stage, 2) == ["skipped", "done"]
    assert [notice["text"] for notice in await eventually(lambda: stage.events("notice"))] == ["done at last"]


async def test_repeated_failure_switches_it_off_with_a_notice(stage):
    id = await create(stage, declared={"automations": {"max_failures": 2}})
    broken = Step(status=401, error="bad key")
    stage.will(broken, calls("end_turn"), broken, broken)
    for count in range(1, 5):
        assert (await only(stage))["enabled"]
        stage.skip(DAY)
        await statuses(stage, count)
    (notice,) = await eventually(lambda: stage.events("notice"))
    assert "switched off" in notice["text"] and "bad key" in notice["text"]
    assert (await only(stage))["next_at"] is None
    assert (await stage.use_json("toggle_automation", automation_id=id, enabled=True))["next_run"]


async def test_it_stops_when_the_grant_is_taken_away(stage):
    await create(stage)
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": []})
    stage.skip(DAY)
    assert "no longer has `automations`" in (await eventually(lambda: stage.events("notice")))[0]["text"]
    assert len(stage.model.requests) == 2


async def test_a_run_can_set_a_reminder_for_its_maker_and_delete_itself(stage):
    id = await create(stage, self_destruct_condition="the parcel came")
    stage.will(
        calls("set_reminder", message="fetch it", when="2h"),
        calls("delete_automation", automation_id=id),
        "Here!",
    )
    await stage.api("POST", f"{PATH}/{id}/run")
    assert (await eventually(lambda: stage.events("notice")))[0]["text"] == "Here!"
    assert "the parcel came" in stage.model.requests[2]["messages"][-1]["content"]
    assert (await stage.api("GET", PATH))["routines"] == []
    (reminder,) = (await stage.api("GET", "/api/entities/ada/reminders"))["reminders"]
    assert reminder["origin"]["conversation"] == "den"


@pytest.mark.on_both_stores
async def test_editing_leaves_one_timer_and_deleting_none(stage):
    def timers():
        return stage.site.store.read(
            lambda tx: tx.column("SELECT due_at FROM inbox WHERE due_at IS NOT NULL")
        )

    id = await create(stage)
    await stage.use_json("edit_automation", automation_id=id, field="schedule", value="every 48 hours")
    assert (await stage.use("edit_automation", automation_id=id, field="schedule", value="often"))["is_error"]
    assert (await stage.use("edit_automation", automation_id=id, field="name", value=" "))["is_error"]
    routine = await stage.api("PATCH", f"{PATH}/{id}", {"name": "Post"})
    assert (routine["name"], routine["schedule"]) == ("Post", "every 48 hours")
    assert await timers() == [routine["next_at"]]
    await stage.api("DELETE", f"{PATH}/{id}")
    assert await timers() == []


async def test_others_cannot_see_or_touch_it_and_their_number_is_bounded(stage):
    id = await create(stage, declared={"automations": {"max_automations": 1}})
    stage.will(calls("list_automations"), calls("run_automation_now", automation_id=id), "done")
    await stage.send(person="lee")
    listed, run = (await stage.events("tool_result"))[-2:]
    assert id not in listed["text"] and "no routine" in run["text"]
    guest = await stage.headers_of("guest")
    assert (
        await stage.http.patch(f"{PATH}/{id}", json={"description": "x"}, headers=guest)
    ).status_code == 404
    another = await stage.use("create_automation", name="b", description="b", schedule="daily")
    assert "max_automations" in another["text"]
    elsewhere = await stage.use(
        "create_automation", name="b", description="b", schedule="daily", deliver_to="telegram:7"
    )
    assert "delivers where it was made" in elsewhere["text"]
