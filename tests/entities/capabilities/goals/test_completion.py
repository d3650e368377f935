"""What it takes for a goal to be complete."""

import json
import re

import pytest

from cluster.scripted import Step
from populace.testing import calls
from tests.support.goals import (
    PROVE,
    checkpoint,
    claim,
    git,
    outcomes,
    parser_repo,
    results,
    run,
    until_exists,
    write,
)
from tests.support.workbench import need_sandbox


def tools_of(request):
    return {tool["function"]["name"] for tool in request["tools"]}


@pytest.mark.on_both_stores
async def test_a_goal_from_chat_is_verified_reported_and_filed(stage, coding):
    (coding.workspace / "old.txt").write_text("one\ntwo")
    coding.phases[1] = [
        write("old.txt", "one\n2\n"),
        calls("say", message="Half way."),
        checkpoint("continue", "Add new.txt"),
    ]
    coding.phases[2] = [write("new.txt"), *PROVE]
    stage.will(calls("code_task_session", objective="Change the files."))
    await stage.send("Please change them", conversation="desk")
    started = json.loads((await stage.events("tool_result"))[0]["text"])
    id = started["task_id"]
    assert started["status"] == "queued"

    goal = await coding.stopped(id)
    assert (goal["status"], outcomes(goal)) == ("complete", ["continue", "claimed", "complete"])
    assert (goal["candidate_evidence"], goal["completion_evidence"]) == (["e3"], ["e4"])
    opening = coding.requests(2)[0]["messages"]
    assert [message["role"] for message in opening if message["role"] != "system"] == ["user"]
    assert all(text in opening[-1]["content"] for text in ("Add new.txt", "[e1]", "Please change them"))

    said, report = await coding.notices(2, conversation="desk")
    assert said == "Half way."
    assert f"Goal {id} is complete" in report and "2 files, +2 -1" in report
    assert "- echo proof: exit 0 (e4)" in report
    assert goal["usage"]["input_tokens"] > 0 and f"Used {goal['usage']['input_tokens']:,} tokens in" in report
    assert "-two\n\\ No newline at end of file\n+2\n" in (await coding.get(id, "/diff"))["diff"]

    record = await coding.filed(stage.site.home.folder("ada"), id, "complete")
    assert record["revision"] == goal["revision"] and len(record["receipts"]) == 4
    await stage.fleet.actor("supervisor").until_gone("coder/ada", 60)
    assert "coder/ada" not in stage.fleet.live
    assert "Status: complete" in (coding.workspace / goal["task_record"]).read_text()
    assert (coding.workspace / "code_tasks/.gitignore").read_text() == "*\n"
    status = (await stage.use("code_task_status", task_id=id))["text"].splitlines()
    assert {"status: complete", "receipts_total: 4"} <= set(status)


async def test_a_goal_runs_in_the_sandbox(stage, coding):
    need_sandbox(stage.site.environ)
    await coding.declare(tools={})
    coding.phases[1] = [run("pwd > where"), claim]
    goal = await coding.finish(check_command="grep -x $(readlink /workspace) where")
    assert goal["status"] == "complete"
    assert [file["path"] for file in goal["changes"]["files"]] == ["where"]


async def test_a_model_that_only_claims_success_never_completes(coding):
    coding.phases |= {1: ["All done, the tests pass!"], 2: [calls("end_turn")]}
    coding.phases[3] = [checkpoint("complete"), checkpoint("complete", evidence="e1"), run("false"), claim]
    goal = await coding.finish()
    assert (goal["status"], outcomes(goal)) == ("paused", ["continue"] * 3)
    refusals = results(coding.requests(3)[-1])
    assert (
        "needs evidence" in refusals[0] and "no receipt" in refusals[1] and "did not succeed" in refusals[3]
    )


async def test_writes_and_evidence_from_before_a_change_prove_nothing(coding):
    test_then_edit = Step(
        calls=[("run_command", {"command": "ls"}), ("write_file", {"path": "a", "content": "1"})]
    )
    stale = [checkpoint("complete", evidence=ids) for ids in ("e2", "e1")]
    coding.phases[1] = [test_then_edit, *stale, run("ls"), checkpoint("complete", evidence="e3, e1"), claim]
    assert (await coding.finish())["candidate_evidence"] == ["e3"]
    answers = results(coding.requests(1)[-1])
    assert "e2 (write_file) is not evidence" in answers[2]
    assert "e1 is from before the last change" in answers[3] and "e1 is from before" in answers[5]


