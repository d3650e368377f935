import csv
import io
from datetime import UTC, datetime

import pytest

from entities.api import messages
from entities.base.origin import Origin
from entities.capabilities.budget.commands import _cell
from populace.testing import eventually
from tests.support.command import Command

PRICING = {"scripted": {"input": 10, "output": 50}}


def today(stage):
    return datetime.fromtimestamp(stage.site.clock(), UTC).date().isoformat()


@pytest.mark.on_both_stores
async def test_spend_adds_up_by_day_entity_person_and_model(stage, defaults):
    await defaults(pricing=PRICING)
    await stage.declare()
    await stage.declare("bo", budget={"daily_usd": 5})
    first, used = today(stage), {}
    for day in range(2):
        stage.skip(day * 3 * 86_400)
        for to, person in (("ada", "ann"), ("bo", "ann"), ("ada", "bob")):
            usage = (await stage.send(to=to, person=person, name=f"={person}()"))["usage"]
            used[today(stage), to, person] = usage["input_tokens"] + usage["output_tokens"]

    async def spend(**asked):
        return await stage.api("GET", "/api/spend", **{"from": first} | asked)

    assert (await stage.api("GET", "/api/spend"))["first_day"] == today(
        stage
    )  # which must lose no earlier day
    found = await spend(by="day,entity,person,model")
    assert {(row["day"], row["entity"], row["person"]): row["tokens"] for row in found["rows"]} == used
    assert found["fleet"]["tokens"] == sum(used.values()) and all(row["usd"] for row in found["rows"])
    assert found["fleet"]["usd"] == pytest.approx(sum(row["usd"] for row in found["rows"]))
    (row,) = (await spend(by="model", to=first, person="ann"))["rows"]
    assert (row["model"], row["day"], row["calls"]) == ("scripted", None, 2)

    populace = Command.on(stage)
    rows = list(
        csv.DictReader(io.StringIO(await populace("spend", "--from", first, "--by", "person", "--csv")))
    )
    assert [(row["name"], row["calls"]) for row in rows] == [("'=ann()", "4"), ("'=bob()", "2")]
    assert (await populace("spend", "--from", first)).splitlines()[-1].split()[:2] == ["total", "6"]


async def test_in_a_room_it_is_the_speakers_and_a_linked_accounts_is_its_persons(stage):
    await stage.declare()
    await messages.accept(
        stage.site, "ada", "1", "message", {"text": "hi"}, Origin("ann", "guest", "c", "room")
    )
    await eventually(lambda: stage.events("turn_ended"))
    issued = await stage.api("POST", "/api/tokens", {"name": "spare", "role": "operator"})
    await stage.http.post(
        "/api/entities/ada/messages",
        json={"text": "hi", "wait": 60},
        headers={"Authorization": f"Bearer {issued['token']}"},
    )
    await stage.api("GET", "/api/spend")
    person = await stage.api("POST", "/api/people", {"name": "Zoë", "role": "operator"})
    await stage.api("POST", f"/api/people/{person['id']}/accounts", {"account": f"token:{issued['id']}"})
    assert [row["name"] for row in (await stage.api("GET", "/api/spend", by="person"))["rows"]] == [
        "ann",
        "Zoë",
    ]


@pytest.mark.parametrize(
    "query", ["by=week", "by=day;1", "from=yesterday", "from=2030-02-01&to=2030-01-01", "since="]
)
async def test_a_bad_range_is_refused(stage, query):
    assert (await stage.http.get(f"/api/spend?{query}")).status_code == 400


def test_no_cell_is_a_formula():
    cells = ["=1+1", "\t@SUM(A1)", "a;=1", "-1", 'Zoë, "Z"', 1e-7]
    assert list(map(_cell, cells)) == ["'=1+1", "'@SUM(A1)", "a;'=1", "'-1", 'Zoë, "Z"', "0.000000"]
