"""Each word of the person who is erased has `quokka` in it, and each of anyone else's `walrus`."""

import asyncio
import itertools
import json
import zipfile
from functools import partial
from pathlib import Path

import pytest

from cluster.scripted import Step
from entities.capabilities.archive.tables import every_table
from entities.capabilities.execution.executor.server import serving
from entities.capabilities.execution.personal import personal_workspace
from entities.capabilities.privacy import erasing, finding, jobs
from entities.capabilities.privacy.actor import NAME
from populace.testing import calls, eventually
from tests.entities.capabilities.privacy.conftest import ROOM, Speaker
from tests.support.command import Command, holding
from tests.support.goals import Coding
from tests.support.ray_fleet import RayFleet
from tests.support.workbench import TOKEN, need_sandbox
from tests.support.world import create

GRANTS = ["memory", "journal", "reminders", "automations", "projects", "entity:bo"]


async def live_a_little(stage, ann, bob):
    await stage.declare("bo")
    await stage.declare(grants=GRANTS, session_recorder={"enabled": True})
    for who, word in ((ann, "quokka"), (bob, "walrus")):
        await who.say(f"hello {word}", name=f"{word}-name", context=f"{word} context")
        await who.use("remember", text=f"owns a {word} farm")
        await who.use("remember", text=f"the {word} fair is in May", shared=True)
        await who.use("write_journal", content=f"met the {word} keeper")
        await who.use("set_reminder", message=f"feed the {word}", when="in 2 hours")
        await who.use(
            "create_automation", name=word, description=f"count each {word}", schedule="every day at 9am"
        )
        await who.use("search_past_conversations", query=word)
        await who.attach(f"{word} ledger")
        await who.say(f"to bo about {word}", to="bo")
        await who.in_room(f"room {word}", calls("write_journal", content=f"room diary {word}"), "noted")
        await who.in_room("more", calls("remember", text=f"brings a {word} to the room"), "noted")
    await bob.say("when is the fair?", calls("recall", query="fair"), "the quokka fair is in May")
    await bob.in_room("what was said?", calls("search_past_conversations", query="room"), "some things")
    await bob.in_room("I agree", context="It is a reply to: room quokka")
    await bob.in_room("", "they spoke of a quokka", kind="compact")
    await stage.api("POST", "/api/entities/ada/recordings")
    await bob.in_room("later walrus")


async def words_of(stage, person):
    events = await stage.events(person=person)
    return [event["text"] for event in events if event["type"] == "message"]


@pytest.mark.on_both_stores
async def test_none_of_their_words_is_left_and_everyone_elses_are_whole(
    stage, ann, bob, populace, database_url, query
):
    await live_a_little(stage, ann, bob)
    home, bobs = stage.site.home.root, await words_of(stage, "bob")
    await stage.api(
        "POST",
        "/api/entities/ada/recordings/1/snapshots/{}/resume".format(
            (await stage.events("turn_ended", person="ann"))[0]["seq"]
        ),
        {"conversation": "copy"},
    )
    (workspace := personal_workspace(home / "entities/ada", "ann") / "closed").mkdir(parents=True)
    (workspace / "quokka.txt").write_text("quokka")
    workspace.chmod(0o500)
    spent = (await stage.api("GET", "/api/entities/bo/spend"))["spend"]
    tokens = sum(
        event["usage"]["input_tokens"]
        for event in await stage.events()
        if event["type"] in ("assistant", "compacted")
    )
    assert len(holding("quokka", home, database_url)) >= 5

    assert (await stage.http.delete("/api/people/anne")).status_code == 404
    assert "Erased all data of ann" in await populace("erase", "ann", "--yes")

    assert holding("quokka", home, database_url) == []
    assert await words_of(stage, "bob") == bobs
    assert await words_of(stage, ROOM) == ["room walrus", "more", "what was said?", "I agree", "later walrus"]
    memories = (await stage.api("GET", "/api/entities/ada/memories"))["memories"]
    assert len(memories) == 3 and all("walrus" in memory["text"] for memory in memories)
    assert "met the walrus keeper" in await bob.use("read_journal")
    assert "room diary walrus" in (home / "entities/ada/journal.md").read_text()
    assert "hello walrus" in await bob.use("search_past_conversations", query="hello")
    assert len(await query("SELECT id FROM routines")) == 1
    assert len(await query("SELECT id FROM inbox WHERE due_at IS NOT NULL")) == 2
    assert any("/files/" in name for name in holding("walrus ledger", home))

    await bob.in_room("and now?")
    request = json.dumps(stage.model.requests[-1])
    assert "quokka" not in request and "room walrus" in request
    await ann.say("hello again")
    assert "quokka" not in json.dumps(stage.model.requests[-1])

    assert (await stage.api("GET", "/api/entities/bo/spend"))["spend"] == spent
    rows = (await stage.api("GET", "/api/spend", by="person", entity="ada"))["rows"]
    assert [row["person"] for row in rows] == ["", "ann", "bob"] and sum(
        row["input_tokens"] for row in rows
    ) > tokens
    assert await query("SELECT author FROM audit WHERE action = 'person.erased' AND subject = 'ann'") == [
        "token:operator"
    ]


