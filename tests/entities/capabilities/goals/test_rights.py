"""Who may start, see and steer a goal, and with what rights it runs."""

import json
from dataclasses import replace

import pytest

from entities.api.messages import accept
from entities.base.origin import OPERATOR, Origin
from entities.capabilities.execution.personal import personal_workspace
from entities.store import inbox
from populace.testing import calls
from tests.support.goals import PROVE, run, write
from tests.support.workbench import need_sandbox


async def approve(stage):
    question = await stage.question()
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    return question


async def test_a_guests_goal_keeps_a_guests_rights_and_only_operators_see_it(stage, coding):
    async def use(person, tool, **arguments):
        stage.will(calls(tool, **arguments), "done")
        await stage.send("go", person=person)
        return (await stage.events("tool_result"))[-1]["text"]

    operators = (await coding.finish())["task_id"]
    stage.will(calls("code_task_session", objective="Kim's thing."))
    message = await stage.send("please", person="kim", wait=0)
    assert (await approve(stage))["tool"] == "code_task_session"
    question = await stage.question()
    assert (question["tool"], question["person"]) == ("run_command", "kim")
    await stage.api("GET", f"/api/entities/ada/messages/{message['id']}", wait=60, person="kim")

    (own,) = json.loads(await use("kim", "code_task_status"))["tasks"]
    assert json.loads(await use("lee", "code_task_status"))["tasks"] == []
    assert "no goal" in await use("lee", "code_task_cancel", task_id=own["task_id"])
    assert "no goal" in await use("kim", "code_task_steer", task_id=operators, instructions="x")
    assert len((await stage.use_json("code_task_status"))["tasks"]) == 2
    assert '"cancelling"' in await use("kim", "code_task_cancel", task_id=own["task_id"])

    headers = await stage.headers_of("player")
    for request in (
        "GET /code-tasks",
        f"GET /code-tasks/{operators}",
        "POST /api/entities/ada/code-tasks",
        "POST /api/pause",
    ):
        assert (await stage.http.request(*request.split(), headers=headers)).status_code == 403
        assert (await stage.http.request(*request.split(), headers={"Authorization": "x"})).status_code == 401


async def test_a_chat_platform_gets_progress_once_a_minute_and_always_the_final_status(stage, coding):
    origin = Origin(
        OPERATOR, "operator", "topic", name="Operator", surface="surface/telegram/ada", address="7:9"
    )
    coding.phases[1] = [calls("say", message="one"), calls("say", message="two"), *PROVE]
    call = {"tool": "code_task_session", "arguments": {"objective": "Do it."}}
    await accept(stage.site, "ada", "m1", inbox.CALL, call, origin)
    assert (await coding.notices(3, conversation="topic"))[:2] == ["one", "two"]
    sql = "SELECT origin FROM inbox WHERE kind = 'notice' ORDER BY number"
    sent = [Origin(**json.loads(text)) for text in await stage.site.store.read(lambda tx: tx.column(sql))]
    assert sent == [origin, replace(origin, surface=None, address=None), origin]


async def test_bad_requests_are_refused_with_their_cause(stage, coding):
    (coding.workspace / "taken.md").write_text("mine")
    await coding.declare("bob", grants=["sandbox"])
    for entity, body, status, cause in [
        ("ada", {"objective": " \n"}, 400, "objective"),
        ("ada", {"objective": "x", "steps_per_phase": 4}, 400, "steps_per_phase"),
        ("ada", {"objective": "x", "max_runtime_seconds": 0}, 400, "max_runtime_seconds"),
        ("ada", {"objective": "x", "task_record_path": "a/../../b.md"}, 400, "inside"),
        ("ada", {"objective": "x", "task_record_path": "./taken.md"}, 409, "exists"),
        ("bob", {"objective": "x"}, 403, "code_task"),
        ("eve", {"objective": "x"}, 404, "eve"),
    ]:
        refused = await stage.http.post(f"/api/entities/{entity}/code-tasks", json=body)
        assert (refused.status_code, cause in refused.json()["error"]["message"]) == (status, True), body
    assert (await stage.api("GET", "/code-tasks"))["tasks"] == []
    assert (await stage.http.post(f"/code-tasks/{'0' * 32}/cancel")).status_code == 404


@pytest.mark.on_both_stores
async def test_any_text_is_stored_and_a_chosen_progress_file_is_no_source(coding):
    goal = await coding.finish(objective="Fix \0 and ‘é’", task_record_path="notes/goal.md")
    assert (goal["status"], goal["objective"], goal["changes"]["total"]) == ("complete", "Fix \0 and ‘é’", 0)
    assert "‘é’" in (coding.workspace / "notes/goal.md").read_text()
    assert (await coding.get(goal["task_id"][:8]))["task_id"] == goal["task_id"]


async def test_a_member_runs_their_own_goals_and_sees_no_others(stage, coding):
    async def ask(headers, request, **body):
        return await stage.http.request(*request.split(), headers=headers, json=body or None)

    await coding.declare("bob")
    kim, lee = [await stage.headers_of("member", entities=["ada"]) for _ in range(2)]
    operators = (await coding.finish())["task_id"]
    coding.phases["work"] = [run("sleep 60")]
    assert (await ask(kim, "POST /api/entities/bob/code-tasks", objective="x")).status_code == 403
    own = (await ask(kim, "POST /api/entities/ada/code-tasks", objective="Mine.")).json()["task_id"]
    await coding.when(own, lambda goal: goal["executing_tool"])
    listed = [(await ask(who, "GET /code-tasks")).json()["tasks"] for who in (kim, lee)]
    assert [[goal["task_id"] for goal in goals] for goals in listed] == [[own], []]
    for request in ("GET {}", "GET {}/receipts", "GET {}/diff", "POST {}/steer", "POST {}/cancel"):
        body = {"instructions": "Go on."} if "steer" in request else {}
        tries = ((lee, own), (kim, operators), (kim, own))
        answers = [await ask(who, request.format(f"/code-tasks/{id}"), **body) for who, id in tries]
        assert [answer.status_code for answer in answers] == [404, 404, 200]
    await coding.stopped(own)
    coding.phases["work"] = PROVE
    stage.will(calls("code_task_resume", task_id=own), "done")
    await ask(kim, "POST /api/entities/ada/messages", text="go on")
    await coding.when(own, lambda goal: goal["status"] == "complete")


@pytest.mark.parametrize("trusted", [["sandbox", "code_task"], ["code_task", "run_command"]])
async def test_a_trusted_goal_stays_in_the_askers_own_workspace(stage, coding, environ, trusted):
    need_sandbox(environ)
    (coding.workspace / "AGENTS.md").write_text("The Operator's plans.")
    await coding.declare(approval={"trusted": trusted})
    coding.phases[1] = [write("mine.txt"), *PROVE]
    stage.will(calls("code_task_session", objective="Kim's thing."), "done")
    await stage.send("please", person="kim")
    if "sandbox" not in trusted:
        await approve(stage)
    goal = await coding.stopped((await stage.api("GET", "/code-tasks"))["tasks"][0]["task_id"])
    assert (goal["status"], goal["changes"]["total"]) == ("complete", 1)
    assert (personal_workspace(stage.site.home.folder("ada"), "kim") / "mine.txt").exists()
    assert [path.name for path in coding.workspace.iterdir()] == ["AGENTS.md"]
    assert "AGENTS.md" not in json.dumps(coding.requests())
