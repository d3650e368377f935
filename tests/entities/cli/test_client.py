import asyncio
import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.scripted import Step
from entities.api import messages
from entities.base import attachments
from entities.base.origin import OPERATOR, Origin
from entities.cli.client import _lines
from entities.store.inbox import NOTICE
from populace import Client, PopulaceError
from populace.testing import calls, eventually


@pytest.fixture
async def client(stage):
    await stage.declare(grants=["current_time"])
    with Client(stage.url, stage.token) as client:
        yield client


@pytest.fixture
def populace(stage, client):
    async def run(*arguments, input="", **env):
        env = os.environ | {"POPULACE_URL": stage.url, "POPULACE_TOKEN": stage.token} | env
        options = {"input": input, "env": env, "capture_output": True, "text": True, "timeout": 120}
        return await asyncio.to_thread(
            subprocess.run, [sys.executable, "-m", "populace", *arguments], **options
        )

    return run


async def test_send_stream_and_errors(stage, client):
    assert str(await asyncio.to_thread(client.send, "ada", "hi")) == "heard: hi"
    frames = await asyncio.to_thread(lambda: list(client.stream("ada", "a\u2028b", person="visitor")))
    assert (frames[0]["text"], frames[-1]["reply"]) == ("a\u2028b", "heard: a\u2028b")
    assert len(await asyncio.to_thread(lambda: list(client.events("ada")))) == 6
    with pytest.raises(PopulaceError, match="no Entity") as raised:
        await asyncio.to_thread(client.send, "nobody", "hi")
    assert raised.value.status == 404


async def test_send_and_stream_outlast_a_restart_of_the_bridge(stage, client):
    settings = json.dumps({"host": "127.0.0.1", "port": int(stage.url.rpartition(":")[2])})
    await stage.site.store.write(lambda tx: tx.run("UPDATE surfaces SET settings = ?", settings))
    stage.will(*[Step(text="one two", chunks=2, hold=(hold := asyncio.Event()))] * 2)
    frames = []
    sending = asyncio.ensure_future(asyncio.to_thread(client.send, "ada", "hi", conversation="other"))
    streaming = asyncio.ensure_future(
        asyncio.to_thread(lambda: [frames.append(f) for f in client.stream("ada", "hi")])
    )
    await eventually(
        lambda: len(stage.model.requests) == 2 and any(frame["type"] == "delta" for frame in frames)
    )
    await stage.fleet.kill("surface/bridge/head")
    hold.set()
    await streaming
    assert (await sending).reply == frames[-1]["reply"] == "one two"
    assert [frame["type"] for frame in frames if "seq" in frame] == ["message", "assistant", "turn_ended"]


async def test_send_status_and_log(stage, populace):
    stage.will("[bold]plain\x1b[2J[/bold]")
    assert (await populace("send", "ada", "hi")).stdout == "[bold]plain[2J[/bold]\n"
    assert json.loads((await populace("status", "--json")).stdout)["entities"][0]["state"] == "awake"
    assert (
        "turn_ended" in (logged := (await populace("log", "ada", "-n", "1")).stdout)
        and logged.count("\n") == 1
    )
    stage.will(Step(status=401, error="bad key"))
    failed = await populace("send", "ada", "hi")
    assert (failed.returncode, "bad key" in failed.stderr) == (1, True)


async def test_a_mistake_gets_a_message_and_no_traceback(populace, tmp_path):
    for result, says in (
        (await populace("send", "nobody", "hi"), "no Entity"),
        (await populace("status", POPULACE_URL="", POPULACE_HOME=str(tmp_path / "empty")), "populace up"),
    ):
        assert (result.returncode, says in result.stderr, "Traceback" in result.stderr) == (2, True, False)


async def test_chat_shows_tool_activity_and_markdown(stage, populace):
    stage.will(calls("current_time"), "It is **late**.")
    shown = (await populace("chat", "ada", input="what time is it?\n")).stdout
    assert "→ current_time" in shown and "UTC" in shown and "It is late." in shown


async def test_token_and_approvals(stage, populace):
    await stage.declare(
        grants=["current_time"], approval={"enabled": True, "requires_approval": ["current_time"]}
    )
    token = (await populace("token", "create", "visitor", "--entity", "ada")).stdout.strip()
    stage.will(calls("current_time"))
    sending = asyncio.ensure_future(populace("send", "ada", "hi", POPULACE_TOKEN=token))
    id = (await stage.question())["id"]
    assert id in (await populace("approvals")).stdout
    await populace("approvals", "approve", id)
    assert "UTC" in (await sending).stdout
    await populace("token", "revoke", (await stage.api("GET", "/api/tokens"))["tokens"][0]["id"])
    assert (await populace("status", POPULACE_TOKEN=token)).returncode == 2


@given(st.lists(st.text("a\r\u2028😀", min_size=1).map(str.encode)), st.integers(1, 9))
def test_lines_are_the_same_however_the_stream_is_cut(lines, size):
    sent = b"".join(line + b"\n\n" for line in lines)
    assert list(_lines(sent[at : at + size] for at in range(0, len(sent), size))) == lines


async def test_a_file_is_named_in_the_terminal_and_can_be_saved(stage, populace, tmp_path):
    file = attachments.keep(stage.site.home.folder("ada"), "ann", "otter.png", b"a picture")
    origin = Origin(conversation="main", person=OPERATOR, role="operator")
    await messages.accept(stage.site, "ada", "n", NOTICE, {"text": "Look", "files": [asdict(file)]}, origin)
    (notice,) = await eventually(lambda: stage.events("notice"))
    assert "[otter.png] Look" in (await populace("log", "ada")).stdout

    saving = ("download", "ada", str(notice["seq"]), "--out", str(tmp_path))
    assert (await populace(*saving)).stdout == f"{tmp_path / 'otter.png'}\n"
    assert (tmp_path / "otter.png").read_bytes() == b"a picture"
    assert "exists" in (await populace(*saving)).stderr
    assert "has no files" in (await populace("download", "ada", "99")).stderr
