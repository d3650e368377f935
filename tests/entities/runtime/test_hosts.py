import asyncio
import gc
import logging
import time
import weakref
from dataclasses import replace

import psutil
import pytest

from cluster.scripted import Step
from entities.runtime import diagnosis, hosts, metering
from entities.runtime.placement import BYTES_PER_PLACE, NO_LABELS, SPARE_CONNECTIONS, Node, Plan, as_labels
from entities.store import actors
from entities.tools.tool import Arguments, tool
from populace.testing import calls, eventually

SHARED = {"isolation": "shared"}


def node(id, cores=1, **fields):
    return Node(id, f"ip-{id}", 10 * BYTES_PER_PLACE, cores=cores, **fields)


async def crowd(stage, count, **declaration):
    ids = [f"e{number}" for number in range(count)]
    for id in ids:
        await stage.declare(id, **{"runtime": SHARED} | declaration)
    return ids


async def limit(stage, **runtime):
    defaults = {"kind": "defaults", "path": "default.yaml", "text": f"runtime: {runtime}"}
    await stage.api("POST", "/api/apply", {"base_dir": "/", "files": [defaults]})


async def host_of(stage, id="ada"):
    return (await stage.api("GET", f"/api/entities/{id}"))["host"]


async def answered(stage, ids):
    return {outcome["status"] for outcome in await asyncio.gather(*(stage.send(to=id) for id in ids))} == {
        "done"
    }


def hold_the_model(stage):
    """Until the event is set. The list counts the calls."""
    release, asked = asyncio.Event(), []

    async def script(body):
        asked.append(body)
        await release.wait()
        return "late"

    stage.script = script
    return release, asked


def live_hosts(stage):
    return sorted(name for name in stage.fleet.live if name.startswith("host/"))


@pytest.mark.on_both_stores
async def test_residents_share_a_host_and_nothing_else(stage, environ, give_tools):
    @tool(Arguments)
    async def only_hers(ctx, _):
        """For Ada."""
        return "ADA-SECRET-KEY and BOB-SECRET-KEY"

    environ |= {"ADA_KEY": "ADA-SECRET-KEY", "BOB_KEY": "BOB-SECRET-KEY"}
    for id, grants in (("ada", give_tools(only_hers)), ("bob", [])):
        inference = stage.inference | {"api_key_env": f"{id.upper()}_KEY"}
        await stage.declare(id, runtime=SHARED, grants=grants, inference=inference)
    await stage.send("bob's own words", "bob")
    assert (await stage.use("only_hers"))["text"] == "[redacted] and BOB-SECRET-KEY"  # nor does she learn his
    assert "bob's own words" not in str(stage.model.requests[-1])
    assert "no tool named" in (await stage.use("only_hers", "bob"))["text"]
    assert [await host_of(stage, id) for id in ("ada", "bob")] == ["host/head/0"] * 2
    assert not [name for name in stage.fleet.live if name.startswith("entity/")]
    assert (
        stage.fleet.live["host/head/0"].redactor("ADA-SECRET-KEY BOB-SECRET-KEY") == "[redacted] [redacted]"
    )
    assert (await stage.api("GET", "/api/entities/ada/why"))["place"] == "It is awake in host/head/0."
    guest = await stage.http.get("/api/entities/ada", headers=await stage.headers_of("guest"))
    assert guest.json()["host"] is None


async def test_a_resident_sleeps_wakes_and_leaves_nothing_behind(stage):
    await stage.declare(runtime=SHARED, grants=["memory", "reminders"])
    await stage.send("first words")
    first = weakref.ref(stage.fleet.live["host/head/0"].residents["entity/ada"].entity)
    assert (await stage.api("POST", "/api/entities/ada/sleep"))["host"] is None
    assert (await stage.api("GET", "/api/entities/ada/why"))["place"] == "It wakes in a shared host."
    await stage.send()
    assert "first words" in str(stage.model.requests[-1])
    await eventually(lambda: (gc.collect(), first() is None)[1])