async def test_the_search_index_keeps_no_trace(stage, ann, query):
    await stage.declare(grants=["memory"])
    await ann.use("remember", text="owns a quokka farm")
    await ann.use("search_past_conversations", query="quokka")
    assert await query("SELECT term FROM search_terms")
    await stage.api("DELETE", "/api/people/ann")
    assert await query("SELECT term FROM search_terms") == []
    assert "memory 2" in await ann.use("remember", text="is new here")


async def test_a_person_goes_with_their_accounts_tokens_goals_worlds_and_servers(stage, environ, query):
    tools = {"execution": {"allow_local": True}}
    await stage.declare(grants=["sandbox", "code_task", "spatial", "memory"], tools=tools)
    issued = [
        await stage.api("POST", "/api/tokens", {"name": name, "role": "operator"})
        for name in ("quokka", "spare")
    ]
    first, second = (
        Speaker(stage, f"token:{each['id']}", {"Authorization": f"Bearer {each['token']}"}) for each in issued
    )
    await second.use("remember", text="the spare quokka")
    person = (await stage.api("POST", f"/api/people/{first.person}/accounts", {"account": second.person}))[
        "id"
    ]
    await first.use("ar_world", command="apply", payload={"operations": [create("quokka")]})
    await stage.use("ar_world", command="apply", payload={"operations": [create("walrus")]})
    stage.site.home.folder("ada").mkdir(parents=True, exist_ok=True)
    Coding(stage, stage.site.home.folder("ada") / "workspace")
    goal = await stage.http.post(
        "/api/entities/ada/code-tasks", json={"objective": "Draw a quokka."}, headers=first.headers
    )
    await eventually(lambda: any(stage.site.home.folder("ada").glob("workspace/code_tasks/*quokka*")))
    player = await stage.api("POST", "/api/tokens", {"name": "p", "role": "player", "entities": ["ada"]})
    await stage.site.store.write(
        lambda tx: tx.run(
            "INSERT INTO servers VALUES ('own', 'api', ?, '{\"url\": \"https://quokka.example/mcp\"}', '/')",
            f"token:{player['id']}",
        )
    )

    for id in (second.person, f"token:{player['id']}"):
        assert (await stage.api("DELETE", f"/api/people/{id}"))["done"]

    assert holding("quokka", stage.site.home.root) == []
    assert (await stage.http.get(f"/code-tasks/{goal.json()['task_id']}")).status_code == 404
    assert "walrus" in json.dumps(await stage.api("GET", "/api/entities/ada/world"))
    for who in (first, second):
        assert (await stage.http.get("/api/entities", headers=who.headers)).status_code == 401
    assert person not in await query("SELECT id FROM people")


