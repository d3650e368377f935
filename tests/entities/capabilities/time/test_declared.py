"""Routines and reminders that no model made."""

import pytest

from populace.testing import eventually, told
from tests.support.archives import apply

DAWN = {"schedule": "every day at 6am", "description": "Crow."}


async def routines(stage, id="ada"):
    return (await stage.api("GET", f"/api/entities/{id}/routines"))["routines"]


@pytest.mark.on_both_stores
async def test_a_templates_routine_runs_with_no_grant_and_follows_its_file(stage, tmp_path):
    files = {
        "default.yaml": {"inference": stage.inference, "personality": {"lore": "A river."}},
        "templates/hen.yaml": {"routines": {"dawn": DAWN}, "personality": {"lore": "A farm."}},
        "ada.yaml": {"extends": "hen", "personality": {"backstory": "You are old."}},
    }
    await apply(stage, tmp_path / "fleet", files)
    (made,) = await routines(stage)
    assert made["next_at"] % 86_400 == 6 * 3600
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["current_time"]})
    assert await routines(stage) == [made]
    assert (await stage.http.delete(f"/api/entities/ada/routines/{made['id']}")).status_code == 409

    stage.will("Cock-a-doodle!")
    stage.skip(made["next_at"] - stage.site.clock() + 1)
    assert [each["text"] for each in await eventually(lambda: stage.events("notice"))] == ["Cock-a-doodle!"]
    assert "You are ada.\n\nA river.\n\nA farm.\n\nYou are old." in told(stage.model.requests[0])

    await apply(
        stage, tmp_path / "fleet", {"templates/hen.yaml": {"routines": {"dawn": DAWN | {"enabled": False}}}}
    )
    assert [(each["next_at"], len(each["runs"])) for each in await routines(stage)] == [(None, 1)]
    await apply(stage, tmp_path / "fleet", {"templates/hen.yaml": {"values": ["eggs"]}})
    assert await routines(stage) == []


async def test_a_bad_one_is_refused_by_its_key(stage):
    for routine, says in (
        (DAWN | {"schedule": "at cockcrow"}, "routines.dawn.schedule"),
        ({"schedul": "x"}, "`schedule`"),
    ):
        response = await stage.http.put("/api/entities/ada", json={"routines": {"dawn": routine}})
        assert response.status_code == 400 and says in response.text


async def test_each_is_posted_once_and_a_guest_needs_the_entitys_grant(stage):
    await stage.declare()
    guest = await stage.headers_of("guest")
    bodies = {"routines": DAWN | {"name": "dawn"}, "reminders": {"message": "Eggs", "when": "in 1 hour"}}
    for kind, body in bodies.items():
        first, again = [
            await stage.api("POST", f"/api/entities/ada/{kind}", body | {"id": "a", "person": "ann"})
            for _ in "12"
        ]
        assert first == again and first["origin"]["person"] == "ann"
        assert (
            await stage.http.post(f"/api/entities/ada/{kind}", json=body, headers=guest)
        ).status_code == 403
    stage.skip(3601)
    assert "Reminder: Eggs" in str(await eventually(lambda: stage.events("notice")))
    await stage.declare(grants=["reminders"])
    assert (
        await stage.http.post("/api/entities/ada/reminders", json=bodies["reminders"], headers=guest)
    ).status_code == 201
