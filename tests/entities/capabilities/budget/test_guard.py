import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from cluster.scripted import Step, words
from entities.base.origin import OPERATOR, Origin
from entities.capabilities.budget import guard
from entities.runtime.entity import Entity
from entities.store import inbox
from entities.store.connecting import connect
from populace.testing import calls, eventually

PRICING = {"scripted": {"input": 10, "output": 50}}


def query(stage, sql):
    return stage.site.store.read(lambda tx: tx.column(sql))


async def recorded(stage, *ids):
    """Tokens and dollars, from the events."""
    usages = [event["usage"] for id in ids or ["ada"] for event in await stage.events("turn_ended", id)]
    read, written = (sum(usage[key] for usage in usages) for key in ("input_tokens", "output_tokens"))
    return read + written, pytest.approx((10 * read + 50 * written) / 1e6, rel=0.01)


async def reported(stage):
    spend = (await stage.api("GET", "/api/spend"))["fleet"]
    return spend["tokens"], spend["usd"]


async def in_background(stage, id, to="ada"):
    origin, now = Origin(OPERATOR, "operator", id), stage.site.clock()
    await stage.site.store.write(
        inbox.enqueue, f"entity/{to}", id, inbox.MESSAGE, {"text": id}, origin, now=now, background=True
    )
    stage.fleet.nudge(f"entity/{to}")
    return {"id": id}


def as_long_as_allowed(body):
    return Step(text="x" * 4 * (body["max_tokens"] - 1), pace=0.01)


@pytest.mark.on_both_stores
@pytest.mark.parametrize("limit", [{"daily_tokens": 30_000}, {"daily_usd": 1.0}])
async def test_twenty_entities_racing_stay_under_one_fleet_budget(stage, defaults, database_url, limit):
    stores = []

    def with_its_own_connection(name, site):
        stores.append(connect(site.home.root, database_url))
        return Entity(name, replace(site, store=stores[-1]))

    stage.fleet.kinds["entity"] = with_its_own_connection
    stage.script = as_long_as_allowed
    await defaults(pricing=PRICING, fleet=limit)
    ids = [f"e{number}" for number in range(20)]
    for id in ids:
        await stage.declare(id, cognition={"max_output_tokens": 2000})
    ends = await asyncio.gather(*(stage.send(to=id) for id in ids))
    assert {end["status"] for end in ends} == {"done", "failed"}
    assert all("budget.fleet.daily_" in end["error"] for end in ends if end["status"] == "failed")
    tokens, usd = await reported(stage)
    assert (tokens, usd) == await recorded(stage, *ids)
    assert 0.9 < (tokens / 30_000 if "daily_tokens" in limit else usd) <= 1
    for id in ids:
        await stage.fleet.kill(f"entity/{id}")
    await asyncio.gather(*(store.close() for store in stores))


@pytest.mark.on_both_stores
async def test_each_call_counts_once_however_limits_come_and_go(stage, defaults):
    await defaults(pricing=PRICING)
    await stage.declare("bo")
    await stage.declare()
    await stage.send("yesterday")
    stage.skip(86_400)
    yesterday, _ = await recorded(stage)
    await stage.send()
    assert "max_tokens" not in stage.model.requests[-1]
    assert await query(stage, "SELECT 1 FROM fleet_spend UNION SELECT 1 FROM spend_cursors") == []
    for budget in ({"daily_tokens": 10**6}, {}, {"fleet": {"daily_usd": 9}}, {}):
        await stage.send(to="bo")
        await defaults(pricing=PRICING, **budget)
        await stage.send()
        if "fleet" in budget:  # what Bo spent before there was a limit counts against it
            total, _ = await recorded(stage, "ada", "bo")
            assert await query(stage, "SELECT tokens FROM fleet_spend ORDER BY day") == [
                yesterday,
                total - yesterday,
            ]
    tokens, usd = await reported(stage)
    assert tokens == (await recorded(stage, "ada", "bo"))[0] - yesterday
    assert 10 < usd * 1e6 / tokens < 50
    await stage.api("DELETE", "/api/entities/bo", purge=True)
    assert await reported(stage) == (tokens, usd)


async def test_summaries_count_too(stage):
    await stage.declare(budget={"daily_usd": 5, "pricing": PRICING}, cognition={"max_context_tokens": 2000})
    for _ in range(3):
        await stage.send("word " * 500)
    assert await stage.events("compacted")
    assert all(request["max_tokens"] == 500 for request in stage.model.requests)
    assert await reported(stage) == await recorded(stage)


@pytest.mark.on_both_stores
@pytest.mark.parametrize("relief", ["a new day", "a raise", "a raise in default.yaml"])
async def test_at_the_limit_people_are_told_and_background_work_waits(stage, defaults, relief):
    await defaults(daily_tokens=3000)
    await stage.declare()
    stage.will("x" * 12_000)
    await stage.send()
    assert "budget.daily_tokens" in (await stage.send(conversation="other"))["error"]
    chore = await in_background(stage, "chore")
    await eventually(lambda: query(stage, "SELECT 1 FROM inbox WHERE status = 'waiting'"))
    await stage.api("POST", "/api/entities/ada/sleep")
    assert "used up" in (await stage.api("GET", "/api/entities/ada/spend"))["exhausted"]
    assert len(stage.model.requests) == 1
    if relief == "a new day":
        stage.skip(86_400)
    elif relief == "a raise":
        await stage.declare(budget={"daily_tokens": 50_000})
    else:
        await defaults(daily_tokens=0)
    assert (await stage.outcome(chore))["status"] == "done"
    assert (await stage.api("GET", "/api/entities/ada/spend"))["exhausted"] is None


