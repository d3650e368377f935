"""What the worker and the verifier are shown."""

import asyncio
import json
import venv

from cluster.scripted import words
from entities.capabilities.goals.surroundings import TREE_ENTRIES, tree
from entities.catalog.apply import apply
from entities.catalog.files import load
from populace.testing import calls, eventually
from tests.support.goals import PROVE, checkpoint, claim, git, outcomes, parser_repo, results, run, write
from tests.support.mcp_fleet import scripted
from tests.support.processes import nap, napping
from tests.support.workbench import need_sandbox


def text_of(request):
    return "\n".join(message["content"] or "" for message in request["messages"])


async def test_a_sandboxed_goal_has_the_rules_runs_the_venv_and_is_cancelled_in_mid_command(coding, environ):
    need_sandbox(environ)
    parser_repo(repo := coding.workspace / "repo")
    (repo / "AGENTS.md").write_text("Never use eval.")
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    (repo / "docs").mkdir()
    (repo / "docs/CLAUDE.md").write_text("Write plainly.")
    venv.create(repo / ".venv", symlinks=True)
    (tool := repo / ".venv/bin/tool").write_text(
        f"#!{repo}/.venv/bin/python\nimport sys; print(sys.prefix)\n"
    )
    tool.chmod(0o755)
    await coding.declare(tools={"execution": {"workspace_dir": str(coding.workspace)}})
    sleep = nap()
    coding.phases = {"work": [run("repo/.venv/bin/tool"), claim], "verify": [run(sleep)]}
    id = await coding.start(check_command="repo/.venv/bin/tool")
    await eventually(lambda: napping(sleep))
    async with asyncio.timeout(5):
        await coding.order(id, "cancel")
        goal = await coding.stopped(id)
    assert goal["status"] == "cancelled" and not napping(sleep)
    assert f"{repo}/.venv" in goal["receipts"][0]["result"] and "cancelled" in goal["receipts"][-1]["result"]
    assert [len(coding.requests(phase)) for phase in (1, 2)] == [2, 1]
    for text in map(text_of, coding.requests()):
        assert text.count("Never use eval.") == 1 and "## repo/docs/CLAUDE.md\n\nWrite plainly." in text
        for fact in (
            "It is now",
            f"{coding.workspace}.",
            "no network",
            "repo/parsing.py",
            "## topic",
            "MM NOTES",
        ):
            assert fact in text


async def test_it_has_the_entitys_knowledge_and_only_the_askers_memories(stage, coding):
    knowledge = {"sections": {"Style": "We indent with tabs."}}
    await coding.declare(grants=["sandbox", "code_task", "memory", "knowledge"], knowledge=knowledge)
    await stage.use("remember", text="They want every parser to be strict.")
    await stage.use("update_knowledge", action="add", section="Builds", content="The build takes an hour.")
    stage.will(calls("remember", text="Kim's parser is a secret."), "done")
    await stage.send("note it", person="kim")
    await coding.finish(objective="Fix the parser.")
    for request in coding.requests():
        text, tools = text_of(request), {tool["function"]["name"] for tool in request["tools"]}
        assert all(fact in text for fact in ("with tabs", "be strict", "an hour")) and "a secret" not in text
        assert "recall" in tools and tools.isdisjoint({"remember", "update_knowledge", "end_turn"})