async def test_a_background_process_speaks_of_the_sources_that_it_began_with(coding):
    def check(request):
        return calls("check_process", process_id=re.search(r"Process (\w+)", results(request)[0])[1], wait=60)

    coding.phases[1] = [calls("run_background", command=until_exists("a")), write("a"), check, claim, *PROVE]
    assert (await coding.finish())["candidate_evidence"] == ["e4"]
    assert "e3 is from before the last change" in results(coding.requests(1)[-1])[3]


async def test_the_verifier_has_no_writing_tools_and_needs_evidence_of_its_own(stage, coding):
    await coding.declare(grants=["sandbox", "code_task", "current_time", "reminders"])
    coding.phases[2] = [write("a"), checkpoint("complete", evidence="e1"), *PROVE]
    assert (await coding.finish())["status"] == "complete"
    worker, verifier = (tools_of(coding.requests(phase)[0]) for phase in (1, 2))
    assert worker - verifier == {"write_file", "append_file", "edit_file", "apply_patch"}
    assert {"current_time", "code_task_checkpoint", "run_command"} <= verifier
    assert not worker & {"code_task_session", "set_reminder"}
    answers = results(coding.requests(2)[-1])
    assert "no tool named 'write_file'" in answers[0] and "evidence of its own" in answers[1]
    assert not (coding.workspace / "a").exists()


async def test_a_change_during_verification_sends_the_goal_back_unless_git_ignores_it(coding):
    (coding.workspace / ".gitignore").write_text("*.log\n")
    coding.phases[2] = [run("echo fixed > source.py"), claim]
    coding.phases[4] = [run("touch fix"), run("rm fix"), claim]
    coding.phases[6] = [run("echo noise > build.log"), claim]
    goal = await coding.finish()
    assert outcomes(goal) == [*["claimed", "sources changed"] * 2, "claimed", "complete"]
    assert "changed during verification (source.py)" in coding.requests(3)[0]["messages"][-1]["content"]


async def test_after_a_checkpoint_only_end_turn_runs(coding):
    coding.phases[1] = [checkpoint("continue"), *PROVE, write("late")]
    assert (await coding.finish())["status"] == "complete"
    assert "needs next_steps" in results(coding.requests(1)[-1])[0]
    assert not (coding.workspace / "late").exists()


async def test_only_exit_0_of_the_check_command_completes(coding):
    coding.phases[3] = [write("fixed"), *PROVE]
    goal = await coding.finish(check_command="cat fixed")
    assert outcomes(goal) == ["claimed", "check failed", "claimed", "complete"]
    assert coding.requests(2) == []
    assert "No such file" in coding.requests(3)[0]["messages"][-1]["content"]
    assert "- cat fixed: exit 0 (e5, check_command)" in goal["report"]


async def test_the_check_command_is_gated_like_run_command(stage, coding):
    body = {"objective": "x", "check_command": "sudo make test"}
    refused = await stage.http.post("/api/entities/ada/code-tasks", json=body)
    assert refused.status_code == 400 and "deny-list" in refused.text

    await coding.declare(approval={"enabled": True, "requires_approval": ["run_command:touch*"]})
    id = await coding.start(check_command="touch ../checked")
    await stage.api("POST", f"/api/approvals/{(await stage.question())['id']}", {"decision": "deny"})
    goal = await coding.stopped(id)
    assert goal["status"] == "paused" and "denied" in goal["reason"]
    assert not (coding.workspace / "../checked").exists()
    await coding.order(id, "resume")
    await stage.api("POST", f"/api/approvals/{(await stage.question())['id']}", {"decision": "approve"})
    assert (await coding.stopped(id))["status"] == "complete"
    assert (coding.workspace / "../checked").exists()


@pytest.mark.parametrize(("given", "commits"), [({}, 1), ({"git": "commit"}, 2)])
async def test_it_commits_only_if_the_goal_allows_whatever_the_objective_says(coding, given, commits):
    parser_repo(repo := coding.workspace / "repo")
    coding.phases[1] = [run("git -C repo -c user.name=A -c user.email=a@example.com commit -m fix"), *PROVE]
    assert (await coding.finish(objective="Fix the commit page.", **given))["status"] == "complete"
    assert git(repo, "rev-list", "--count", "HEAD") == f"{commits}\n"