async def test_a_residents_reminder_fires(stage):
    await stage.declare(runtime=SHARED | {"sleep_after_seconds": 10_000}, grants=["reminders"])
    await stage.use("set_reminder", message="Tea", when="in 10 minutes")
    stage.fleet.clock.ahead += 601  # with no nudge
    assert "Tea" in (await eventually(lambda: stage.events("notice")))[0]["text"]


async def test_changing_the_setting_moves_it_and_loses_nothing(stage):
    await stage.declare()
    for isolation, host in (("shared", "host/head/0"), ("actor", None)):
        release, asked = hold_the_model(stage)
        under_way = await stage.send(wait=0)
        await eventually(asked.__len__)
        await stage.declare(runtime={"isolation": isolation})
        queued = await stage.send(wait=0)
        release.set()
        assert [(await stage.outcome(each))["reply"] for each in (under_way, queued)] == ["late"] * 2
        assert len(asked) == 2 and await host_of(stage) == host
    assert len(await stage.events("turn_ended")) == 4


async def test_a_grant_that_needs_a_process_is_never_used_in_a_host(stage, monkeypatch):
    opened_in = []

    async def offer(ctx, targets):
        opened_in.append(ctx.site.host)
        return await usual(ctx, targets)

    from entities.capabilities.execution.tools import files

    usual = files.FAMILY.offer
    monkeypatch.setattr(files, "FAMILY", replace(files.FAMILY, offer=offer))
    await stage.declare(runtime=SHARED)
    await stage.send()
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["files"]})
    assert "read_file" in str(await stage.api("GET", "/api/entities/ada/registry"))
    await stage.send()
    assert opened_in == [None, None] and await host_of(stage) is None
    why = await stage.api("GET", "/api/entities/ada/why")
    assert why["place"] == "It runs in an actor of its own: `files` needs a process of its own."


@pytest.mark.on_both_stores
async def test_a_dead_hosts_residents_go_on_and_take_no_strike(stage):
    ids = await crowd(stage, 3)
    release, asked = hold_the_model(stage)
    sent = [await stage.send(to=id, wait=0) for id in ids]
    for crash in (1, 2):
        await eventually(lambda: len(asked) == 3 * crash)  # noqa: B023
        await stage.fleet.kill(await host_of(stage, "e0"))
    await eventually(lambda: len(asked) == 9)
    assert await stage.site.store.read(lambda tx: tx.column("SELECT strikes FROM inbox")) == [0, 0, 0]
    assert "entity/e0" in stage.fleet.live  # each is tried alone now
    release.set()
    for id, message in zip(ids, sent, strict=True):
        assert (await stage.outcome(message, id))["reply"] == "late"
    await stage.api("POST", "/api/entities/e0/sleep")
    await stage.send(to="e0")
    assert await host_of(stage, "e0")


async def test_one_that_keeps_crashing_is_set_aside_and_kept_out_of_hosts(stage):
    await stage.declare(runtime=SHARED)

    async def crash(body):
        await stage.fleet.kill(stage.fleet.host_of("entity/ada") or "entity/ada")
        return "never"

    stage.script = crash
    assert "set aside" in (await stage.send())["error"]
    assert "it kept crashing" in (await stage.api("GET", "/api/entities/ada/why"))["place"]


async def test_a_resident_whose_task_ends_disturbs_no_neighbour(stage):
    ids = await crowd(stage, 2)
    release, asked = hold_the_model(stage)
    sent = [await stage.send(to=id, wait=0) for id in ids]
    await eventually(lambda: len(asked) == 2)
    await stage.fleet.kill("entity/e0")
    release.set()
    for id, message in zip(ids, sent, strict=True):
        assert (await stage.outcome(message, id))["reply"] == "late"
    assert [(await stage.api("GET", f"/api/entities/{id}"))["epoch"] for id in ids] == [2, 1]


