"""Each page's shell examples, typed in order into the real command, beside a fleet on a scripted model."""

import asyncio
import json
import re
import shutil
import subprocess

import pytest
import yaml

from entities.catalog.starter import write_starter
from populace.testing import calls, eventually
from tests.support.archives import apply
from tests.support.folders import Folder
from tests.support.manual import PAGES, ROOT, TUTORIALS, examples
from tests.support.programs import need
from tests.support.ray_fleet import RayFleet

NOT_HERE = {
    r"(make (up|setup|test)|pip install|playwright install) ?": ".ci/run installs, and tests/cluster runs `make up`",
    r"make bench|python -m cluster\.bench": "a benchmark needs the machine to itself",
    r"populace drill": "tests/cluster/drill runs it at a smaller size",
    r"(export|ray) ": "tests/cluster and the tutorial run these on two nodes",
    r"curl .*127\.0\.0\.1:7700": "test_pages.py",
    r"populace up examples/village|python examples/village": "the game's own test plays it",
    r"pytest notes": "test_plugins.py",
    r"populace eval my-fleet/coding": "it needs a real model",
    r"populace servers add linear": "it needs Linear",
    r"kubectl ": "it needs Kubernetes",
    r"populace-menubar": "it needs macOS",
}
CASE = {
    "entity": "ada",
    "cases": [{"name": "reminder", "steps": [{"say": "Hello", "expect": {"reply": "Hello"}}]}],
}


def lines_of(page):
    script = "".join(example.text for example in examples("sh", pages=[page])).replace("\\\n", "")
    typed = re.findall(
        r"(?m)^\$ (.*)", "".join(example.text for example in examples("console", pages=[page]))
    )
    return [
        line for whole in (*script.splitlines(), *typed) if (line := re.sub(r"(^| )#.*", "", whole).strip())
    ]


def to_run(page):
    return [line for line in lines_of(page) if not any(re.match(start, line) for start in NOT_HERE)]


