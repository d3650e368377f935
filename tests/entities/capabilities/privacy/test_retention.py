import json

import pytest

from populace.testing import eventually
from tests.support.command import holding

DAY = 86_400


async def pass_days(stage, query, days):
    stage.skip(days * DAY)

    async def is_done():
        return not await query(
            "SELECT entity FROM retention WHERE due_at <> ?", (stage.site.clock() // DAY + 1) * DAY
        )

    await eventually(is_done)


@pytest.mark.on_both_stores
async def test_what_is_old_goes_and_the_rest_stays(stage, ann, query, database_url):
    retention = {"conversation_days": 30, "memory_days": 60}
    await stage.declare(grants=["memory", "journal", "reminders"], retention=retention)
    await stage.declare("bo")
    await ann.say("kept for ever", to="bo")
    await ann.attach("quokka ledger")
    await ann.use("remember", text="owns an okapi farm")
    await ann.use("write_journal", content="met the okapi keeper")
    await ann.use("set_reminder", message="still due", when="in 100 days")
    await ann.in_room("room quokka")
    await pass_days(stage, query, 20)
    await ann.in_room("room walrus")
    await ann.in_room("", "they spoke of a quokka", kind="compact")
    spent = (await stage.api("GET", "/api/spend", **{"from": "2000-01-01", "by": "entity"}))["rows"]

    await pass_days(stage, query, 12)
    home = stage.site.home.root
    await eventually(lambda: not holding("quokka", home, database_url))
    assert [event["text"] for event in await stage.events("message")] == ["room walrus"]
    assert (await stage.api("GET", "/api/spend", **{"from": "2000-01-01", "by": "entity"}))["rows"] == spent
    assert (await stage.api("GET", "/api/entities/ada/memories"))["total"] == 1
    await ann.in_room("and now?")
    assert "room walrus" in (request := json.dumps(stage.model.requests[-1])) and "quokka" not in request

    await pass_days(stage, query, 31)
    await eventually(lambda: not holding("okapi", home, database_url))
    assert len(await stage.events("message", to="bo")) == 1
    stage.skip(40 * DAY)
    assert "still due" in (await eventually(lambda: stage.events("notice")))[0]["text"]


async def test_it_is_off_by_default_and_holds_from_the_moment_it_is_set(stage, ann, query):
    await stage.declare()
    await ann.say("quokka")
    stage.skip(4000 * DAY)
    await ann.say("walrus")
    assert await query("SELECT entity FROM retention") == [] and len(await stage.events("message")) == 2
    await stage.declare(retention={"conversation_days": 1})
    await pass_days(stage, query, 0)
    assert [event["text"] for event in await stage.events("message")] == ["walrus"]
