import asyncio
import json

import pytest
from typer.testing import CliRunner

from cluster.scripted import Step
from entities.base.messages import Image
from entities.capabilities.recording import spans
from entities.capabilities.recording.commands import command
from entities.tools.tool import Arguments, Result, tool
from populace.testing import calls, eventually
from tests.support.archives import apply, entries, exported, imported

ALL = "/api/entities/ada/recordings"
ON = {"enabled": True}


async def listed(stage, to="ada"):
    return (await stage.api("GET", f"/api/entities/{to}/recordings"))["recordings"]


async def sizes(stage, to="ada"):
    return [(each["number"], each["events"], each["ended_at"] is None) for each in await listed(stage, to)]


async def snapshots(stage, number=1):
    return (await stage.api("GET", f"{ALL}/{number}/snapshots"))["snapshots"]


async def refusal(stage, method, path, **options):
    response = await stage.http.request(method, path, **options)
    return f"{response.status_code} {response.json()['error']['message']}"


def unpacked(archive):
    """The ZIP's parts, with each snapshot's messages put together as the manual says."""
    files = entries(archive)
    assert sorted(files) == ["events.jsonl", "metadata.json", "snapshots.json"]
    found = {}
    for snapshot in json.loads(files["snapshots.json"]):
        earlier = found[snapshot["continues"]]["messages"] if snapshot["continues"] else []
        messages = earlier[: snapshot["messages_kept"]] + snapshot["messages_added"]
        found[snapshot["snapshot_id"]] = snapshot | {"messages": messages}
    events = [json.loads(line) for line in files["events.jsonl"].splitlines()]
    return events, found, json.loads(files["metadata.json"])


async def downloaded(stage, number=1):
    return (await stage.http.get(f"{ALL}/{number}/zip")).raise_for_status().content


def history(request):
    return [message for message in request["messages"] if message["role"] != "system"]


@pytest.mark.on_both_stores
async def test_recordings_follow_the_setting_wherever_it_stands(stage, tmp_path):
    files = {
        "default.yaml": {"inference": stage.inference},
        "templates/watched.yaml": {"session_recorder": ON},
        "ada.yaml": "name: Ada\nsession_recorder:",
        "bob.yaml": {"extends": "watched"},
        "cy.yaml": {"extends": "watched", "session_recorder": {"enabled": "false"}},
    }
    await apply(stage, folder := tmp_path / "fleet", files)
    await stage.send("before")
    assert [await sizes(stage, id) for id in ("ada", "bob", "cy")] == [[], [(1, 0, True)], []]
    assert "409 ada is not being recorded" in await refusal(stage, "POST", ALL)

    await apply(stage, folder, {"default.yaml": {"inference": stage.inference, "session_recorder": ON}})
    assert "409 The running recording holds nothing" in await refusal(stage, "POST", ALL)
    await stage.send("during")
    await apply(stage, folder, files | {"templates/watched.yaml": {"values": ["calm"]}})
    await stage.send("after")
    assert [await sizes(stage, id) for id in ("ada", "bob", "cy")] == [[(1, 3, False)], [], []]
    assert [snapshot["last_query"] for snapshot in await snapshots(stage)] == ["during"]

    guest = await stage.headers_of("player")
    for method, path in [("GET", ""), ("POST", ""), ("GET", "/1/zip"), ("POST", "/1/snapshots/6/resume")]:
        assert (await refusal(stage, method, ALL + path, headers=guest)).startswith("403")
    for path in ["2/events", "x/zip", f"{10**30}/events", "1/snapshots/3", "1/snapshots/5", "1/snapshots/9"]:
        assert (await refusal(stage, "GET", f"{ALL}/{path}")).startswith("404"), path


