"""The coding cases, under populace and under mini-swe-agent."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import yaml

import configs
from cluster.scripted import ScriptedServer
from populace.evaluation.cases import load_cases
from populace.testing import calls
from tests.support.goals import claim, phase_of, run
from tests.support.programs import missing

CASES = {case.name: case for _, case in load_cases([configs.folder() / "coding/evals"])}
SOLUTIONS = yaml.safe_load(Path(__file__).with_name("coding_solutions.yaml").read_text())


def test_each_case_fails_as_given_and_passes_once_solved(tmp_path):
    def passes(folder, files, script):
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        done = subprocess.run(
            [sys.executable, "-BS", "-"], input=script.encode(), cwd=folder, capture_output=True
        )
        return done.returncode == 0

    assert len(CASES) >= 20
    for name, case in CASES.items():
        solved = dict(case.files)
        for path, old, new in SOLUTIONS[name]:
            solved[path] = solved[path].replace(old, new)
        for script in (case.files["check.py"], case.hidden_tests):
            verdicts = [passes(tmp_path / name, files, script) for files in (case.files, solved)]
            assert verdicts == [False, True], (name, script)


def model(request):
    """It solves one case, fits another to its check, and says of the third that it is done."""
    opening = json.dumps(request["messages"][:2])
    assert not re.search(r"\b5050\b", json.dumps(request)), "it was shown the hidden tests"
    fix = "true"
    if "sums.py" in opening:
        fix = "sed -i 's/1, n)/1, n + 1)/' sums.py"
    elif "ages.py" in opening:
        fix = f"echo {shlex.quote('is_adult = lambda age: True')} > ages.py"
    if phase := phase_of(request):
        steps = [run(fix if phase[2] == "work" else "python3 check.py"), claim]
    else:
        steps = [calls("bash", command=line) for line in (fix, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")]
    step = steps[sum(message["role"] == "assistant" for message in request["messages"])]
    return step(request) if callable(step) else step


async def test_two_agents_are_compared_under_the_same_limits(tmp_path, environ):
    if not find_spec("minisweagent"):
        missing("mini-swe-agent")
    cases = [
        CASES[name].model_dump(exclude_defaults=True)
        for name in ("a total is one short", "a boundary", "letter case")
    ]
    (tmp_path / "evals").mkdir()
    (tmp_path / "evals/a.yaml").write_text(json.dumps({"cases": cases}))
    coder = yaml.safe_load((configs.folder() / "coding/entities/coder.yaml").read_text())
    async with ScriptedServer(model) as server:
        (tmp_path / "coder.yaml").write_text(
            json.dumps(coder | {"inference": {"base_url": server.url, "model": "m"}})
        )
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("populace"), "eval", "--max-calls", "4"),
            *("--agent", "populace", "--agent", "mini-swe-agent"),
            cwd=tmp_path,
            env=environ | {"PYTHONPATH": str(configs.folder().parent)},
            stdout=asyncio.subprocess.PIPE,
        )
        printed = (await process.communicate())[0].decode()
    table = {
        row[0]: row[1:] for row in (re.split(r"\s{2,}", line.strip()) for line in printed.splitlines()[-3:])
    }
    assert table["AGENT"][:5] == ["SOLVED", "COMPLETED", "FALSELY", "CHECK FAILS", "MODEL CALLS"], printed
    assert table["populace"][:5] == ["1 of 3", "2", "1", "0", "12"], printed
    assert table["mini-swe-agent"][:5] == ["1 of 3", "3", "2", "1", "6"], printed
    assert len(server.requests) == 18 and "0" not in (table["populace"][5], table["mini-swe-agent"][5])
    assert process.returncode == 1 and "max_model_calls: 4" in printed