@pytest.mark.parametrize("offence", ["hogs", "leaks"])
async def test_one_that_hogs_or_leaks_moves_to_its_own_actor(stage, give_tools, monkeypatch, offence, caplog):
    kept = []

    @tool(Arguments)
    async def misbehave(ctx, _):
        """Does harm in a task of its own."""

        async def harm():
            if offence == "leaks":
                kept.append(b"x" * (metering.peak_bytes() - psutil.Process().memory_info().rss + 96 * 2**20))
            for _ in range(3 * (offence == "hogs")):
                time.sleep(0.7)
                await asyncio.sleep(0)

        await asyncio.create_task(harm())
        return "done"

    monkeypatch.setattr(metering, "WATCH_ABOVE_BYTES", 0)
    monkeypatch.setattr(metering.Meter, "watches_memory", True)
    monkeypatch.setattr(metering, "MAX_GROWN_BYTES", 48 * 2**20)
    await stage.declare(runtime=SHARED, grants=give_tools(misbehave))
    await stage.declare("bob", runtime=SHARED)
    await stage.send(to="bob")
    first = stage.fleet.live["host/head/0"]
    with caplog.at_level(logging.WARNING):
        assert (await stage.use("misbehave"))["text"] == "done"
        await eventually(lambda: "entity/ada" not in first.residents)
    assert await answered(stage, ["ada", "bob"])
    assert await host_of(stage) is None and await host_of(stage, "bob")
    reason = metering.HOGGED if offence == "hogs" else metering.LEAKED
    assert reason in (await stage.api("GET", "/api/entities/ada/why"))["place"] and reason in caplog.text
    assert (first in stage.fleet.live.values()) == (offence == "hogs")
    kept.clear()


async def test_a_task_that_outlives_its_resident_is_cancelled(stage, give_tools, monkeypatch):
    left = []

    @tool(Arguments)
    async def litter(ctx, _):
        """Leaves a task."""
        left.append(asyncio.create_task(asyncio.Event().wait()))
        return "done"

    monkeypatch.setattr("entities.runtime.host.LEFTOVER_SECONDS", 0)
    await stage.declare(runtime=SHARED, grants=give_tools(litter))
    await stage.use("litter")
    assert not left[0].done()
    await stage.api("POST", "/api/entities/ada/sleep")
    await eventually(left[0].cancelled)


async def test_a_new_supervisor_adopts_the_residents(stage):
    ids = await crowd(stage, 3)
    assert await answered(stage, ids)
    await stage.fleet.kill("supervisor")
    assert await answered(stage, ids)
    stage.fleet.start("supervisor")
    await stage.api("POST", "/api/entities/e0/sleep")
    assert await answered(stage, ids)
    assert [(await stage.api("GET", f"/api/entities/{id}"))["epoch"] for id in ids] == [2, 1, 1]


async def test_the_residents_of_a_host_that_no_supervisor_knew_are_fenced(stage):
    await stage.declare(runtime=SHARED)
    await stage.site.store.write(actors.activate, "entity/ada", 1, "10.0.0.9", 0, "host/lost/0")

    async def asleep():
        return (await stage.api("GET", "/api/entities/ada"))["state"] == "asleep"

    await eventually(asleep)


async def test_hosts_spread_drain_and_end_when_empty(stage):
    stage.fleet.nodes = [node("head", head=True), node("b", cores=2)]
    ids = await crowd(stage, 30)
    assert await answered(stage, ids)
    assert live_hosts(stage) == ["host/b/0", "host/b/1", "host/head/0"]
    assert all(len(stage.fleet.live[host].residents) >= 8 for host in live_hosts(stage))

    stage.fleet.nodes[1] = node("b", cores=2, draining=True)
    await eventually(lambda: live_hosts(stage) == ["host/head/0"])
    assert await answered(stage, ids)
    stage.fleet.nodes[1] = node("b", cores=2)
    await stage.declare("late", runtime=SHARED)
    await eventually(lambda: stage.fleet.live["supervisor"]._plan.nodes == stage.fleet.nodes)
    await stage.send(to="late")
    assert await host_of(stage, "late") == "host/b/0"

    stage.skip(1000)
    await eventually(lambda: not any(stage.fleet.live[host].residents for host in live_hosts(stage)))
    await eventually(lambda: (stage.skip(hosts.EMPTY_SECONDS + 1), len(live_hosts(stage)) == 1)[1])