async def test_every_snapshot_is_what_the_model_read_and_resumes_as_that(stage):
    """Through calls, context, compactions and a reset, with another conversation in between."""
    await stage.declare(session_recorder=ON, grants=["current_time"], cognition={"max_context_tokens": 2400})
    stage.script = lambda body: Step(text="noted " * 40, reasoning="hm")
    last_read = []
    for turn in range(9):
        if turn % 3 == 1:
            stage.will(lambda body: calls("current_time") if body.get("tools") else "a summary")
        await stage.send(f"turn {turn} " + "word " * 200, context="just now" if turn == 2 else None)
        last_read.append(history(stage.model.requests[-1]))
        await stage.send("aside", conversation="other")
        await stage.send(f"filler {turn}")
        if turn == 6:
            await stage.api("POST", "/api/entities/ada/reset", {})
    assert len([event for event in await stage.events("compacted") if event["summary"]]) > 1

    taken = await snapshots(stage)
    _, zipped, _ = unpacked(await downloaded(stage))
    assert sorted(zipped) == [snapshot["snapshot_id"] for snapshot in taken] and len(taken) == 27
    await stage.api("POST", "/api/entities/ada/sleep")
    before = await stage.events(), len(stage.model.requests), await stage.api("GET", "/api/entities/ada")
    for id, snapshot in zipped.items():
        assert (await stage.api("GET", f"{ALL}/1/snapshots/{id}"))["messages"] == snapshot["messages"]
    assert before == (
        await stage.events(),
        len(stage.model.requests),
        await stage.api("GET", "/api/entities/ada"),
    )

    await stage.declare(
        session_recorder=ON, grants=["current_time"]
    )  # with room, so that nothing is compacted
    for turn, expected in enumerate(last_read):
        spend, asked = await stage.api("GET", "/api/overview"), len(stage.model.requests)
        resumed = await stage.api("POST", f"{ALL}/1/snapshots/{taken[3 * turn]['snapshot_id']}/resume", {})
        assert (await stage.api("GET", "/api/overview"))["spend"] == spend["spend"]
        assert len(stage.model.requests) == asked
        if turn % 2:
            await stage.api("POST", "/api/entities/ada/sleep")
        await stage.send(f"probe {turn}", conversation=resumed["conversation"])
        assert history(stage.model.requests[-1])[:-2] == expected
    assert (
        len(await stage.events("tool_result"))
        == len([e for e in before[0] if e["type"] == "tool_result"])
        > 0
    )


async def test_a_resumed_conversation_is_new_compacts_and_can_be_resumed_in_turn(stage):
    await stage.declare(session_recorder=ON)
    for turn in range(8):
        await stage.send(f"turn {turn}", person="eve")
    resume = f"{ALL}/1/snapshots/24/resume"
    await stage.send("mine")
    assert "409 The conversation 'main' exists" in await refusal(
        stage, "POST", resume, json={"conversation": "main"}
    )

    await stage.api("POST", "/api/entities/ada/pause")
    late = await stage.send("first", conversation="taken", wait=0)
    queued = await stage.api("POST", resume, {"conversation": "taken", "wait": 0})
    await stage.api("POST", "/api/entities/ada/resume")
    assert (queued["status"], (await stage.outcome(late))["status"]) == ("queued", "done")
    assert "exists" in (await stage.outcome(queued))["error"]

    await stage.api("POST", resume, {"conversation": "again", "person": "eve"})
    stage.will("they counted")
    await stage.api("POST", "/api/entities/ada/compact", {"conversation": "again", "person": "eve"})
    await stage.api("POST", "/api/entities/ada/sleep")
    await stage.send("go on", conversation="again", person="eve")
    read = json.dumps(history(stage.model.requests[-1]))
    assert "they counted" in read and "turn 7" in read and "turn 0" not in read
    last = (await snapshots(stage))[-1]
    shown = (await stage.api("GET", f"{ALL}/1/snapshots/{last['snapshot_id']}"))["messages"]
    assert [each["text"] for each in shown[:-1]] == [each["content"] for each in json.loads(read)]


