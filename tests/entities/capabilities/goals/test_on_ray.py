"""The parser goal on a real fleet, with real git and pytest."""

import json
import os
import signal
from contextlib import suppress

import psutil
import pytest

from populace.testing import calls, eventually, told
from tests.support.goals import (
    PARSER_GOAL,
    PYTEST,
    Coding,
    checkpoint,
    claim,
    git,
    outcomes,
    parser_repo,
    results,
    run,
    until_exists,
)
from tests.support.programs import need
from tests.support.ray_fleet import RayFleet

REGRESSION = '\n\ndef test_empty():\n    assert parse("") == []\n'


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.ray
@pytest.mark.timeout(900)
async def test_the_parser_goal_survives_kill_9_and_a_restart(tmp_path):
    need("git")
    async with RayFleet(tmp_path) as fleet:
        coding = Coding(fleet, tmp_path / "workspace")
        parser_repo(repo := coding.workspace / "repo")
        before = [git(repo, "show", ":NOTES", "HEAD"), git(repo, "ls-files", "--stage"), git(repo, "branch")]
        await coding.declare()
        coding.phases = {
            1: [
                calls("append_file", path="repo/test_parsing.py", content=REGRESSION),
                run(f"echo $$ >> ../first; {until_exists('../never')}"),
                run(PYTEST),
                checkpoint("continue", "The new test fails. Fix parse()."),
            ],
            2: [
                calls("edit_file", path="repo/parsing.py", old='split(",")]', new='split(",") if text]'),
                run(f"touch ../second; {until_exists('../never')}"),
                run(PYTEST),
                claim,
            ],
            3: [calls("read_file", path="repo/test_parsing.py"), run(PYTEST), claim],
            "work": [],
            "verify": [],
        }
        fleet.will(calls("code_task_session", **PARSER_GOAL, check_command=PYTEST))
        await fleet.send("Fix the parser, please.")
        id = json.loads((await fleet.events("tool_result"))[0]["text"])["task_id"]

        command = int(
            await eventually(lambda: (tmp_path / "first").exists() and (tmp_path / "first").read_text(), 180)
        )
        os.kill((await fleet.actors())["coder/ada"], signal.SIGKILL)
        await eventually(lambda: is_gone(command))
        await eventually((tmp_path / "second").exists, 180)
        assert await fleet.stop() == 0
        await fleet.start()

        followed = await fleet.run("populace", "goals", "follow", id[:8])
        assert followed.returncode == 0, followed.stdout + followed.stderr
        goal = await coding.get(id)
        assert outcomes(goal) == ["continue", "claimed", "complete"]
        for phase, pending in ((1, "../first"), (2, "../second")):
            recovered = next(request for request in coding.requests(phase) if len(results(request)) == 2)
            assert "outcome is unknown" in results(recovered)[1]
            assert pending in told(recovered)
        assert (tmp_path / "first").read_text() == f"{command}\n"
        assert "1 failed, 1 passed" in results(coding.requests(1)[-1])[2]
        assert "2 passed" in results(coding.requests(3)[-1])[1]

        assert before == [
            git(repo, "show", ":NOTES", "HEAD"),
            git(repo, "ls-files", "--stage"),
            git(repo, "branch"),
        ]
        assert (
            git(repo, "status", "--short") == "MM NOTES\n M parsing.py\n M test_parsing.py\n?? scratch.txt\n"
        )
        (report,) = await coding.notices(1)
        assert "2 files, +5 -1" in report and "check_command" in report and report in followed.stdout
        await coding.filed(fleet.home / "entities/ada", id, "complete")