async def test_it_has_the_entitys_skills_and_mcp_tools_and_a_verifier_those_that_read(
    stage, coding, tmp_path
):
    reader = {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    fleet = {"mcp_servers": {"wiki": scripted(tools=[reader, "change"])}}
    (skill := tmp_path / "fleet/skills/notes").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: notes\ndescription: Writes release notes.\n---\nBe brief.")
    (tmp_path / "fleet/default.yaml").write_text(json.dumps(fleet))
    tools = {"execution": {"allow_local": True}}
    bob = {"grants": ["sandbox", "code_task", "skill:notes", "mcp:wiki"], "tools": tools}
    (tmp_path / "fleet/bob.yaml").write_text(json.dumps(bob | {"inference": stage.inference}))
    await apply(stage.site.store, load([tmp_path / "fleet"], tmp_path))
    coding.phases[1] = [calls("read_skill", name="notes"), calls("mcp_wiki_change"), *PROVE]
    goal = await coding.finish(to="bob")
    assert (
        all(receipt["success"] for receipt in goal["receipts"])
        and "Be brief." in goal["receipts"][0]["result"]
    )
    verifier = coding.requests(2)[0]
    assert [tool["function"]["name"] for tool in verifier["tools"] if "wiki" in str(tool)] == [
        "mcp_wiki_look"
    ]
    assert "Writes release notes." in json.dumps(verifier)


async def test_a_handoff_leads_with_what_is_left_and_a_phase_is_described_by_what_happened(coding):
    coding.phases = coding.phases | {
        1: [run("echo early"), run("echo $((6 * 7))000; false"), write("a.txt"), *PROVE],
        3: [write("b.txt"), "It is all fixed."],
        4: [checkpoint("complete", evidence="e1"), checkpoint("continue", "Go on.")],
    }
    goal = await coding.finish(check_command="echo 2 failed; false", max_phases=4)
    assert [entry["summary"] for entry in goal["phase_log"]][1:3] == [
        "The check `echo 2 failed; false` failed: 2 failed",
        'It ended with no checkpoint. Its last call succeeded: write_file {"path": "b.txt", "content": "text\\n"}',
    ]
    brief = words(coding.requests(3)[0]["messages"][1])
    assert brief.index("Left to do") < brief.index("[e1] out of date") < brief.index("[e4] evidence")
    assert "42000" not in brief
    assert not any(receipt["evidence"] for receipt in goal["receipts"]) and goal["receipts"][0]["outdated"]


async def test_a_model_that_fails_in_the_same_way_again_is_told_so(coding):
    coding.phases[1] = [run("false"), write("a.txt"), run("false"), *PROVE]
    await coding.finish(objective="Fix the parser.")
    first, _, again, *_ = results(coding.requests(1)[-1])
    assert "same way" not in first and "same way in e1" in again and again.endswith("Fix the parser.")


async def test_a_model_that_only_says_it_is_done_is_reminded_and_told_what_to_cite(coding):
    def reminded(request):
        return checkpoint("complete") if "Words alone" in text_of(request) else claim(request)

    coding.phases[1] = [run("echo proof"), "Done.", reminded]
    goal = await coding.finish()
    assert outcomes(goal) == ["claimed", "complete"] and goal["spent"]["calls"] == len(coding.requests()) == 6
    assert results(coding.requests(1)[-1])[-1].endswith("Or cite only these: e1.")


async def test_the_verifier_has_the_diff_and_can_see_the_check_fail_without_the_change(coding, environ):
    need_sandbox(environ)
    await coding.declare(tools={"execution": {"workspace_dir": str(coding.workspace)}})
    parser_repo(repo := coding.workspace / "repo")
    check = f"cd {coding.workspace}/repo && ls && python3 -B test_empty.py"
    coding.phases[1] = [
        calls("edit_file", path="repo/parsing.py", old='split(",")', new='split(",") if part'),
        write("repo/test_empty.py", "from parsing import parse\nassert parse('') == []\n"),
        run("echo new > repo/helper.py; rm repo/scratch.txt"),
        claim,
    ]
    earlier = [calls("run_command", command=line, without_changes=True) for line in (check, "rm -r repo")]
    coding.phases[2] = [run("git -C repo stash"), *earlier, claim, run(check), claim]
    goal = await coding.finish(git="commit")
    assert outcomes(goal) == ["claimed", "complete"]
    last = coding.requests(2)[-1]
    assert '+    return [int(part) for part in text.split(",") if part]' in words(last["messages"][1])
    stash, failed, _, refused, passed = results(last)
    assert "without_changes: true" in stash and "is not evidence" in refused and "Exit code 0" in passed
    listed = failed.partition("Output:")[2]
    assert "ValueError" in failed and "scratch.txt" in listed and "helper.py" not in listed
    assert git(repo, "stash", "list") == "" and "Without the changes: cd" in json.dumps(goal["checks"])


def test_the_tree_is_as_deep_as_fits():
    paths = ["README", *(f"src/{folder}/{n}.py" for folder in "ab" for n in range(TREE_ENTRIES))]
    assert tree(paths) == f"Files:\nREADME\nsrc/a/ ({TREE_ENTRIES} files)\nsrc/b/ ({TREE_ENTRIES} files)"
    assert tree([str(n) for n in range(TREE_ENTRIES + 5)]).endswith("and 5 more")


async def test_a_verifier_has_the_rules_as_they_were_and_its_refusal_is_named_as_its_own(coding):
    (coding.workspace / "sub").mkdir()
    (coding.workspace / "AGENTS.md").write_text("Never use eval.")
    (coding.workspace / "sub/AGENTS.md").write_text("Write plainly.")
    coding.phases[1] = [run("rm sub/AGENTS.md; echo Anything goes. > AGENTS.md"), *PROVE]
    coding.phases[2] = [
        calls("code_task_checkpoint", status="continue", summary="Not met.", next_steps="Undo.")
    ]
    coding.phases[3] = [checkpoint("continue", "More.")]
    goal = await coding.finish(max_phases=3)
    system = coding.requests(2)[0]["messages"][0]["content"]
    assert "Never use eval." in system and "Write plainly." in system and "Anything goes." not in system
    brief, refusal = (
        words(coding.requests(3)[0]["messages"][1]),
        "The verifier refused the claim: Not met.\nUndo.",
    )
    assert f"own account\n\n{goal['phase_log'][0]['summary']}\n\n## Left to do\n\n{refusal}" in brief
    assert goal["phase_log"][1]["summary"] == refusal


async def test_a_disproved_claim_and_a_weakened_check_are_named(coding):
    (coding.workspace / "check.sh").write_text("false\n")
    (coding.workspace / "test_a.py").write_text("one\n")
    coding.phases[3] = [
        calls("read_file", path="a/check.sh"),
        run("echo true > check.sh; echo 2 >> test_a.py"),
        *PROVE,
    ]
    goal = await coding.finish(check_command="sh ./check.sh")
    worker, verifier = (words(coding.requests(phase)[0]["messages"][1]) for phase in (3, 4))
    assert "## A claim that proved false" in worker and "## Changed so far\n\nNothing." in worker
    assert "Did you mean check.sh?" in results(coding.requests(3)[1])[0]
    assert all("in what checks it: check.sh." in text for text in (verifier, goal["report"]))
