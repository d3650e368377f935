import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cluster.scripted import Step
from entities.base.errors import ToolError
from entities.base.origin import Origin
from entities.capabilities.projects import ledger
from entities.capabilities.projects.editing import Editor
from populace.testing import calls, told


@pytest.fixture
async def ada(stage):
    await stage.declare(grants=["projects", "current_time"])
    return stage


async def task(stage, action="create", **arguments):
    return await stage.use_json("manage_tasks", action=action, **arguments)


async def refusal(stage, action, **arguments):
    result = await stage.use("manage_tasks", action=action, **arguments)
    assert result["is_error"], result["text"]
    return result["text"]


@pytest.mark.on_both_stores
async def test_projects_are_kept_across_a_crash(ada):
    made = await ada.use_json("create_project", title="Garden 🌱\0", summary="Beans", tags="home, spring")
    assert (made["project_id"], made["tags"]) == ("T1", ["home", "spring"])
    await task(ada, title="Dig", parent_id="t1", priority="High", status="", due="")
    await ada.fleet.kill("entity/ada")
    await ada.use_json("update_project", project_id="T1", status="paused", next_steps=["Buy seed"])
    (project,) = (await ada.use_json("list_projects", status="paused"))["projects"]
    assert (project["title"], project["summary"]) == ("Garden 🌱\0", "Beans")
    assert (project["next_steps"], project["tasks"]) == (["Buy seed"], {"open": 1})
    assert await ada.use_json("list_projects", status="active") == {"projects": []}
    assert [row["priority"] for row in (await task(ada, "list", parent_id="T1"))["tasks"]] == ["high"]


@pytest.mark.on_both_stores
async def test_a_task_is_done_only_with_a_recorded_result_of_its_own(ada):
    await ada.use("current_time")  # before the tasks, so it shows nothing about them
    await task(ada, title="One")
    await task(ada, title="Two")
    await ada.use("search_tools")
    assert "not evidence" in await refusal(ada, "complete", task_id="T1", evidence="current_time said so")
    assert "not evidence" in await refusal(ada, "update", task_id="T1", status="done")
    assert "not evidence" in await refusal(ada, "create", title="Three", status="done")

    clock = await ada.use("current_time")
    done = await task(ada, "complete", task_id="T1", evidence="all 900 tests pass")
    assert (done["status"], done["evidence"]) == ("done", f"current_time {{}} -> {clock['text']}")
    assert "not evidence" in await refusal(ada, "complete", task_id="T2")
    assert [row["status"] for row in (await task(ada, "list"))["tasks"]] == ["done", "open"]


async def test_a_command_that_fails_is_no_evidence(stage):
    await stage.declare(grants=["projects", "sandbox"], tools={"execution": {"allow_local": True}})
    await task(stage, title="Pass the check")
    await stage.use("write_file", path="check.sh", content="exit 3")
    assert (await stage.use("run_command", command="bash check.sh"))["text"].startswith("Exit code 3.")
    assert "run_command, failed" in await refusal(stage, "complete", task_id="T1")
    await stage.use("run_command", command="""echo '"exit_code": 1 is what it gave before'""")
    done = await task(stage, "complete", task_id="T1", evidence="run_command gave what it should")
    assert done["evidence"].startswith("run_command")


async def test_one_persons_ledger_is_nothing_to_another(ada):
    ada.will(calls("create_project", title="Surprise party"), "noted")
    await ada.send(person="alice")
    await ada.send(person="alice")
    assert "Surprise party" in told(ada.model.requests[-1])

    del ada.model.requests[:]
    for person in ("bob", None):
        looks = [("list_projects", {}), ("manage_tasks", {"action": "list"})]
        ada.will(Step(calls=[*looks, ("update_project", {"project_id": "T1"})]), "nothing")
        await ada.send(person=person)
    assert "Surprise" not in json.dumps(ada.model.requests)
    assert (await task(ada, title="Mine"))["id"] == "T1"


async def test_bad_plans_are_refused_and_change_nothing(ada, monkeypatch):
    await task(ada, title="Project")
    await task(ada, title="First", parent_id="T1")
    await task(ada, title="Second", parent_id="T1", depends_on=["T2"])
    before = await task(ada, "list")
    await ada.use("current_time")
    for cause, action, arguments in [
        ("give its title", "create", {"title": "  "}),
        ("give its task_id", "complete", {}),
        ("no task or project 'T9'", "create", {"title": "x", "depends_on": "T9"}),
        ("wait for itself", "update", {"task_id": "T2", "depends_on": "T3"}),
        ("wait for itself", "update", {"task_id": "T2", "depends_on": "T1"}),
        ("hold no others", "create", {"title": "x", "parent_id": "T2"}),
        ("depends on T2", "complete", {"task_id": "T3"}),
        ("unfinished tasks: T2, T3", "complete", {"task_id": "T1"}),
    ]:
        assert cause in await refusal(ada, action, **arguments)
    monkeypatch.setattr(ledger, "MAX_UNFINISHED", 3)
    assert "3 unfinished" in await refusal(ada, "create", title="x")
    assert await task(ada, "list") == before

    await ada.use_json("update_project", project_id="T1", status="dropped")
    assert {row["status"] for row in (await task(ada, "list"))["tasks"]} == {"dropped"}


IDS = st.sampled_from(["T1", "T2", "T3", "T4", "T5"])
CHANGES = st.one_of(
    st.fixed_dictionaries({"parent_id": IDS}),
    st.fixed_dictionaries({"depends_on": st.lists(IDS, max_size=2)}),
    st.fixed_dictionaries({"status": st.sampled_from(["open", "dropped", "done"])}),
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=st.lists(st.tuples(IDS, CHANGES), max_size=25))
async def test_no_edits_make_a_circle_a_deep_tree_or_an_unproven_task(ada, edits):
    def edit(tx):
        tx.run("DELETE FROM ledger")
        book = ledger.Ledger(tx, "ada", "alice")
        editor = Editor(book, Origin("alice", "guest"), 0)
        for _ in range(5):
            editor.create("task", {})
        for id, fields in edits:
            try:
                with tx.savepoint():
                    editor.change(book.get(id), fields)
            except ToolError:
                continue
        return {entry.number: entry for entry in book.newest(5, status=None)}

    entries = await ada.site.store.write(edit)
    assert not any(entry.status == "done" and not entry.is_project for entry in entries.values())
    assert not any(entry.parent and entries[entry.parent].parent for entry in entries.values())
    left = {number for number, entry in entries.items() if not entry.finished}
    while left:
        free = left - {entries[n].parent for n in left} - {n for n in left if left & {*entries[n].depends_on}}
        assert free
        left -= free