async def test_one_conversation_goes_with_what_came_of_it(stage, ann, populace, query):
    await stage.declare("bo")
    await stage.declare(grants=GRANTS)
    for where, word in (("secret", "quokka"), ("main", "walrus")):
        await ann.attach(f"{word} ledger", conversation=where)
        await ann.attach("in both", conversation=where)
        await ann.use("remember", where, text=f"owns a {word} farm")
        await ann.use("write_journal", where, content=f"met the {word} keeper")
        await ann.use("create_automation", where, name=word, description=word, schedule="every day at 9am")
        stage.script = lambda request: "ok"
        await ann.say("ask bo", calls("message_entity", to="bo", text=f"about {word}"), conversation=where)
        await eventually(lambda: nothing_runs(query))
    await ann.use("search_past_conversations", query="please file")

    assert "--yes" in await populace("erase", "ann", code=2)
    assert (await stage.http.delete("/api/people/ann?conversation=other")).status_code == 404
    assert (await stage.http.delete("/api/people/ann?conversation=")).status_code == 400
    await populace("erase", "ann", "--conversation", "secret", "-y")

    home = stage.site.home.root
    assert holding("quokka", home) == []
    for kept in ("walrus ledger", "in both"):
        assert any("/files/" in name for name in holding(kept, home))
    assert await query("SELECT text FROM memories WHERE text IS NOT NULL") == ["owns a walrus farm"]
    assert "walrus keeper" in await ann.use("read_journal")
    assert [event["text"] for event in await stage.events("message", to="bo")] == ["about walrus"]
    assert len(await query("SELECT id FROM routines")) == 1


async def test_work_that_waits_goes_too_and_a_declared_routine_stays(stage, ann, query):
    routine = {"description": "Look around.", "schedule": "every day at 9am"}
    approval = {"enabled": True, "requires_approval": ["remember"]}
    await stage.declare(
        grants=["memory", "ambient", "projects"], approval=approval, routines={"rounds": routine}
    )
    await stage.use("start_ambient_mode", focus="quokka")
    stage.will(Step(status=400, error="no quokka"))
    assert (await stage.send("fail"))["status"] == "failed"
    assert any(name.endswith("entity.log") for name in holding("error", stage.site.home.root))
    stage.will(calls("remember", text="quokka"))
    await stage.send("remember it", wait=0)
    await stage.question()

    assert (await stage.api("DELETE", "/api/people/token:operator"))["done"]

    assert holding("quokka", stage.site.home.root) == []
    assert (stage.site.home.folder("ada") / "logs/entity.log").read_text() == ""
    assert (await stage.api("GET", "/api/approvals"))["approvals"] == []
    (timer,) = await query("SELECT id FROM inbox WHERE due_at < ?", finding.PARKED)
    assert [json.loads(body)["timer"] for body in await query("SELECT body FROM routines")] == [timer]
    assert (await stage.send("hello"))["reply"] == "heard: hello"


async def test_their_workspace_on_an_executor_is_tried_until_it_is_gone(stage, ann, bob, environ, tmp_path):
    need_sandbox(environ)
    environ["EXECUTOR_TOKEN"] = TOKEN
    executor = partial(serving, tmp_path / "executor", TOKEN, environ, confined=True, host="127.0.0.1")
    async with executor(port=0) as port:
        tools = {"execution": {"base_url": f"http://127.0.0.1:{port}", "timeout": 1}}
        await stage.declare(grants=["sandbox"], approval={"trusted": ["sandbox"]}, tools=tools)
        await ann.use("write_file", path="diary", content="quokka")
        await bob.use("write_file", path="diary", content="walrus")
    path = f"/api/erasures/{(await stage.api('DELETE', '/api/people/ann', wait=0))['id']}"

    async def failure():
        return (await stage.api("GET", path, wait=0))["error"]

    assert "executor" in await eventually(failure)
    assert holding("quokka", stage.site.home.root) == [] != holding("quokka", tmp_path / "executor")
    async with executor(port=port):
        stage.skip(jobs.RETRY_SECONDS)
        assert (await stage.api("GET", path))["done"]
    assert holding("quokka", tmp_path / "executor") == [] != holding("walrus", tmp_path / "executor")


async def nothing_runs(query):
    return not await query("SELECT id FROM inbox WHERE due_at IS NOT NULL AND kind <> 'timer'")


@pytest.mark.parametrize("speaks", ["ann", "bob"])
async def test_a_turn_under_way_writes_nothing_of_theirs_afterwards(stage, ann, bob, speaks):
    await stage.declare()
    await ann.in_room("room quokka")
    asked, erased = asyncio.Event(), asyncio.Event()

    async def repeat_all(request):
        asked.set()
        await erased.wait()
        return " ".join(str(message["content"]) for message in request["messages"][1:])

    stage.script = repeat_all
    talking = asyncio.ensure_future({"ann": ann, "bob": bob}[speaks].in_room("well?"))
    await asked.wait()
    assert (await stage.api("DELETE", "/api/people/ann"))["done"]
    erased.set()
    await (talking if speaks == "bob" else bob.in_room("well?"))
    talking.cancel()
    assert "well?" in (await stage.events("assistant"))[-1]["text"]
    assert holding("quokka", stage.site.home.root) == []