async def test_the_timeline_is_paged_and_no_secret_is_in_it_or_the_zip(stage, environ, give_tools):
    class Login(Arguments):
        password: str

    @tool(Login)
    async def log_in(ctx, arguments):
        """Log in."""
        text = (
            f"DB_SECRET=hidden-3\nhost: db\nsaw hidden-4-from-env, {stage.token} and ftp://me:hidden-5@host/"
        )
        return Result(text, images=(Image("image/png", "aGlkZGVu"),))

    environ["OTHER_API_KEY"] = "hidden-4-from-env"
    await stage.declare(session_recorder=ON | {"max_events": 5}, grants=give_tools(log_in))
    stage.will(Step(calls=[("log_in", {"password": "hidden-2"})], reasoning="hidden-6"), "in")
    await stage.send("log in with api_key: hidden-1")

    first = await stage.api("GET", f"{ALL}/1/events", limit=4)
    rest = await stage.api("GET", f"{ALL}/1/events", limit=2, after=first["next"])
    timeline = first["events"] + rest["events"]
    assert rest["next"] is None
    assert [event["event_type"] for event in timeline] == [
        *("user.message", "model.response", "tool.call", "tool.started", "tool.result", "model.response"),
        "turn.ended",
    ]
    assert json.loads(timeline[2]["data"]["arguments"]) == {"password": "[redacted]"}
    assert "host: db" in timeline[4]["data"]["text"] and timeline[-1]["data"]["usage"]["input_tokens"] > 0
    assert timeline[4]["data"]["images"] == [{"media_type": "image/png", "bytes": 6}]

    events, zipped, metadata = unpacked(await downloaded(stage))
    assert events == timeline[1:] and (metadata["events"], metadata["events_left_out"]) == (5, 1)
    assert zipped[6]["tools_used"] == ["log_in"] and len(zipped[6]["messages"]) == 4
    everything = json.dumps(
        [timeline, zipped, await snapshots(stage), await stage.api("GET", f"{ALL}/1/snapshots/6")]
    )
    assert not [secret for secret in ("hidden", "aGlkZGVu", stage.token) if secret in everything]


@pytest.mark.on_both_stores
async def test_zips_are_saved_on_demand_at_shutdown_and_after_a_crash(stage):
    await stage.declare(session_recorder=ON | {"max_sessions_kept": 2})
    folder = stage.site.home.folder("ada") / "recordings"

    def saved():
        found = (unpacked(path.read_bytes()) for path in folder.iterdir())
        return {
            meta["recording"]: [each["last_query"] for each in taken.values()] for _, taken, meta in found
        }

    await stage.send("one")
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.touch()
    assert "400 Can't write" in await refusal(stage, "POST", ALL)
    folder.unlink()
    await stage.send("two")
    answer = await stage.api("POST", ALL)
    assert saved() == {2: ["two"]} and (folder.parent / answer["file"]).stat().st_mode & 0o077 == 0

    await stage.send("three")
    await stage.fleet.kill("entity/ada")
    await stage.fleet.kill("supervisor")
    stage.fleet.start("supervisor")
    await eventually(lambda: stage.site.store.read(lambda tx: not spans.unsaved(tx)))
    assert saved() == {1: ["one"], 2: ["two"]}

    await stage.send("four")
    await imported(stage, await exported(stage), replace=True)
    assert await sizes(stage) == [(3, 6, True), (2, 3, False), (1, 3, False)]
    await stage.fleet.live["supervisor"].close(5)
    assert saved() == {2: ["two"], 3: ["three", "four"]}
    assert [each.number for each in await stage.site.store.read(spans.of_entity, "ada")] == [4, 3, 2]


async def test_the_command(stage, tmp_path):
    async def run(*arguments):
        env = {"POPULACE_URL": stage.url, "POPULACE_TOKEN": stage.token, "COLUMNS": "200"}
        result = await asyncio.to_thread(
            CliRunner().invoke, command, list(map(str, arguments)), env=env, color=True
        )
        return str(result.exception or result.output)

    await stage.declare(session_recorder=ON)
    await stage.send("hello \x1b[31m")
    for arguments, expected in {
        ("save", "ada"): "Saved recording 1 as entities/ada/recordings/session-",
        ("list", "ada"): "running",
        ("events", "ada", 1): "model.response",
        ("snapshots", "ada", 1): "heard: hello",
        ("replay", "ada", 1, 3): "user: hello",
        ("resume", "ada", 1, 3, "--conversation", "again"): "again goes on",
        ("export", "ada", 1, tmp_path): "Exported",
        ("export", "ada", 1, tmp_path / "ada-recording-1.zip"): "pass --force",
        ("export", "ada", 9, tmp_path): "no recording 9",
    }.items():
        output = await run(*arguments)
        assert expected in output and "\x1b" not in output
    assert [unpacked(path.read_bytes())[2]["snapshots"] for path in tmp_path.glob("*.zip")] == [1]
