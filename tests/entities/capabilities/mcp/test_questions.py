import asyncio
import re
import socket
from contextlib import asynccontextmanager

import pytest
import uvicorn

from entities.capabilities.mcp import toolbox
from entities.capabilities.mcp.forms import verbatim
from entities.capabilities.mcp.questions import Asker
from entities.capabilities.mcp.reach import call_tool
from populace.testing import calls, eventually
from tests.support.mcp_asking_server import restaurant
from tests.support.mcp_fleet import LOOPBACK, McpFleet
from tests.support.mcp_http import HttpServer
from tests.support.mcp_server import Script


@asynccontextmanager
async def serving(stage, folder, path, **settings):
    """Over SSE, as over stdio, a question does not say which call it is about."""
    server = restaurant()
    app = server.sse_app() if path == "sse" else server.streamable_http_app()
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.1, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(web.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
        await McpFleet(stage.site, folder / "project").declare(
            LOOPBACK | {"mcp_servers": {"s": {"url": url, **settings}}},
            ada={"inference": stage.inference, "grants": ["mcp:s"]},
        )
        try:
            yield server
        finally:
            await stage.fleet.kill("mcp/s")
            web.should_exit = True
            await task


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(toolbox, "FIRST_WAIT_SECONDS", 90)


@pytest.fixture
async def server(stage, tmp_path):
    async with serving(stage, tmp_path, "mcp") as server:
        yield server


async def ask(stage, tool="book", **arguments):
    """Returns what the person is told, and the question's id."""
    stage.will(calls(f"mcp_s_{tool}", **arguments))
    reply = (await stage.send("book a table"))["reply"]
    return reply, id_in((await stage.events("tool_result"))[-1]["text"])


def id_in(text):
    return re.search(r"question (\w+)", text)[1]


async def answer(stage, id, action="accept", **values):
    return await stage.use("mcp_s_answer_question", question=id, action=action, values=values)


def person(name, turn="1", room=None):
    return Asker("ada", name, room or name, "main", turn, True)


async def test_a_question_is_a_reply_and_the_next_message_answers_it(stage, server):
    reply, id = await ask(stage)
    assert reply == (
        "The MCP server s asks:\n\nWhich table, number 1?\n\n- Guests: How many are coming\n"
        "- Outside (optional; yes or no; default: no)\n\nAnswer within 10 minutes, or decline."
    )
    await stage.fleet.kill("entity/ada")
    refused = await answer(stage, id, guests=20, colour="red")
    assert refused["is_error"]
    assert all(part in refused["text"] for part in ("still open", "maximum of 8", "`colour` is not a field"))
    assert "How many are coming" in str(stage.model.requests[-1]["messages"])
    assert "booked guests=2 outside=False" in (await answer(stage, id, guests=2))["text"]
    assert "no such question" in (await answer(stage, id, guests=3))["text"]


async def test_one_call_asks_twice_and_is_declined_once(stage, server):
    _, first = await ask(stage, times=2)
    second = id_in((await answer(stage, first, "decline"))["text"])
    stage.steps.clear()  # the question ended the turn
    assert "number 2?" in (await stage.events("said"))[-1]["text"]
    assert "decline; booked guests=1" in (await answer(stage, second, guests=1))["text"]


async def test_nobody_else_answers_and_the_model_cannot_before_the_person_has(stage, server):
    _, id = await ask(stage)
    stage.will(
        calls("mcp_s_answer_question", question=id, action="accept", values={"guests": 8}),
        lambda request: request["messages"][-1]["content"],
    )
    other = await stage.http.post(
        "/api/entities/ada/messages", json={"text": "8", "wait": 60}, headers=await stage.headers_of("guest")
    )
    assert "Only the person who was asked" in other.json()["reply"]
    assert "Which table" not in str(stage.model.requests[-1])
    assert "booked guests=2" in (await answer(stage, id, guests=2))["text"]

    (asked,) = (await call_tool(stage.site.fleet, "mcp/s", "book", {}, asker=person("a"))).questions
    early = await stage.fleet.actor("mcp/s", object).answer(person("a"), asked.id, "accept", {"guests": 1})
    assert "has not answered yet" in early.text


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("Is 2 enough?", "Is 2 enough?"),
        ("2*3*4?", "```\n2*3*4?\n```"),
        ("[a](b) ```", "````\n[a](b) ```\n````"),
    ],
)
def test_a_servers_words_are_not_read_as_markdown(words, shown):
    assert verbatim(words) == shown


async def test_an_unanswered_question_is_cancelled(stage, server):
    _, id = await ask(stage)
    stage.skip(601)
    late = (await answer(stage, id, guests=2))["text"]
    assert re.search(r"no answer came in 10 minutes.*too late.*\ncancel", late, re.S)


