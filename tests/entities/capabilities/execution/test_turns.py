"""The tools as a model uses them: through the door, in real turns."""

import io
import json
import os
import re
import subprocess
import zipfile

import pytest
from aiohttp import BasicAuth, web
from aiohttp.test_utils import TestServer as Server

from entities.capabilities.execution.executor import leases
from entities.capabilities.execution.executor.server import serving
from populace.testing import calls, eventually
from tests.support.processes import nap, napping
from tests.support.programs import need
from tests.support.ray_fleet import RayFleet
from tests.support.workbench import TOKEN, need_sandbox

GIT_TOKEN = "ghp_onlyForThisTest0123456789"
WHEEL = "greeting-1.0-py3-none-any.whl"


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("greeting.py", "WORDS = 'hello from the index'\n")
        archive.writestr(
            "greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        )
        archive.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    return data.getvalue()


@pytest.fixture
async def forge(tmp_path):
    """A package index, and git's own HTTP back end behind a token."""
    subprocess.run([need("git"), "init", "-q", "--bare", tmp_path / "repo.git"], check=True)

    async def index(request):
        return web.Response(text=f'<a href="/{WHEEL}">{WHEEL}</a>', content_type="text/html")

    async def package(request):
        return web.Response(body=wheel())

    async def git(request):
        given = request.headers.get("Authorization")
        if not given or BasicAuth.decode(given).password != GIT_TOKEN:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="git"'})
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(tmp_path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ada",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        output = subprocess.check_output(["git", "http-backend"], input=await request.read(), env=env)
        head, _, body = output.partition(b"\r\n\r\n")
        return web.Response(
            body=body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines())
        )

    app = web.Application()
    app.add_routes([web.get("/simple/greeting/", index), web.get(f"/{WHEEL}", package)])
    app.router.add_route("*", "/repo.git/{rest:.*}", git)
    async with Server(app) as server:
        yield f"127.0.0.1:{server.port}"


async def test_a_sandboxed_turn_installs_a_package_and_pushes_with_a_token(stage, environ, forge, tmp_path):
    need_sandbox(environ)
    environ["GH_TOKEN"] = GIT_TOKEN
    execution = {"network": True, "env": {"GH_TOKEN": "${GH_TOKEN}"}}
    await stage.declare(grants=["sandbox"], tools={"execution": execution})
    commit = "git init -q && git add out.txt && git -c user.name=Ada -c user.email=ada@example.com commit -qm Greet"
    stage.will(
        calls(
            "run_command",
            command=f"python3 -m pip --disable-pip-version-check install -i http://{forge}/simple greeting",
        ),
        calls("execute_python", code="import greeting; open('out.txt', 'w').write(greeting.WORDS)"),
        calls("run_command", command=commit),
        calls("run_command", command=f"git push http://{forge}/repo.git HEAD:refs/heads/main"),
        calls(
            "run_command", command=f"git push http://x:$GH_TOKEN@{forge}/repo.git HEAD:refs/heads/main && env"
        ),
        lambda body: "\n".join(
            message["content"] for message in body["messages"] if message["role"] == "tool"
        ),
    )
    turn = await stage.send("ship it")
    results = [event["text"] for event in await stage.events("tool_result")]
    assert [int(re.match(r"Exit code (\d+)", result)[1]) for result in results] == [0, 0, 0, 128, 0], results
    pushed = subprocess.check_output(["git", "-C", tmp_path / "repo.git", "show", "main:out.txt"])
    assert pushed == b"hello from the index"
    assert (
        f"HOME={stage.site.home.folder('ada')}/workspace" in turn["reply"]
        and "GH_TOKEN=[redacted]" in turn["reply"]
    )
    assert GIT_TOKEN not in json.dumps(await stage.events())


async def test_refusals_are_audited_and_a_push_waits_for_approval(stage, site):
    approval = {"enabled": True, "requires_approval": ["run_command:git push*"]}
    await stage.declare(
        grants=["sandbox"],
        tools={"execution": {"allow_local": True}},
        approval=approval,
        security={"blocked_commands": ["whoami"]},
    )
    await stage.use("run_command", command="ln -s .. out")
    assert "outside the workspace" in (await stage.use("list_directory", path="out"))["text"]
    assert "deny-list" in (await stage.use("run_command", command="true; whoami"))["text"]
    assert [event["gate"] for event in await stage.events() if "gate" in event] == ["security"] * 2
    stage.will(calls("run_command", command="cd nowhere && git push"))
    await stage.send("push", wait=0)
    assert (await stage.question())["arguments"] == {"command": "cd nowhere && git push"}


@pytest.mark.ray
async def test_a_command_cut_short_by_kill_9_is_not_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 5)
    need_sandbox(os.environ)
    server = serving(tmp_path / "executor", TOKEN, os.environ, confined=True, host="127.0.0.1", port=0)
    async with server as port, RayFleet(tmp_path, env={"EXECUTOR_TOKEN": TOKEN}) as fleet:
        backends = {
            "local": ({"allow_local": True}, fleet.home / "entities/local/workspace"),
            "boxed": ({}, fleet.home / "entities/boxed/workspace"),
            "remote": ({"base_url": f"http://127.0.0.1:{port}"}, tmp_path / "executor/remote"),
        }
        for id, (execution, workspace) in backends.items():
            sleep = nap()
            await fleet.declare(id, grants=["shell"], tools={"execution": execution})
            fleet.will(calls("run_command", command=f"echo ran >> log; (nohup {sleep} &); {sleep}"))
            message = await fleet.send("go", id, wait=0)
            await eventually(lambda sleep=sleep: len(napping(sleep)) == 2)
            await fleet.kill(f"entity/{id}")
            assert "outcome is unknown" in (await fleet.outcome(message, id))["reply"]
            await eventually(lambda sleep=sleep: not napping(sleep))
            assert (workspace / "log").read_text() == "ran\n"
