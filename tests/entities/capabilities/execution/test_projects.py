"""A project that was set up outside the sandbox works inside it."""

import venv

import pytest

from tests.support.goals import git, parser_repo
from tests.support.programs import need

pytestmark = pytest.mark.parametrize("bench", ["sandbox"], indirect=True)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


async def test_its_venv_and_node_modules_run(bench):
    need("node")
    venv.create(environment := bench.folder / "repo/.venv", symlinks=True)
    script(environment / "bin/tool", f"#!{environment}/bin/python\nimport sys; print(sys.prefix)\n")
    script(module := bench.folder / "repo/node_modules/m/cli.js", "#!/usr/bin/env node\nconsole.log(1 + 1)\n")
    (bench.folder / "repo/node_modules/m/linked").symlink_to(module)
    done = await bench.sh("cd /workspace/repo && .venv/bin/tool && node_modules/m/linked")
    assert done["stdout"] == f"{environment}\n2\n", done


async def test_a_venv_brings_its_python_and_nothing_that_is_not_one(bench, tmp_path):
    for name in ("python", "private"):
        script(tmp_path / name / "bin/python3", f"#!/bin/sh\necho {name}\n")
        script(bench.folder / name / ".venv/pyvenv.cfg", f"home = {tmp_path / name}/bin\n")
    script(tmp_path / "python/lib/python3.99/os.py", "")
    done = await bench.sh(f"{tmp_path}/python/bin/python3; {tmp_path}/private/bin/python3")
    assert done["stdout"] == "python\n" and "No such file" in done["stderr"]


async def test_a_git_worktree_commits_and_opens_no_other_repository(bench, tmp_path):
    parser_repo(main := tmp_path / "main")
    git(main, "worktree", "add", "-b", "side", tmp_path / "side")
    bench.set(workspace_dir="side")
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam Change"
    done = await bench.sh(
        f"echo more >> NOTES && {commit} && git status -sb; ls {main}; touch {main}/.git/hooks/x"
    )
    assert done["stdout"] == "## side\n" and "Read-only" in done["stderr"], done
    assert git(main, "log", "-1", "--format=%s", "side") == "Change\n"

    script(tmp_path / "copy/.git", (tmp_path / "side/.git").read_text())
    bench.set(workspace_dir="copy")
    assert "No such file" in (await bench.sh(f"ls {main}/.git"))["stderr"]