async def test_too_little_left_counts_as_exhausted(stage):
    await stage.declare(budget={"daily_tokens": 50})
    refused = await stage.send()
    assert (await stage.api("GET", "/api/entities/ada/spend"))["exhausted"] == refused["error"]
    assert not stage.model.requests


async def test_the_operator_is_warned_once_and_a_guest_sees_no_figures(stage):
    await stage.declare(budget={"daily_tokens": 100_000, "warn_ratio": 0.001})
    for _ in range(2):
        await stage.send(person="kim")
    await stage.api("POST", "/api/entities/ada/sleep")
    (notice,) = await stage.events("notice")
    assert notice["owner"] == OPERATOR and "of 100,000 tokens" in notice["text"]
    assert (await stage.http.get("/api/spend", headers=await stage.headers_of("guest"))).status_code == 403


@pytest.mark.on_both_stores
async def test_a_crash_is_charged_its_reservation_and_frees_its_place(stage, defaults, monkeypatch):
    await defaults(daily_tokens=10_000, fleet={"max_concurrent_calls": 1})
    await stage.declare()
    stage.will(Step(text="never", hold=asyncio.Event()))
    message = await stage.send(wait=0)
    await eventually(lambda: stage.model.requests)
    (reserved,) = await query(stage, "SELECT input_tokens + output_tokens FROM model_calls")
    with monkeypatch.context() as killed:
        killed.setattr(guard.admission, "abandon", lambda *_, **__: None)  # as under kill -9
        await stage.fleet.kill("entity/ada")
    assert (await stage.outcome(message))["status"] == "done"
    assert (await reported(stage))[0] == reserved + (await recorded(stage))[0] <= 10_000
    assert await query(stage, "SELECT 1 FROM model_calls") == []


async def test_a_refused_attempt_is_free_and_a_broken_one_is_not(stage):
    await stage.declare(budget={"daily_tokens": 100_000}, cognition={"max_output_tokens": 1000})
    stage.will(Step(status=503), Step(status=401))
    await stage.send()
    assert (await reported(stage))[0] == 0
    stage.will(Step(text="half a reply", chunks=4, cut=True))
    assert (await stage.send())["status"] == "done"
    assert 1000 < (await reported(stage))[0] - (await recorded(stage))[0] < 3000


@pytest.mark.on_both_stores
async def test_the_cap_on_calls_puts_people_first(stage, defaults):
    await defaults(fleet={"max_concurrent_calls": 1})
    for id in ("ada", "bo", "cy"):
        await stage.declare(id)
    stage.will(Step(text="slow", hold=(hold := asyncio.Event())))

    def queued(count):
        return eventually(
            lambda: query(stage, f"SELECT 1 WHERE (SELECT COUNT(*) FROM model_calls) = {count}")
        )

    await stage.send("first", wait=0)
    await eventually(lambda: stage.model.requests)
    chore = await in_background(stage, "chore", "bo")
    await queued(2)
    await stage.send("person", "cy", wait=0)
    await queued(3)
    assert len(stage.model.requests) == 1
    hold.set()
    await stage.outcome(chore, "bo")
    assert [words(request["messages"][-1]) for request in stage.model.requests] == [
        "first",
        "person",
        "chore",
    ]
    assert "max_tokens" not in stage.model.requests[0]


async def test_one_429_holds_back_those_who_share_the_key(stage, defaults, environ):
    environ["OTHER_KEY"] = "another-key-entirely"
    await defaults(fleet={"max_concurrent_calls": 10})
    await stage.declare()
    await stage.declare("bo")
    await stage.declare("cy", inference=stage.inference | {"api_key_env": "OTHER_KEY"})
    stage.will(Step(status=429, headers={"Retry-After": "110"}))
    await stage.send(wait=0)
    await eventually(lambda: query(stage, "SELECT 1 FROM model_cooldowns"))
    held = await stage.send("same key", "bo", wait=0.3)
    assert (await stage.send("other key", "cy"))["status"] == "done"
    assert "same key" not in json.dumps(stage.model.requests)
    stage.skip(111)
    assert (await stage.outcome(held, "bo"))["status"] == "done"


async def test_a_limit_lowered_in_mid_turn_holds_at_the_next_call(stage):
    async def lower(_):
        await stage.declare(budget={"daily_tokens": 10})
        return calls("search_tools", query="x")

    await stage.declare(budget={"daily_tokens": 100_000})
    stage.will(lower)
    assert "budget.daily_tokens" in (await stage.send())["error"]


def test_an_entity_loads_neither_the_guard_nor_any_library_until_it_needs_it():
    code = (
        "import sys, entities.runtime.entity, entities.capabilities.budget.hooks; "
        "assert 'entities.capabilities.budget.guard' not in sys.modules; "
        "import entities.capabilities.budget.guard; "
        "from entities.capabilities.time.tools import automations, reminders; "
        "assert not {'genai_prices', 'dateparser', 'cronsim'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
