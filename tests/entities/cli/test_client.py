import asyncio
import json
import os
import subprocess
import sys
from dataclasses import asdict
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from cluster.scripted import Step
from entities.api import messages
from entities.base import attachments
from entities.base.origin import OPERATOR, Origin
from entities.cli.connection import each_of, lines_of
from entities.store.declarations import load_declaration
from entities.store.inbox import NOTICE
from entities.tools.tool import Arguments, Result, tool
from populace import AsyncClient, Client, PopulaceError, caller
from populace.testing import calls, eventually, told
from surfaces.bridge import client_source
from surfaces.bridge.routes import every_route
from tests.support.workbench import need_sandbox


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

    async def chunks():
        for at in range(0, len(sent), size):
            yield sent[at : at + size]

    assert list(each_of(lines_of(chunks()))) == lines


class Line(BaseModel):
    say: str
    coins: int = Field(ge=0)


def give(item: str, count: int = 1) -> dict:
    """Hand something over."""
    if item == "moon":
        raise ValueError("You have no moon.")
    return {"given": [item] * count, **asdict(caller())}


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_functions_are_tools_and_a_reply_is_a_model(stage, client, kind):
    both = Step(calls=[("give", {"item": "axe", "count": 2}), ("give", {"item": "moon"})])
    stage.will(both, '{"say": "Here", "coins": -1}', '{"say": "Here", "coins": 1}')
    options = {"output": Line, "tools": [give], "person": "ann"}
    if kind is Client:
        answer = await asyncio.to_thread(client.send, "ada", "An axe?", **options)
    else:
        async with AsyncClient(stage.url, stage.token) as fleet:
            answer = await fleet.send("ada", "An axe?", **options)
            assert [each["id"] async for each in fleet.entities()] == ["ada"]
            assert (await fleet.list_routines("ada"))["routines"] == []
    assert answer.data == Line(say="Here", coins=1)
    given, failed = sorted(await stage.events("tool_result"), key=lambda result: bool(result.get("is_error")))
    assert all(word in given["text"] for word in ('["axe","axe"]', '"person":"ann"', '"role":"guest"'))
    assert failed["is_error"] and "You have no moon." in failed["text"]


async def test_a_stream_runs_its_functions_too(stage, client):
    stage.will(calls("give", item="axe"))

    def take(bag: object, item: str, shop: asyncio.Lock) -> str:
        """Take it."""
        return f"{bag} has the {item} of {shop}"

    tools = [give, partial(take, "Ann", shop="Bo")]
    stage.will(calls("take", item="map", shop="mine"), calls("take", item="map"), "Take it.")
    frames = await asyncio.to_thread(lambda: list(client.stream("ada", "An axe?", tools=tools)))
    _, refused, taken = await stage.events("tool_result")
    assert refused["is_error"] and "Ann has the map of Bo" in taken["text"]
    assert frames[-1]["reply"] == "Take it." and "axe" in (await stage.events("tool_result"))[0]["text"]


def test_both_clients_have_a_typed_method_for_each_route():
    for name, source in client_source.sources().items():
        is_current = (client_source.FOLDER / name).read_text() == client_source.formatted(name, source)
        assert is_current, "Run `python -m surfaces.bridge.client_source`."
    assert {name for name in dir(Client) if name[0] != "_"} == {
        name for name in dir(AsyncClient) if name[0] != "_"
    }
    left = {route.handler.__name__ for route in every_route() if not hasattr(Client, route.handler.__name__)}
    pages = {"get_page", "list_pages", "get_asset", "get_library", "get_sandbox"}
    assert left == pages | {"stream_fleet", "stream_events", "stream_message", "stream_world"}


async def test_an_attached_file_is_read_in_the_sandbox_and_in_no_other_conversation(
    stage, populace, tmp_path
):
    need_sandbox(stage.site.environ)
    await stage.declare(grants=["sandbox"])
    (file := tmp_path / "my sales.csv").write_text("north,12\n")
    path = "/attachments/my sales.csv"
    reading = [("run_command", {"command": f"cat '{path}'; echo >> '{path}'"}), ("read_file", {"path": path})]
    stage.will(Step(calls=reading), "Read.", Step(calls=reading), "None.")
    assert (await populace("send", "ada", "Sum it", "--file", str(file))).stdout == "Read.\n"
    assert path in told(stage.model.requests[0])
    await stage.send(conversation="other")
    results = [each["text"] for each in await stage.events("tool_result")]
    assert ["north,12" in text for text in results] == [True, True, False, False]
    assert "Read-only" in "".join(results[:2])


async def test_send_names_the_files_that_come_back(stage, populace, give_tools):
    @tool(Arguments, repeatable=True)
    async def draw(ctx, _):
        """Draw."""
        return Result("Sent.", files=(attachments.keep(ctx.folder, "ann", "otter.png", b"a picture"),))

    await stage.declare(grants=give_tools(draw))
    stage.will(calls("draw"), "There.")
    assert (
        await populace("send", "ada", "Draw")
    ).stdout == "There.\n[otter.png] Save it with: populace download ada 3\n"


async def test_history_says_who_changed_what_and_rollback_returns(stage, populace):
    player = await stage.headers_of("player", name="Pat")
    await stage.http.put("/api/entities/ada", json={"name": "Eve"}, headers=player)
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["memory"]})
    await stage.send()
    rows = [line.split(None, 3)[::3] for line in (await populace("history", "ada")).stdout.splitlines()[1:]]
    assert [(number, " ".join(rest.split())) for number, rest in rows] == [
        ("1", "Operator declared, +current_time"),
        ("2", "Pat name"),
        ("3", "Operator +memory, -current_time"),
    ]
    assert "revision 4" in (await populace("rollback", "ada", "1")).stdout
    await stage.send()
    assert [each["revision"] for each in await stage.events("message")] == [3, 4]
    assert "You are Ada." in told(stage.model.requests[-1])
    assert (await stage.api("GET", "/api/entities/ada/tools"))["grants"] == ["current_time"]
    assert "name: Eve" in (await populace("history", "ada", "2")).stdout
    assert "no revision 9" in (await populace("rollback", "ada", "9")).stderr

    await populace("rollback", "ada", "2")
    assert (await stage.site.store.read(load_declaration, "ada")).has_players_words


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
