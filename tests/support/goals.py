"""A scripted coder, and the repository that it works on."""

import asyncio
import json
import re
import subprocess
import sys

from cluster.scripted import Step, words
from entities.capabilities.goals.record import ACTIVE
from populace.testing import calls, eventually

PYTEST = f"cd repo && {sys.executable} -B -m pytest -q -p no:cacheprovider"
PARSER_GOAL = {
    "objective": "In workspace repo/, fix the parser to accept empty input. "
    "Preserve unrelated changes and do not publish.",
    "success_criteria": "Empty input returns an empty result; existing parser tests pass; "
    "add an empty-input regression test.",
    "steps_per_phase": 24,
    "max_phases": 0,
    "max_runtime_seconds": 21600,
}


def git(repo, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.run(
        ["git", *identity, *arguments], cwd=repo, check=True, capture_output=True, text=True
    ).stdout


def parser_repo(repo):
    """A parser that fails on empty input, on a branch with a staged, an unstaged and an untracked change."""
    repo.mkdir(parents=True)
    (repo / "parsing.py").write_text('def parse(text):\n    return [int(part) for part in text.split(",")]\n')
    test = 'from parsing import parse\n\n\ndef test_numbers():\n    assert parse("1,2") == [1, 2]\n'
    (repo / "test_parsing.py").write_text(test)
    (repo / "NOTES").write_text("first\n")
    git(repo, "init", "-b", "topic")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Parse numbers")
    (repo / "NOTES").write_text("staged\n")
    git(repo, "add", "NOTES")
    (repo / "NOTES").write_text("unstaged\n")
    (repo / "scratch.txt").write_text("untracked\n")


def run(command):
    return calls("run_command", command=command)


def write(path, content="text\n"):
    return calls("write_file", path=path, content=content)


def checkpoint(status, next_steps="", evidence=""):
    return calls(
        "code_task_checkpoint",
        status=status,
        summary=f"I say {status}",
        next_steps=next_steps,
        evidence=evidence,
    )


def claim(request):
    """Claim completion, citing the latest result."""
    return checkpoint("complete", evidence=re.findall(r"^\[(e\d+)\]", "\n".join(results(request)), re.M)[-1])


def until_exists(name):
    return f"until [ -e {name} ]; do sleep 0.1; done"


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def phase_of(request):
    """Its goal, number and mode, or None for a chat."""
    opening = next(words(message) for message in request["messages"] if message["role"] == "user")
    found = re.match(r"Goal (\w+), phase (\d+)\. Mode: (\w+)\.", opening)
    return found and (found[1], int(found[2]), found[3])


PROVE = [run("echo proof"), claim]


class Coding:
    """Drives goals on an `Audience`. The model answers by what a request holds, so a restart does not upset it.

    `phases[n]` lists the steps of phase n, and `phases["work"]` or `phases["verify"]` those of any other.
    """

    def __init__(self, audience, workspace):
        self.audience, self.workspace = audience, workspace
        self.phases = {"work": PROVE, "verify": PROVE}
        workspace.mkdir(exist_ok=True)
        chat = audience.script
        audience.script = lambda request: self._answer(request) if phase_of(request) else chat(request)

    async def declare(self, id="ada", **declaration):
        tools = {"execution": {"allow_local": True, "workspace_dir": str(self.workspace)}}
        await self.audience.declare(id, **{"grants": ["sandbox", "code_task"], "tools": tools} | declaration)

    async def start(self, objective="Do the thing.", to="ada", **arguments):
        body = {"objective": objective, **arguments}
        return (await self.audience.api("POST", f"/api/entities/{to}/code-tasks", body))["task_id"]

    async def get(self, id, rest=""):
        return await self.audience.api("GET", f"/code-tasks/{id}{rest}")

    async def order(self, id, verb, **body):
        return await self.audience.api("POST", f"/code-tasks/{id}/{verb}", body)

    async def when(self, id, check):
        async with asyncio.timeout(180):
            while not check(goal := await self.get(id)):
                await asyncio.sleep(0.05)
        return goal

    async def stopped(self, id):
        return await self.when(id, lambda goal: goal["status"] not in ACTIVE)

    async def finish(self, **arguments):
        return await self.stopped(await self.start(**arguments))

    async def notices(self, count, **params):
        async def found():
            texts = [event["text"] for event in await self.audience.events("notice", **params)]
            return texts if len(texts) >= count else None

        return await eventually(found)

    async def filed(self, folder, id, status):
        """The record in the Entity's folder, once it has this status."""

        def found():
            path = folder / ".code_tasks" / f"{id}.json"
            return path.exists() and (record := json.loads(path.read_text()))["status"] == status and record

        return await eventually(found)

    def requests(self, phase=None):
        found = [(phase_of(request), request) for request in self.audience.model.requests]
        return [request for where, request in found if where and phase in (None, where[1])]

    def _answer(self, request):
        _, number, mode = phase_of(request)
        steps = self.phases.get(number, self.phases[mode])
        taken = sum(message["role"] == "assistant" for message in request["messages"])
        step = steps[taken] if taken < len(steps) else calls("end_turn")
        step = step(request) if callable(step) else step
        return Step(text=step) if isinstance(step, str) else step


def outcomes(goal):
    return [entry["outcome"] for entry in goal["phase_log"]]