class Shell:
    def __init__(self, stage, fleet):
        self.stage, self.fleet, self.files = stage, fleet, Folder(fleet.folder)
        self.words = {"…": "x" * 32, "/srv": str(fleet.folder / "srv"), "0.0.0.0": "127.0.0.1"}
        """What stands for the reader's own ids and places. A function gives one when it is needed."""
        self.before = {}
        """What the page's prose has the reader do, by the start of the line that it comes before."""

    def scripted(self, folder):
        file = self.fleet.folder / folder / "default.yaml"
        file.write_text(
            json.dumps((yaml.safe_load(file.read_text()) or {}) | {"inference": self.stage.inference})
        )

    async def type(self, line):
        for start, step in self.before.items():
            if line.startswith(start):
                await step()
        for theirs, ours in self.words.items():
            if theirs in line:
                line = line.replace(theirs, ours if isinstance(ours, str) else await ours())
        if "populace up" in line:
            await self._start_a_fleet(line)
        elif "populace executor" in line:
            await asyncio.to_thread(self._start_an_executor, line)
        else:
            ran = await self.fleet.run("bash", "-c", line)
            assert ran.returncode == 0, f"{line}\n{ran.stdout}{ran.stderr}"

    async def _start_a_fleet(self, line):
        fleet = self.fleet
        fleet.home = fleet.folder / ("srv/new" if "POPULACE_HOME" in line else "another")
        fleet.env["POPULACE_HOME"] = str(fleet.home)
        fleet.command = lambda: ["bash", "-c", f"exec env {line} --port 0 --no-dashboard"]
        await fleet.start()

    def _start_an_executor(self, line):
        options = {"cwd": self.fleet.folder, "env": self.fleet.env, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(["bash", "-c", f"exec env {line} --port 0"], **options) as executor:
            first = executor.stdout.readline()
            executor.terminate()
        assert "http://127.0.0.1:" in first


async def for_README(shell):
    async def script_it():
        shell.scripted("my-fleet")
        shutil.rmtree(shell.fleet.folder / "my-fleet/evals")
        shell.files.write({"my-fleet/evals/cases.yaml": json.dumps(CASE)})

    shutil.rmtree(shell.fleet.folder / "my-fleet")
    shell.before["populace eval"] = script_it


async def for_config(shell):
    await shell.stage.api("DELETE", "/api/entities/ada", purge=True)
    shell.fleet.folder /= "my-fleet"


async def for_evals(shell):
    shutil.rmtree(shell.fleet.folder / "my-fleet/evals")
    shell.files.write(dict.fromkeys(["my-fleet/evals/tuning/cases.yaml", "cases.yaml"], json.dumps(CASE)))


async def for_goals(shell):
    async def its_id():
        listed = await shell.fleet.run("populace", "goals", "list")
        # This model does no work, so the goal ends incomplete. A mistake in the command would give 2.
        return f"{listed.stdout.splitlines()[1].split()[0]} > report; [ $? = 1 ] && grep parser report"

    for program in ("git", "bwrap"):
        need(program)
    (smith,) = [example.text for example in examples("yaml") if example.page.stem == "goals"][:1]
    await apply(
        shell.stage,
        shell.fleet.folder / "goals",
        {"smith.yaml": f"{smith}inference: {shell.stage.inference}"},
    )
    shell.files.write({"goals/workspace/repo/parser.py": ""})
    git = "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm first"
    await shell.type(f"cd goals/workspace/repo && {git}")
    shell.words["3f2a9c1e"] = its_id


async def for_backup(shell):
    async def stop():
        assert await shell.fleet.stop() == 0

    async def take_the_key_out():
        (key := shell.fleet.home / "secret_key").rename(key.with_suffix(".old"))
        shell.fleet.env["POPULACE_SECRET_KEY"] = key.with_suffix(".old").read_text().strip()

    shell.stage.site.home.secret_key({})
    shell.before |= {"populace rotate-key": stop, "POPULACE_NEW": take_the_key_out}


async def for_crowds(shell):
    shutil.copytree(ROOT / "configs/town", shell.fleet.folder / "configs/town")
    shell.scripted("configs/town")


async def for_export(shell):
    async def purge():
        await shell.stage.api("DELETE", "/api/entities/ada", purge=True)

    shell.before["POPULACE_URL"] = purge
    shell.words = {"https://fleet.example": shell.stage.url, "…": shell.stage.token}


async def for_people(shell):
    async def lobby():
        tokens = (await shell.stage.api("GET", "/api/tokens"))["tokens"]
        return " " + next(token["id"] for token in tokens if token["name"] == "lobby")

    await shell.stage.declare("dev-smith")
    shell.words[" ID"] = lobby


async def for_privacy(shell):
    headers = await shell.stage.headers_of("member", person="Ann")
    await shell.stage.http.post(
        "/api/entities/ada/messages", json={"text": "Hello", "wait": 60}, headers=headers
    )
    await shell.type("populace people link Ann slack:U012AB")
    shell.words["populace erase"] = "populace erase --yes"


async def for_recordings(shell):
    await shell.stage.declare(session_recorder={"enabled": True})
    await shell.stage.send()
    shell.words |= {"412": str((await shell.stage.events("turn_ended"))[-1]["seq"]), "ada 3": "ada 1"}


async def for_watching(shell):
    shell.words["populace up"] = "populace up my-fleet"


async def for_apps(shell):
    for persona in ("Kind.", "Brief.", "Curious."):
        await shell.stage.declare(name=persona)
    await shell.stage.declare("npc-1")


async def for_gates(shell):
    async def question():
        shell.stage.will(calls("current_time"))
        await shell.stage.send(wait=0)
        return " " + (await shell.stage.question())["id"]

    async def answered():
        await eventually(lambda: not shell.stage.steps)
        await shell.stage.send()

    await shell.stage.declare(
        grants=["current_time"], approval={"enabled": True, "requires_approval": ["current_time"]}
    )
    shell.before["populace approvals deny"] = answered
    shell.words[" ID"] = question


async def for_mcp(shell):
    hello = "from mcp.server import MCPServer\nMCPServer('hello').run()"
    servers = {"servers": {"hello": {"command": str(ROOT / ".venv/bin/python"), "args": ["-c", hello]}}}
    shell.files.write({".vscode/mcp.json": json.dumps(servers)})


def pages():
    for page in PAGES:
        if page not in TUTORIALS.values() and (lines := to_run(page)):
            starts_ray = any("populace up" in line for line in lines)
            yield pytest.param(page, id=page.stem, marks=[pytest.mark.ray] * starts_ray)


@pytest.mark.parametrize("page", list(pages()))
async def test_each_line_succeeds(page, stage, tmp_path):
    (folder := tmp_path / "shell").mkdir()
    shell = Shell(stage, fleet := RayFleet(folder, env={"POPULACE_HOME": str(stage.site.home.root)}))
    stage.site.home.write("url", stage.url)
    list(write_starter(folder / "my-fleet"))
    shell.scripted("my-fleet")
    await stage.declare()
    await stage.send()
    try:
        if prepare := globals().get(f"for_{page.stem}"):
            await prepare(shell)
        for line in to_run(page):
            await shell.type(line)
    finally:
        if fleet.process:
            await fleet.close()


def test_every_excuse_is_needed():
    lines = [line for page in PAGES for line in lines_of(page)]
    assert [start for start in NOT_HERE if not any(re.match(start, line) for line in lines)] == []