@pytest.mark.on_both_stores
async def test_it_survives_crash_after_crash(stage, ann, bob, monkeypatch, database_url, query):
    await live_a_little(stage, ann, bob)
    bobs, take = await words_of(stage, "bob"), erasing.Erasing._take
    await stage.fleet.kill("supervisor")
    id = await jobs.accept(stage.site, "ann", None, None, "token:operator")
    (job,) = await stage.site.store.read(lambda tx: tx.all("SELECT * FROM erasures"))

    def crash_before_its_commit(step, tx):
        again = step(tx)
        next(allowed)
        return again

    def take_until_the_crash(it, steps):
        return take(it, [partial(crash_before_its_commit, step) for step in steps])

    with monkeypatch.context() as patch:
        patch.setattr(erasing, "TRANSACTION_SECONDS", 0)
        patch.setattr(erasing.Erasing, "_take", take_until_the_crash)
        patch.setattr(jobs.people, "remove", lambda *_: {}["the last step"])
        for steps in itertools.count():
            allowed = (1 / left for left in range(steps, -1, -1))
            with pytest.raises((ZeroDivisionError, KeyError)) as crash:
                await jobs.erase(stage.site, job)
            if crash.type is KeyError:
                break
    assert steps > 10
    assert not (await stage.api("GET", f"/api/erasures/{id}", wait=0))["done"]

    stage.fleet.start("supervisor")
    assert (await stage.api("GET", f"/api/erasures/{id}"))["done"]
    assert holding("quokka", stage.site.home.root, database_url) == []
    assert await words_of(stage, "bob") == bobs
    assert await query("SELECT ids FROM erasures") == [None]


async def test_a_table_that_no_capability_speaks_for_is_erased_by_its_owner(stage, ann, query):
    await stage.declare()

    def pin(tx):
        tx.script(
            "CREATE TABLE pins (entity TEXT REFERENCES entities ON DELETE CASCADE, owner TEXT, text TEXT)"
        )
        tx.many("INSERT INTO pins VALUES ('ada', ?, ?)", [("ann", "quokka"), ("bob", "walrus")])

    await stage.site.store.write(pin)
    await stage.api("DELETE", "/api/people/ann")
    assert await query("SELECT text FROM pins") == ["walrus"]


async def test_every_table_has_been_thought_of(site):
    """A new table must have `owner` or `person`, or be seen to in a `personal_data.py`, or hold nobody's words."""
    seen_to = {
        "approvals",
        "caller_calls",
        "budget_refusals",
        "goals",
        "receipts",
        "routines",
        "outbox",
        "contacts",
    }
    seen_to |= {
        "strangers",
        "search_terms",
        "memory_vectors",
        "recordings",
        "servers",
        "mcp_secrets",
        "mcp_oauth",
    }
    seen_to |= {
        "mcp_listings",
        "people",
        "accounts",
        "tokens",
        "audit",
        "daily_use",
        "model_calls",
        "erasures",
    }
    the_entitys = {
        "entities",
        "grants",
        "revisions",
        "documents",
        "knowledge",
        "runtime_tools",
        "voices",
        "news",
    }
    the_entitys |= {"blender_projects", "blender_revisions", "presences", "surfaces", "bots"}
    wordless = {
        "fleet",
        "migrations",
        "capabilities",
        "actors",
        "search_progress",
        "exchanges",
        "ambient_auto_starts",
    }
    wordless |= {
        "fleet_spend",
        "spend_cursors",
        "model_cooldowns",
        "budget_warnings",
        "updates",
        "worlds",
        "retention",
    }
    wordless |= {"world_requests", "broadcasts", "deliveries", "gone_addresses", "chat_drafts"}
    by_owner = {
        name
        for name, table in (await site.store.read(finding.entity_tables)).items()
        if finding.theirs(table, ["x"])[0]
    }
    assert (await site.store.read(every_table)).keys() - by_owner - seen_to - the_entitys - wordless == set()


