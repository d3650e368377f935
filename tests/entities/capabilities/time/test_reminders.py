import re
import signal
from contextlib import suppress

import psutil
import pytest

from entities.api.messages import accept
from entities.base.origin import Origin
from entities.capabilities.time import reminders
from entities.store import inbox
from entities.store.connecting import connect
from populace.testing import calls, eventually
from tests.support.ray_fleet import RayFleet


async def delivered(stage):
    return await eventually(lambda: stage.events("notice"))


def id_in(result):
    return re.search(r"; id ([\w-]+)", result["text"])[1]


async def as_person(stage, person, tool, **arguments):
    stage.will(calls(tool, **arguments), "done")
    await stage.send(person=person)
    return (await stage.events("tool_result"))[-1]


@pytest.mark.on_both_stores
@pytest.mark.parametrize(("down", "late"), [(0, False), (120, True), (11 * 3600, True)])
async def test_a_reminder_wakes_its_entity_and_says_if_it_is_late(stage, down, late):
    await stage.declare(grants=["reminders"], timezone="asia/tokyo")
    made = await stage.use("set_reminder", message="tea \0 ☕", when="in 2 hours")
    due = re.search(r"due (.*, Asia/Tokyo);", made["text"])[1]
    await stage.api("POST", "/api/entities/ada/sleep")
    stage.skip(7200 + down)
    (notice,) = await delivered(stage)
    assert notice["text"].endswith("tea \0 ☕")
    assert (f"late: it was due {due}" in notice["text"]) == late
    assert len(stage.model.requests) == 2
    assert (await stage.use("list_reminders"))["text"] == "There are no reminders."


@pytest.mark.parametrize("crash", ["after claiming", "after delivering"])
async def test_a_crash_gives_one_delivery(stage, monkeypatch, crash):
    await stage.declare(grants=["reminders"])
    await stage.use("set_reminder", message="tea", when="in 2 hours")
    if crash == "after claiming":

        def deliver_and_die(*arguments):
            monkeypatch.undo()
            reminders.deliver(*arguments)
            raise RuntimeError("killed")

        monkeypatch.setattr(reminders, "deliver", deliver_and_die)
    stage.skip(7200)
    await delivered(stage)
    assert len(stage.fleet.failures) == (crash == "after claiming")
    stage.fleet.failures.clear()
    await stage.fleet.kill("entity/ada")
    await stage.send()
    assert len(await stage.events("notice")) == 1


async def test_a_reminder_keeps_its_conversation_surface_and_address(stage):
    await stage.declare(grants=["reminders"])
    origin = Origin("kim", "guest", "topic-9", "telegram:-1", "Kim", "surface/telegram/ada", "-1/9")
    stage.will(calls("set_reminder", message="tea", when="2h"), "done")
    await accept(stage.site, "ada", "m1", inbox.MESSAGE, {"text": "remind us"}, origin)
    (reminder,) = await eventually(lambda: stage.site.store.read(reminders.pending, "ada"))
    assert reminder.origin == origin
    stage.skip(7200)
    (notice,) = await delivered(stage)
    assert (notice["owner"], notice["conversation"]) == ("telegram:-1", "topic-9")


@pytest.mark.on_both_stores
async def test_people_see_and_cancel_only_their_own(stage):
    await stage.declare(grants=["reminders"])
    id = id_in(await as_person(stage, "kim", "set_reminder", message="gift", when="2h"))
    assert (await as_person(stage, "lee", "cancel_reminder", reminder_id="gift"))["is_error"]
    assert "gift" not in (await as_person(stage, "lee", "list_reminders"))["text"]
    assert (await as_person(stage, "lee", "cancel_reminder", reminder_id=id))["is_error"]
    guest, path = await stage.headers_of("guest"), "/api/entities/ada/reminders"
    assert (await stage.http.get(path, headers=guest)).json()["reminders"] == []
    assert (await stage.http.delete(f"{path}/{id}", headers=guest)).status_code == 404
    assert "set by kim" in (await stage.use("list_reminders"))["text"]
    assert not (await as_person(stage, "kim", "cancel_reminder", reminder_id=id))["is_error"]
    assert (await stage.api("GET", path))["reminders"] == []


async def test_the_bridge_moves_and_deletes_reminders(stage):
    await stage.declare(grants=["reminders"])
    tea, cake = [id_in(await stage.use("set_reminder", message=text, when="9h")) for text in ("tea", "cake")]
    path = "/api/entities/ada/reminders"
    assert (await stage.http.patch(f"{path}/{tea}", json={"when": "soonish"})).status_code == 400
    await stage.api("PATCH", f"{path}/{tea}", {"when": "in 1 hour", "message": "coffee"})
    await stage.api("DELETE", f"{path}/{cake}")
    stage.skip(3600)
    assert (await delivered(stage))[0]["text"] == "Reminder: coffee"
    assert (await stage.api("GET", path))["reminders"] == []


async def test_a_word_cancels_a_reminder_only_if_no_other_has_it(stage):
    await stage.declare(grants=["reminders"])
    for message in ("Pay the rent", "Pay for the parent evening"):
        await stage.use("set_reminder", message=message, when="9h")
    assert (await stage.use("cancel_reminder", reminder_id="pay"))["is_error"]
    assert (
        "Cancelled:\n- Pay the rent"
        in (await stage.use("cancel_reminder", reminder_id="my Rent reminder"))["text"]
    )


async def test_reminders_are_bounded(stage, monkeypatch):
    monkeypatch.setattr(reminders, "MAX_PER_PERSON", 1)
    await stage.declare(grants=["reminders"])
    await stage.use("set_reminder", message="one", when="2h")
    assert "Cancel one first" in (await stage.use("set_reminder", message="two", when="2h"))["text"]


async def test_the_clock_tells_local_time_and_a_wrong_zone_is_named(stage):
    await stage.declare(grants=["current_time"])
    assert (await stage.use("current_time"))["text"].endswith("Z).")
    await stage.declare(grants=["current_time"], timezone="Asia/Kolkata")
    assert (await stage.use("current_time"))["text"].endswith("+05:30).")
    for wrong, hint in (("Berlin", "Europe/Berlin`?"), ("../x", "IANA"), ("Europe", "not a time zone")):
        refused = await stage.http.put("/api/entities/ada", json={"timezone": wrong})
        assert refused.status_code == 400 and hint in refused.text


@pytest.mark.ray
async def test_a_reminder_arrives_once_after_the_fleet_is_killed(tmp_path):
    async with RayFleet(tmp_path) as fleet:
        await fleet.declare(grants=["reminders"])
        await fleet.use("set_reminder", message="tea", when="in 1 hour")
        assert (await fleet.api("POST", "/api/entities/ada/sleep"))["state"] == "asleep"
        for process in fleet.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGSTOP)  # so that none of them can tidy up after another
        fleet.kill_everything()

        store = connect(fleet.home, None)  # the hour passes while the fleet is down
        assert (
            await store.write(lambda tx: tx.run("UPDATE inbox SET due_at = due_at - 3600 WHERE due_at > 0"))
            == 1
        )
        await store.close()

        await fleet.start()
        await eventually(lambda: fleet.events("notice"), 180)
        await fleet.api("POST", "/api/entities/ada/sleep")
        await fleet.send()
        assert [notice["text"] for notice in await fleet.events("notice")] == ["Reminder: tea"]
        assert "Spent today (UTC)" in (await fleet.run("populace", "status")).stdout
