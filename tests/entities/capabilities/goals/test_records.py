"""The records in `.code_tasks/`: recovery, damage and fencing."""

import asyncio
import json
import shutil

import pytest

from cluster.scripted import Step
from entities.capabilities.goals import rows
from entities.capabilities.goals.coder import Coder
from entities.capabilities.goals.folder import Folder
from entities.store.actors import Stale
from populace.testing import calls, eventually, told
from tests.support.goals import PROVE, outcomes, results, run, until_exists, write

HOLD = run(f"echo ran >> ../runs; {until_exists('../go')}")


@pytest.fixture
def records(stage):
    return stage.site.home.folder("ada") / ".code_tasks"


async def asleep(stage):
    await eventually(lambda: "coder/ada" not in stage.fleet.live)


async def restart_supervisor(stage):
    await stage.fleet.kill("supervisor")
    stage.fleet.start("supervisor")


async def test_a_successor_is_shown_the_pending_call_and_downtime_is_free(stage, coding, records):
    coding.phases[1] = [HOLD, *PROVE]
    id = await coding.start(max_runtime_seconds=600)
    await eventually((coding.workspace / "../runs").exists)
    assert json.loads((records / f"{id}.json").read_text())["in_flight"]["tool"] == "run_command"
    await stage.fleet.kill("supervisor")
    await stage.fleet.kill("coder/ada")
    stage.skip(86_400)
    stage.fleet.start("supervisor")
    assert outcomes(await coding.stopped(id)) == ["claimed", "complete"]
    request = coding.requests(1)[1]
    assert "outcome is unknown" in results(request)[0]
    assert "this call was pending: run_command" in told(request)
    assert (coding.workspace / "../runs").read_text() == "ran\n"


async def test_a_check_that_a_crash_cut_short_runs_again(stage, coding):
    id = await coding.start(check_command=HOLD.calls[0][1]["command"])
    await eventually((coding.workspace / "../runs").exists)
    await stage.fleet.kill("coder/ada")
    (coding.workspace / "../go").touch()
    await coding.when(id, lambda goal: goal["phase"] > 2 or goal["errors"])
    stage.skip(5)
    assert outcomes(await coding.stopped(id)) == ["claimed", "error", "complete"]


@pytest.mark.on_both_stores
@pytest.mark.parametrize("noticed_by", ["listing", "start"])
async def test_the_folder_alone_restores_its_goals(stage, coding, records, tmp_path, noticed_by):
    coding.phases[1] = [write("made"), HOLD]
    id, waiting = await coding.start(), await coding.start("Another thing.")
    await eventually((coding.workspace / "../runs").exists)
    await coding.order(waiting, "cancel")
    await coding.filed(records.parent, waiting, "cancelled")
    shutil.copytree(records, tmp_path / "copy", ignore=shutil.ignore_patterns(".staging-*"))
    await stage.api("DELETE", "/api/entities/ada", purge=True)
    await coding.declare()
    shutil.copytree(tmp_path / "copy", records)

    if noticed_by == "start":
        await restart_supervisor(stage)
        await eventually(lambda: coding.requests(3))
    assert [goal["task_id"] for goal in (await stage.api("GET", "/code-tasks"))["tasks"]] == [id, waiting]
    goal = await coding.stopped(id)
    assert (goal["status"], goal["phase"], goal["changes"]["total"]) == ("complete", 3, 1)
    assert "pending: run_command" in coding.requests(2)[0]["messages"][-1]["content"]
    assert (await coding.get(waiting))["status"] == "cancelled"


async def test_at_start_an_older_file_is_rewritten_and_a_newer_one_believed(stage, coding, records):
    older, newer = [(await coding.finish(objective=name))["task_id"] for name in "ab"]
    await asleep(stage)
    for id, change in ((older, -1), (newer, 1)):
        record = json.loads((path := records / f"{id}.json").read_text())
        path.write_text(json.dumps(record | {"revision": record["revision"] + change, "status": "pausing"}))
    await restart_supervisor(stage)
    await coding.filed(records.parent, older, "complete")
    await coding.filed(records.parent, newer, "paused")
    assert [(await coding.get(id))["status"] for id in (older, newer)] == ["complete", "paused"]


async def test_a_damaged_record_is_reported_and_set_aside(stage, coding, records):
    known = (await coding.finish())["task_id"]
    await asleep(stage)
    whole = (records / f"{known}.json").read_text()
    damage = {known: whole[:100], "a" * 32: "[]", "b" * 32: whole, "c" * 32: "[" * 100_000, "empty": ""}
    for name, text in damage.items():
        (records / f"{name}.json").write_text(text)
    listed = await stage.api("GET", "/code-tasks", entity="ada")
    assert [goal["task_id"] for goal in listed["tasks"]] == [known]
    assert sorted((records / one["file"]).read_text() for one in listed["damaged"]) == sorted(damage.values())
    assert all(one["problem"] for one in listed["damaged"])
    assert (records / f"{known}.json").read_text() == whole
    assert (await coding.finish(objective="Another thing."))["status"] == "complete"


async def test_no_receipt_is_dropped(stage, coding, records):
    coding.phases[1] = [Step(calls=[("read_file", {"path": f"no{number}"}) for number in range(85)]), *PROVE]
    id = (await coding.finish())["task_id"]
    assert len((await coding.filed(records.parent, id, "complete"))["receipts"]) == 80
    await asleep(stage)
    await stage.site.store.write(lambda tx: tx.run("DELETE FROM goals") + tx.run("DELETE FROM receipts"))
    kept = (await coding.get(id, "/receipts"))["receipts"]
    assert [receipt["id"] for receipt in kept] == [f"e{number}" for number in range(1, 88)]


@pytest.mark.on_both_stores
async def test_a_stale_worker_changes_no_record_and_begins_no_call(stage, coding, records):
    """The old worker is not told. It learns of its successor when the model's reply wakes it."""
    thaw = asyncio.Event()
    coding.phases[1] = [Step(text="Hm", hold=thaw, calls=write("stale").calls)]
    id = await coding.start()
    await eventually(coding.requests)
    await stage.fleet.kill("supervisor")
    old_life, old_epoch = stage.fleet.tasks["coder/ada"], stage.fleet.live["coder/ada"].writer.epoch
    before = await stage.site.store.read(rows.load, "ada", id)

    coding.phases[1] = [calls("say", message="It is I."), *PROVE]
    await Coder("coder/ada", stage.site).serve()
    final, filed = await coding.get(id), (records / f"{id}.json").read_bytes()
    assert final["status"] == "complete"
    thaw.set()
    await old_life
    with pytest.raises(Stale):  # as if it had frozen between a commit and its file
        Folder(stage.site.home, "ada", old_epoch).write(before)
    assert (await coding.get(id), (records / f"{id}.json").read_bytes()) == (final, filed)
    assert not (coding.workspace / "stale").exists()