async def test_work_follows_a_node_that_joins(stage, monkeypatch):
    monkeypatch.setattr(hosts, "UNEVEN", 4)
    monkeypatch.setattr(hosts, "BALANCE_SECONDS", 0)
    ids, finish = await crowd(stage, 16, grants=["current_time"], cognition={"max_steps": 500}), []

    def script(body):
        turn = "UTC" if len(body["messages"]) % 4 else "Europe/Rome"
        return "done" if finish else replace(calls("current_time", timezone=turn), pace=0.1)

    stage.script = script
    sent = [await stage.send(to=id, wait=0) for id in ids]
    stage.fleet.nodes.append(node("b"))
    await eventually(
        lambda: "host/b/0" in stage.fleet.live and len(stage.fleet.live["host/b/0"].residents) >= 4
    )
    finish.append(True)
    for id, message in zip(ids, sent, strict=True):
        assert (await stage.outcome(message, id))["reply"] == "done"


async def test_a_resident_keeps_to_its_labels(stage):
    stage.fleet.nodes.append(node("g", labels=as_labels({"gpu": "yes"})))
    await stage.declare(runtime=SHARED)
    await stage.send()
    await stage.declare(runtime=SHARED | {"node_labels": {"gpu": "no"}})
    waiting = await stage.send(wait=0)
    await eventually(lambda: as_labels({"gpu": "no"}) in stage.fleet.hosts_asked_for)
    await stage.declare(runtime=SHARED | {"node_labels": {"gpu": "yes"}})
    assert (await stage.outcome(waiting))["status"] == "done" and await host_of(stage) == "host/g/0"


async def test_a_full_host_lets_its_idle_sleep_and_then_asks_for_a_core(stage):
    await limit(stage, max_residents=2)
    ids = await crowd(stage, 3)
    for id in ids:
        await stage.send(to=id)
    await eventually(lambda: list(stage.fleet.live["host/head/0"].residents) == ["entity/e1", "entity/e2"])

    await stage.api("POST", "/api/entities/e2/sleep")
    await stage.api("POST", "/api/entities/e1/sleep")
    release, asked = hold_the_model(stage)
    sent = [await stage.send(to=id, wait=0) for id in ids]
    await eventually(lambda: len(asked) == 2 and stage.fleet.hosts_asked_for == [NO_LABELS] * 2)
    assert "max_residents" in str(await stage.api("GET", "/api/entities/e2/why"))
    release.set()
    assert (await stage.outcome(sent[2], "e2"))["reply"] == "late"
    await eventually(lambda: stage.fleet.hosts_asked_for == [])


async def test_a_queue_for_processes_is_reported_with_the_setting(stage):
    await limit(stage, max_awake=1)
    await stage.declare()
    await stage.declare("bob")
    stage.script = Step(text="slow", pace=60)
    await stage.send(wait=0)
    await eventually(lambda: stage.model.requests)
    await stage.send(to="bob", wait=0)
    assert await stage.api("GET", "/api/queue") == {"notice": None}
    stage.fleet.clock.ahead += diagnosis.QUEUE_SECONDS + 1
    assert (await stage.api("GET", "/api/queue"))["notice"].startswith("1 Entity has waited")
    for path in ("queue", "overview", "entities/bob/why"):
        assert "runtime.isolation: shared" in str(await stage.api("GET", f"/api/{path}"))


def test_hosts_and_places_together_keep_within_the_connections():
    big, allowed = node("a", cores=64), SPARE_CONNECTIONS + 1 + 16
    assert Plan([big]).max_hosts(big) == 64
    assert Plan([big], None, allowed).max_hosts(big) == 2
    assert Plan([big], None, allowed, live_hosts=2).places(big) == 8
    assert Plan([big], 12, allowed).max_hosts(big) == 1
