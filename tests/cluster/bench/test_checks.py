"""A subject that skips work gets no figure."""

import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import aiohttp
import pytest

from cluster.bench import model, turn
from cluster.bench.measures import Measures, Sizes
from cluster.bench.peer import SCRIPTS, peer
from cluster.bench.work import Failed, Question

TIME = "It is 09:00 UTC on Monday."
FRAMEWORK = """
import asyncio, json, sqlite3, sys, urllib.request
from driver import current_time, serve

url, db = sys.argv[1], sqlite3.connect(sys.argv[2])
db.execute("CREATE TABLE IF NOT EXISTS messages (id, body)")
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

def keep(id, **message):
    with db:
        db.execute("INSERT INTO messages VALUES (?, ?)", (id, json.dumps(message) + " " * 4000))

def complete(id):
    messages = [json.loads(body) for body, in db.execute("SELECT body FROM messages WHERE id = ?", (id,))]
    body = json.dumps({"messages": messages[0:], "tools": []}).encode()
    lines = opener.open(url + "/chat/completions", body)
    return [c["delta"] for line in lines if b"{" in line for c in json.loads(line[6:])["choices"]]

async def stream(id, question):
    print("a line of its log")
    keep(id, role="user", content=question)
    keep(id, role="tool", tool_call_id=complete(id)[0]["tool_calls"][0]["id"], content=await current_time())
    reply = "".join(delta.get("content", "") for delta in complete(id))
    keep(id, role="assistant", content=reply)
    yield reply

asyncio.run(serve(stream))
"""


def framework(folder, source=FRAMEWORK):
    shutil.copy(SCRIPTS / "driver.py", folder)
    (script := folder / "framework.py").write_text(source)
    return script


def history(turns):
    for number in range(1, turns + 1):
        question = Question(number, whole=True)
        yield {"role": "user", "content": question.text}
        yield {"role": "tool", "tool_call_id": "c", "content": TIME}
        yield {"role": "assistant", "content": question.reply}


def request(messages):
    return json.dumps({"messages": messages, "tools": [{}]}).encode()


@pytest.mark.parametrize("lost", range(6))
def test_the_model_refuses_a_history_that_lacks_any_message(lost):
    messages = list(history(3))[:-1]
    pieces, _ = model.answer(request(messages))
    assert len(pieces) == 40
    del messages[lost]
    with pytest.raises(ValueError, match="lacks its whole history"):
        model.answer(request(messages))


def test_the_model_refuses_a_tool_that_failed_and_a_stranger():
    asked, result, _ = history(1)
    with pytest.raises(ValueError, match="did not give its result"):
        model.answer(request([asked, result | {"content": "Error: no such tool"}]))
    with pytest.raises(ValueError, match="no question"):
        model.answer(request([{"role": "user", "content": "hello"}]))


async def test_an_entity_takes_checked_turns_through_the_bridge(stage):
    headers = {"Authorization": f"Bearer {stage.token}"}
    async with model.process() as (url, _), aiohttp.ClientSession(stage.url, headers=headers) as session:
        await stage.api("PUT", "/api/entities/ada", turn.declaration(url, "ada"))
        for number in (1, 2):
            timing = await turn.ask(session, "ada", Question(number, pace_ms=number - 1, whole=True))
            assert 0 < timing.first_text_seconds <= timing.seconds
        with pytest.raises(Failed, match="lacks its whole history"):
            await turn.ask(session, "ada", Question(9, whole=True))

        await stage.declare("bob", grants=["current_time"])
        with pytest.raises(Failed, match="wrong reply"):
            await turn.turn(session, "bob")
        stage.script = turn.script
        assert await turn.turn(session, "bob") > 0


async def test_a_peer_is_measured_across_restarts(tmp_path):
    samples, sizes = defaultdict(list), Sizes(turns=22, entities=2, crowd_turns=2, pace_ms=1, wakes=2)
    async with model.process() as (url, pid), peer(Path(sys.executable), framework(tmp_path), url) as subject:
        measures = Measures(subject, sizes, samples, pid)
        for measure in (measures.wake, measures.conversation, measures.crowd, measures.paced):
            await measure()
        (process,) = subject.processes()
    assert not process.is_running()
    counts = {"wake_ms": 2, "each_turn_ms": 22, "early_ms": 20, "late_ms": 10, "turns_a_second": 1}
    assert {figure: len(samples[figure]) for figure in counts} == counts
    assert len(samples["paced_ms"]) == 6 and min(samples["paced_ms"]) >= 39
    assert samples["store_kib_a_turn"] == [pytest.approx(13, abs=2)]
    assert samples["store_growth"] == [pytest.approx(1, abs=0.15)]


@pytest.mark.parametrize(
    ("honest", "cheat", "error"),
    [("messages[0:]", "messages[-2:]", "process ended"), ("yield reply", "yield reply[:-5]", "wrong reply")],
)
async def test_a_peer_that_cuts_the_history_or_the_reply_fails(tmp_path, honest, cheat, error):
    script = framework(tmp_path, FRAMEWORK.replace(honest, cheat))
    async with model.process() as (url, _), peer(Path(sys.executable), script, url) as subject:
        with pytest.raises(Failed, match=error):
            await subject.talk(["one"], 2)