async def test_the_time_that_a_person_takes_is_not_the_calls(stage, server):
    _, id = await ask(stage)
    connection = stage.fleet.live["mcp/s"]
    (call,) = connection._questions._asked[id].calls
    assert call.limit[0].when() is None


async def test_with_nobody_to_ask_the_model_is_told(stage, server):
    outcome = await call_tool(stage.site.fleet, "mcp/s", "book", {})
    assert "nobody is here to answer it. It was: Which table" in outcome.text
    assert outcome.text.endswith("cancel")


async def test_a_link_goes_to_one_person_and_to_no_group(stage, server):
    reply, id = await ask(stage, "pay")
    assert "https://pay.test/1" in reply
    assert "accept" in (await answer(stage, id))["text"]
    outcome = await call_tool(stage.site.fleet, "mcp/s", "pay", {}, asker=person("a", room="group"))
    assert "this is a group" in outcome.text and "pay.test" not in outcome.text


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_question_beside_anothers_call_reaches_its_asker_or_nobody(stage, tmp_path, path):
    async with serving(stage, tmp_path, path) as server:
        waiting = asyncio.create_task(call_tool(stage.site.fleet, "mcp/s", "wait", {}, asker=person("b")))
        await eventually(server.busy.is_set)
        mine = await call_tool(stage.site.fleet, "mcp/s", "book", {}, asker=person("a"))
        server.free.set()
        theirs = await waiting
        assert not theirs.questions and "table" not in theirs.text
        if path == "sse":
            assert "did not say whom it meant" in mine.text
            mine = await call_tool(stage.site.fleet, "mcp/s", "book", {}, asker=person("a"))
        assert mine.questions[0].words.startswith("Which table")


async def test_two_calls_of_one_person_both_get_their_results(stage, tmp_path):
    async with serving(stage, tmp_path, "sse") as server:
        waiting = asyncio.create_task(call_tool(stage.site.fleet, "mcp/s", "wait", {}, asker=person("a")))
        await eventually(server.busy.is_set)
        outcomes = [await call_tool(stage.site.fleet, "mcp/s", "book", {}, asker=person("a")), await waiting]
        assert sum(bool(each.questions[0].words) for each in outcomes) == 1
        server.free.set()
        actor, id = stage.fleet.actor("mcp/s", object), outcomes[0].questions[0].id
        done = await actor.answer(person("a", "2"), id, "accept", {"guests": 4})
        assert done.text == "waited\n\nbooked guests=4 outside=False"


async def test_resources_and_prompts_are_read_through_tools(stage, server):
    listed = (await stage.use("mcp_s_list_resources"))["text"]
    assert all(part in listed for part in ("menu://today", "What is served", "menu://dish/{name}"))
    assert "Soup" in (await stage.use("mcp_s_read_resource", uri="menu://today"))["text"]
    assert "pie,9€" in (await stage.use("mcp_s_read_resource", uri="menu://dish/pie"))["text"]
    missing = await stage.use("mcp_s_read_resource", uri="menu://never")
    assert missing["is_error"] and "menu://never" in missing["text"]
    assert "stars" in (await stage.use("mcp_s_list_prompts"))["text"]
    prompt = await stage.use("mcp_s_get_prompt", name="review", arguments={"stars": 5})
    assert "[user]\nWrite a review with 5 stars." in prompt["text"]


async def test_a_server_of_the_newest_protocol_asks_by_returning(stage, tmp_path):
    class Modern(Script):
        def answer(self, message):
            method, params = message["method"], message.get("params", {})
            result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            if method == "server/discover":
                result |= {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            elif method == "tools/list":
                result |= {"tools": self.tools}
            elif method != "tools/call":
                return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No"}}
            elif "inputResponses" in params:
                result |= {"content": [{"type": "text", "text": str(params["inputResponses"])}]}
            else:
                form = {"type": "object", "properties": {"guests": {"type": "integer"}}}
                request = {
                    "method": "elicitation/create",
                    "params": {"message": "?", "requestedSchema": form},
                }
                result = {"resultType": "input_required", "inputRequests": {"table": request}}
            return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    remote = HttpServer()
    remote.script, remote.sessions = Modern(["book"]), {None}
    await remote.start()
    await McpFleet(stage.site, tmp_path / "project").declare(
        LOOPBACK, ada={"inference": stage.inference, "mcp_servers": {"s": {"url": remote.url}}}
    )
    try:
        _, id = await ask(stage)
        assert "'content': {'guests': 2}" in (await answer(stage, id, guests=2))["text"]
    finally:
        await remote.stop()
