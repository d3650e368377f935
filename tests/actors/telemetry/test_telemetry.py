"""Spans and tallies of a fleet in one process, in which each actor has its own telemetry as it does on Ray."""

import asyncio
import json
import subprocess
import sys

import pytest

from actors.kinds import actor_class
from actors.telemetry import Telemetry, prometheus, wants_traces
from actors.telemetry.counter import Counts
from cluster.scripted import Step
from entities.runtime.supervisor import Supervisor
from populace.testing import calls, eventually
from tests.support.otlp import Collector
from tests.support.stage import Stage

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


class WatchedStage(Stage):
    """Builds each actor but the supervisor as its shell would."""

    def watch(self, kind):
        def build(name, site):
            telemetry = Telemetry(name, "test", site)
            actor = actor_class(name)(name, telemetry.site)
            serve = actor.serve

            async def watched():
                async with telemetry.running():
                    await serve()

            actor.serve = watched
            return actor

        self.fleet.kinds[kind] = build


@pytest.fixture
async def collector(environ, monkeypatch):
    async with Collector() as collector:
        environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector


@pytest.fixture
async def stage(collector, site, monkeypatch):
    async def add(supervisor, tally):
        stage.tally.counts += tally.counts
        stage.tally.seconds += tally.seconds

    monkeypatch.setattr(Supervisor, "tally", add, raising=False)
    stage = WatchedStage(site)
    stage.tally = Counts()
    stage.watch("entity"), stage.watch("surface")
    async with stage:
        yield stage


async def one(collector, name):
    (span,) = await eventually(lambda: collector.named(name))
    return span


async def test_a_wait_for_approval_and_a_sleep_leave_one_turn_in_the_callers_trace(stage, collector):
    await stage.declare(
        grants=["current_time"], approval={"enabled": True, "requires_approval": ["current_time"]}
    )
    stage.will(calls("current_time"), "a private answer")
    stage.http.headers["traceparent"] = f"00-{TRACE}-{CALLER}-01"
    message = await stage.send("a private question", wait=0, person="carol")
    question = await stage.question()
    await stage.api("POST", "/api/entities/ada/sleep")
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": "approve"})
    ended = await stage.outcome(message)

    accept, turn = await one(collector, "accept ada"), await one(collector, "invoke_agent ada")
    chats, tools = collector.named("chat scripted"), collector.named("execute_tool current_time")
    assert {span.trace for span in collector.spans} == {TRACE}
    assert (accept.parent, turn.parent) == (CALLER, accept.id)
    assert [span.parent for span in chats + tools] == [turn.id] * 4
    assert tools[0].attributes["populace.approval.id"] == question["id"]
    assert (
        sum(span.attributes["gen_ai.usage.input_tokens"] for span in chats) == ended["usage"]["input_tokens"]
    )
    assert turn.attributes["gen_ai.provider.name"] == "openai" and turn.attributes["populace.resumed"]
    assert b"private" not in collector.raw and b"carol" not in collector.raw


async def test_failures_are_marked_without_their_words(stage, collector):
    await stage.declare()
    stage.will(calls("invented", note="private"), Step(status=404, error="private"))
    stage.http.headers["traceparent"] = "00-not-a-header"
    assert (await stage.send())["status"] == "failed"
    turn, tool = await one(collector, "invoke_agent"), await one(collector, "execute_tool")
    assert turn.failed and tool.failed and tool.attributes["populace.gate"] == "grant"
    assert [span.failed for span in collector.named("chat")] == [False, True]
    assert (await one(collector, "accept")).parent == "" and b"private" not in collector.raw


async def test_a_trace_that_the_caller_did_not_sample_is_not_sent(stage, collector):
    await stage.declare()
    for flags, id in (("00", "unsampled"), ("01", "sampled")):
        stage.http.headers["traceparent"] = f"00-{TRACE}-{CALLER}-{flags}"
        await stage.send(id=id)
    assert (await one(collector, "invoke_agent")).attributes["populace.message.id"] == "sampled"
    assert len(collector.named("chat")) == 1


async def test_text_is_captured_on_request_with_secrets_masked(stage, collector, environ):
    environ |= {
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "True",
        "OPENAI_API_KEY": "sk-very-secret",
    }
    await stage.declare()
    await stage.send("my key is sk-very-secret")
    turn = await one(collector, "invoke_agent")
    parts = [{"type": "text", "content": "my key is [redacted]"}]
    assert json.loads(turn.attributes["gen_ai.input.messages"]) == [{"role": "user", "parts": parts}]
    assert "heard" in turn.attributes["gen_ai.output.messages"] and b"very-secret" not in collector.raw


async def test_an_entity_hands_over_its_tally_as_it_falls_asleep(stage):
    await stage.declare(grants=["current_time"])
    stage.will(calls("current_time"), calls("invented"), "done")
    ended = await stage.send()
    await stage.api("POST", "/api/entities/ada/sleep")
    assert stage.tally.counts == {
        ("wakes",): 1,
        ("turns", "done"): 1,
        ("model_calls", "scripted", "ok"): 3,
        ("tokens", "scripted", "input"): ended["usage"]["input_tokens"],
        ("tokens", "scripted", "output"): ended["usage"]["output_tokens"],
        ("tool_calls", "current_time", "ok"): 1,
        ("tool_calls", "unknown", "refused"): 1,
    }
    assert [name for name, _ in stage.tally.seconds] == [
        "wake_seconds",
        *["model_seconds"] * 3,
        "turn_seconds",
    ]


@pytest.mark.on_both_stores
async def test_levels_count_open_work(stage):
    await stage.declare()
    stage.will(Step(text="slow", hold=asyncio.Event()))
    await stage.send(wait=0), await stage.send(wait=0)
    await eventually(lambda: stage.model.requests)
    levels = await stage.site.store.read(prometheus.levels, stage.site.clock() + 1000)
    assert 1000 <= levels.pop("inbox_age_seconds") < 1300
    assert levels == {"awake": 1, "waiting_for_place": 0, "inbox_depth": 2, "approvals_pending": 0}


def test_a_label_has_a_bounded_number_of_values():
    publisher = prometheus.Prometheus("test")
    values = [publisher._bounded("tool", f"tool{number}") for number in [*range(1000), 0]]
    assert len(set(values)) == prometheus.MAX_LABEL_VALUES + 1 and values[-2:] == ["other", "tool0"]


def test_without_an_endpoint_opentelemetry_is_not_loaded():
    script = """
import sys, actors.telemetry as telemetry, entities.services.site
telemetry.Telemetry("entity/ada", "test", entities.services.site.Services(None, None, None, None, {}))
sys.exit("opentelemetry" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not wants_traces(
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_TRACES_EXPORTER": "none"}
    )
