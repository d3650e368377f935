"""What the person asks for, and gets: limits, a worktree, and a whole diff."""

import subprocess
import venv

import pytest

from populace.testing import calls
from tests.support.goals import PROVE, checkpoint, git, outcomes, parser_repo, results, run, write
from tests.support.workbench import need_sandbox


@pytest.mark.parametrize(
    ("limit", "calls_made"), [({"max_model_calls": 3}, 3), ({"max_tokens": 1}, 1), ({"max_usd": 0.01}, 1)]
)
async def test_it_pauses_at_its_limit_on_spend_and_a_resume_grants_that_again(coding, limit, calls_made):
    await coding.declare(budget={"pricing": {"scripted": {"input": 1000, "output": 1000}}})
    coding.phases["work"] = [calls("list_directory", path="./" * n + ".") for n in range(9)]
    goal = await coding.finish(**limit)
    assert goal["status"] == "paused" and next(iter(limit)) in goal["reason"]
    assert len(coding.requests()) == calls_made
    await coding.order(goal["task_id"], "resume")
    assert (
        (await coding.stopped(goal["task_id"]))["spent"]["calls"] == len(coding.requests()) == 2 * calls_made
    )


async def test_the_same_objective_on_other_terms_is_refused(stage, coding):
    await stage.api("POST", "/api/pause")
    id = await coding.start(check_command="true")
    assert await coding.start() == await coding.start(check_command="true") == id
    for terms in ({"check_command": "false"}, {"max_phases": 2}):
        refused = await stage.http.post(
            "/api/entities/ada/code-tasks", json={"objective": "Do the thing.", **terms}
        )
        assert refused.status_code == 409 and next(iter(terms)) in refused.json()["error"]["message"]


async def test_the_diff_names_every_changed_file_and_still_applies(coding, tmp_path):
    make = r"printf '\0' > a.bin; : > b.empty; seq 99999 > c.large; for n in $(seq 100 304); do echo $n > n$n; done"
    coding.phases[1] = [run(make), checkpoint("continue", "More.")]
    goal = await coding.finish(max_phases=1)
    diff = (await coding.get(goal["task_id"], "/diff"))["diff"]
    assert goal["changes"]["total"] == 208 == diff.count("\n+++ b/") + diff.count(": added, ")
    assert diff.startswith(
        "# a.bin: added, binary or too large to compare\n# b.empty: added, empty\n# c.large: "
    )
    assert "# n304: added, past the limit of the diff\n" in diff
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "n100").read_text() == "100\n"


@pytest.mark.parametrize("folder", ["repo", "."])
async def test_a_goal_with_a_worktree_leaves_the_checkout_alone_until_it_is_merged(
    coding, environ, tmp_path, folder
):
    need_sandbox(environ)
    parser_repo(repo := tmp_path / "top/repo")
    venv.create(repo / ".venv", symlinks=True)
    await coding.declare(tools={"execution": {"workspace_dir": str(repo if folder == "." else repo.parent)}})
    before = git(repo, "status", "--short", "--branch")
    coding.phases[1] = [
        write(str(repo / "NOTES")),
        write("new.py", "print('made')\n"),
        calls("grep_files", pattern="made"),
        run(".venv/bin/python new.py; cat NOTES; git status --short"),
        *PROVE,
    ]
    goal = await coding.finish(worktree=folder, check_command="test -e new.py")
    assert outcomes(goal) == ["claimed", "complete"] and f"git merge {goal['branch']}" in goal["report"]
    outside, _, found, ran, _ = results(coding.requests(1)[-1])
    assert "outside" in outside and "]\nnew.py:1:" in found and ran.endswith("made\nfirst\n?? new.py")
    assert [file["path"] for file in goal["changes"]["files"]] == ["new.py"]
    assert git(repo, "status", "--short", "--branch") == before and not (repo / "new.py").exists()
    assert git(repo, "diff", "--name-only", "HEAD", goal["branch"]) == "new.py\n"
    await coding.when(goal["task_id"], lambda _: "goal/" not in git(repo, "worktree", "list"))
    assert (repo / ".venv/pyvenv.cfg").exists()


async def test_a_worktree_of_no_repository_is_refused_at_once(stage, coding):
    for folder, cause in (("../x", "inside"), (".", "git repository"), ("gone", "gone")):
        refused = await stage.http.post(
            "/api/entities/ada/code-tasks", json={"objective": "x", "worktree": folder}
        )
        assert refused.status_code == 400 and cause in refused.json()["error"]["message"]


async def test_the_diff_is_true_of_ignored_files_links_and_modes_and_puts_edits_first(coding):
    for name in ("same", "tool", "z"):
        (coding.workspace / name).write_text("one\n")
    change = "printf 'z\\nsame' > .gitignore; echo two >> z; chmod +x tool; ln -s same link; touch $(seq 300)"
    coding.phases[1] = [run(change), checkpoint("continue", "More.")]
    goal = await coding.finish(max_phases=1)
    diff = (await coding.get(goal["task_id"], "/diff"))["diff"]
    assert "# tool: modified, made executable\n" in diff and "+++ b/z\n@@ -1 +1,2 @@\n one\n+two\n" in diff
    assert "deleted" not in diff and "304 files, +3 -0 in the first 200" in goal["report"]
    coding.phases[1] = [run("ln -s z other"), checkpoint("continue", "More.")]
    goal = await coding.finish(max_phases=1)
    assert (await coding.get(goal["task_id"], "/diff"))["diff"] == "# other: added, a symbolic link\n"


async def test_a_worktrees_check_imports_the_worktree_despite_an_editable_install(coding):
    parser_repo(repo := coding.workspace / "repo")
    (repo / "src").mkdir()
    (repo / "src/calc.py").write_text("")
    git(repo, "add", "src")
    git(repo, "commit", "-m", "Add calc")
    venv.create(repo / ".venv", symlinks=True)
    (next(repo.glob(".venv/lib/*/site-packages")) / "calc.pth").write_text(str(repo / "src"))
    coding.phases[1] = [write("src/calc.py", "def broken("), *PROVE]
    goal = await coding.finish(
        worktree="repo", check_command=".venv/bin/python -c 'import calc'", max_phases=2
    )
    assert outcomes(goal) == ["claimed", "check failed"] and "SyntaxError" in goal["receipts"][-1]["result"]