async def test_an_export_has_their_data_and_nobody_elses(stage, ann, bob, populace, tmp_path, query):
    await live_a_little(stage, ann, bob)
    (workspace := personal_workspace(stage.site.home.folder("ada"), "ann")).mkdir(parents=True)
    (workspace / "own.txt").write_text("quokka")
    (workspace / "key").symlink_to(stage.site.home.root / "token")

    await populace("export-person", "ann")

    with zipfile.ZipFile(tmp_path / "person.zip") as archive:
        entries = {name: archive.read(name).decode() for name in archive.namelist()}
    assert "walrus" not in str(entries) and stage.token not in str(entries)
    assert json.loads(entries["person.json"])["name"] == "quokka-name"
    for name, text in {
        "ada/events.jsonl": "room quokka",
        "bo/events.jsonl": "to bo about quokka",
        "ada/memories.jsonl": "owns a quokka farm",
        "ada/journal.jsonl": "met the quokka keeper",
        "ada/routines.jsonl": "count each quokka",
        "ada/waiting.jsonl": "feed the quokka",
    }.items():
        assert text in entries[name]
    assert {Path(name).name: text for name, text in entries.items() if name.endswith(".txt")} == {
        "notes.txt": "quokka ledger",
        "own.txt": "quokka",
    }
    assert await query("SELECT subject FROM audit WHERE action = 'person.exported'") == ["ann"]
    assert (await stage.http.get("/api/people/nobody/export")).status_code == 404


async def test_a_fleet_that_is_stopped_is_erased_too(stage, ann, bob):
    await stage.declare(grants=["memory"])
    await ann.use("remember", text="owns a quokka farm")
    await bob.say("walrus")
    await stage.fleet.close()
    await Command(stage.site.home.root)("erase", "ann", "--yes")
    assert holding("quokka", stage.site.home.root) == [] != holding("walrus", stage.site.home.root)


@pytest.mark.ray
async def test_on_ray_a_backup_restores_and_an_erasure_outlives_its_actor(tmp_path):
    async with RayFleet(tmp_path) as fleet:
        await fleet.declare(grants=["memory", "journal"])
        ann, bob = Speaker(fleet, "ann"), Speaker(fleet, "bob")
        await ann.use("remember", text="owns a quokka farm")
        await ann.use("write_journal", content="met the quokka keeper")
        await bob.say("walrus")
        assert (await fleet.run("populace", "backup", "fleet.zip")).returncode == 0

        job = await fleet.api("DELETE", "/api/people/ann", wait=0)
        for process in fleet.processes():
            if NAME in " ".join(process.cmdline()):
                process.kill()
        assert (await fleet.api("GET", f"/api/erasures/{job['id']}", wait=120))["done"]
        logs = Path(fleet.env["RAY_TMPDIR"], "ray/session_latest/logs")
        assert holding("quokka", fleet.home) == holding("quokka", logs) == []
        assert (await bob.say("still here"))["reply"] == "heard: still here"
        assert await words_of(fleet, "bob") == ["walrus", "still here"]
    assert "events: " in await Command(tmp_path / "again")("restore", tmp_path / "fleet.zip")
    assert holding("quokka", tmp_path / "again")


async def test_a_name_is_never_taken_for_an_id(stage, populace):
    await stage.declare()
    made = await stage.api("POST", "/api/tokens", json={"name": "t", "person": "Bob", "role": "operator"})
    stage.will("One.", "Two.", "Three.")
    headers = {"Authorization": f"Bearer {made['token']}"}
    await stage.http.post("/api/entities/ada/messages", json={"text": "quokka"}, headers=headers)
    await stage.send("walrus", person="p7", name="Zed")
    assert "quokka" in await populace("log", "ada", "--person", "bob")
    assert (await stage.api("GET", "/api/spend", person="Bob"))["rows"]

    assert (await stage.http.delete("/api/people/Zed")).status_code == 404
    await stage.send("otter", person="Bob")
    assert "quokka" not in await populace("log", "ada", "--person", "Bob")
    for refused in (
        await stage.http.delete("/api/people/Bob"),
        await stage.http.get("/api/people/Bob/export"),
    ):
        assert refused.status_code == 409 and made["person"] in refused.text
    await populace("erase", "guest:Bob", "--yes")
    assert [event["text"] for event in await stage.events("message")] == ["quokka", "walrus"]
