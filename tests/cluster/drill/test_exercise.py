"""The drill against a fleet in one process, and against fleets that were broken on purpose."""

import asyncio
import html.parser
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.drill.clients import Clients
from cluster.drill.exercise import Exercise, Fault, Hit
from cluster.drill.figures import figures, lines, percentiles
from cluster.drill.page import page
from cluster.drill.plan import Plan, schedule
from cluster.drill.throwaway import with_schema
from cluster.drill.world import World
from entities.base.events import ToolStarted
from entities.catalog.apply import apply
from entities.catalog.files import load
from entities.services.writer import FencedWriter
from entities.store import actors, inbox
from populace.testing import eventually

ONE = {"entities": 1, "messages": 1, "rate": 0, "model_seconds": 0, "timeout": 60}


@pytest.fixture
def drill(stage, tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.drill.exercise.FAULT_SPACING_SECONDS", 0.05)

    async def run(strike=None, **options):
        plan = Plan(**ONE | {"faults": int(bool(strike))} | options)
        async with World(plan) as run.world:
            run.world.write_fleet(tmp_path / "files")
            await apply(stage.site.store, load([tmp_path / "files"], tmp_path))
            async with Clients(stage.url, stage.token, plan.timeout) as run.clients:
                return figures(await Exercise(plan, run.world, run.clients, [Fault("test", strike)]).run())

    return run


def found(report):
    assert report["passed"] == (lines(report)[-1] == "The drill passed.")
    return {kind for kind, examples in report["findings"].items() if examples}


async def test_a_sound_fleet_passes_although_its_entities_crash(stage, drill):
    async def crash(candidates):
        for entity in candidates:
            if (name := f"entity/{entity}") in stage.fleet.live:
                await stage.fleet.kill(name)
                return Hit(name, entity)

    report = await drill(crash, entities=4, messages=40, rate=40, tools=0.5, faults=3, model_seconds=0.02)
    assert report["passed"] and not found(report)
    assert (report["answered"], report["probes"], report["recovery_seconds"]["test"]["count"]) == (40, 3, 3)
    assert report["wakes"] > 4 and report["effects"] > 0
    assert sum(row["answered"] for row in report["timeline"]) == 40


async def test_a_message_that_the_fleet_acknowledged_and_forgot_is_lost(drill, monkeypatch):
    def forgetting(tx, *arguments, **options):
        accepted = enqueue(tx, *arguments, **options)
        tx.run("DELETE FROM inbox WHERE id = 'm1'")
        return accepted

    enqueue = inbox.enqueue
    monkeypatch.setattr(inbox, "enqueue", forgetting)
    report = await drill(messages=3, tools=0)
    assert not report["passed"] and found(report) == {"messages_lost"}
    assert [example.split()[0] for example in report["findings"]["messages_lost"]] == ["m1"]


async def test_a_wrong_reply_is_lost_and_stays_text_in_the_page(drill, monkeypatch):
    monkeypatch.setattr("cluster.drill.world.expected_reply", lambda id: "<script>oops</script>")
    report = await drill(tools=0)
    assert found(report) == {"messages_lost"} and report["answered"] == 0
    assert "&lt;script&gt;oops" in page(report, "drill_0") and "script" not in tags_of(
        page(report, "drill_0")
    )


async def test_a_reply_that_never_comes_is_lost(stage, drill):
    await stage.site.store.write(lambda tx: tx.run("UPDATE fleet SET paused = 1"))
    assert found(await drill(tools=0, timeout=0.5)) == {"messages_lost"}


async def test_a_turn_that_runs_again_is_doubled(stage, drill):
    async def run_it_again(candidates):
        await eventually(lambda: drill.clients.records and drill.clients.records[0].ended)
        await stage.site.store.write(lambda tx: tx.run("UPDATE inbox SET status = 'queued', due_at = 1"))
        stage.fleet.nudge("entity/e0")
        await stage.outcome({"id": "m0"}, "e0")
        return Hit("m0", "e0")

    assert found(await drill(run_it_again, tools=0)) == {"messages_doubled"}


@pytest.mark.parametrize("commits_intent", [True, False])
async def test_a_crash_in_a_tool_doubles_it_unless_its_intent_was_committed(
    stage, drill, monkeypatch, commits_intent
):
    async def forgetful(writer, item, *events):
        kept = [event for event in events if commits_intent or not isinstance(event, ToolStarted)]
        await append(writer, item, *kept)

    async def crash_in_the_tool(candidates):
        await eventually(lambda: drill.world.charges)
        await stage.fleet.kill("entity/e0")
        return Hit("entity/e0", "e0")

    append = FencedWriter.append
    monkeypatch.setattr(FencedWriter, "append", forgetful)
    report = await drill(crash_in_the_tool, tools=1, model_seconds=0.5)
    assert found(report) == (set() if commits_intent else {"effects_doubled"})


async def test_a_tool_that_did_not_run_is_a_lost_effect(drill, monkeypatch):
    monkeypatch.setattr("entities.tools.runner.granted", lambda tx, entity: [])
    assert found(await drill(tools=1)) == {"effects_lost"}


async def test_a_write_that_gets_past_the_fence_is_stale(stage, drill, monkeypatch):
    async def write_as_the_predecessor(candidates):
        await eventually(lambda: drill.clients.records and drill.clients.records[0].ended)
        stage.fleet.live["entity/e0"].writer.epoch -= 1
        return Hit("entity/e0", "e0")

    fence = actors.fence
    monkeypatch.setattr(actors, "fence", lambda tx, name, _, *rest: fence(tx, name, 1, *rest))
    assert found(await drill(write_as_the_predecessor, tools=0)) == {"stale_writes"}


async def test_a_fault_that_struck_nothing_fails_the_drill(drill, monkeypatch):
    monkeypatch.setattr("cluster.drill.exercise.FIND_TARGET_SECONDS", 0)
    report = await drill(lambda candidates: asyncio.sleep(0), tools=0)
    assert not report["passed"] and "found nothing to strike" in "".join(lines(report))


async def test_the_page_has_plots_and_fetches_nothing(drill):
    report = json.loads(json.dumps(await drill(messages=5, tools=0)))
    tags = tags_of(page(report, "drill_0"))
    assert tags["svg"] == 2 and not tags.keys() & {"script", "link", "img", "iframe"}
    assert "http" not in page(report, "drill_0")


def tags_of(text):
    tags, parser = Counter(), html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.update([tag])
    parser.feed(text)
    return tags


def test_traffic_is_skewed_open_loop_and_repeatable():
    plan = Plan(entities=100, messages=5000, rate=50)
    messages = schedule(plan)
    chosen = Counter(message.entity for message in messages)
    assert messages == schedule(plan) != schedule(plan.model_copy(update={"seed": 1}))
    assert messages[-1].due == pytest.approx(100, rel=0.1)
    assert chosen["e0"] == pytest.approx(10 * chosen["e9"], rel=0.3)
    at_once = schedule(Plan(entities=300, messages=300, rate=0, skew=0))
    assert len({message.entity for message in at_once}) == 300 and at_once[-1].due == 0


@given(st.lists(st.integers(0, 1000), min_size=1))
def test_a_percentile_is_the_least_value_that_covers_its_share(values):
    p90 = percentiles(values)["p90"]
    assert sum(value < p90 for value in values) < 0.9 * len(values) <= sum(value <= p90 for value in values)


def test_the_drills_schema_replaces_the_users():
    assert with_schema("postgresql://h/d?schema=mine&a=1", "x") == "postgresql://h/d?a=1&schema=x"
    assert with_schema("postgresql://h/d", "x") == "postgresql://h/d?schema=x"
