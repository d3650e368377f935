import asyncio
import json

import pytest

from cluster.scripted import Step
from populace.testing import eventually

MESSAGES = "/api/entities/ada/messages"


async def test_202_until_the_turn_ends_then_200(stage):
    await stage.declare()
    stage.will(Step(text="slow", hold=(hold := asyncio.Event())))
    response = await stage.http.post(MESSAGES, json={"text": "hi", "id": "a/b c", "wait": 0.05})
    assert response.status_code == 202
    hold.set()
    response = await stage.http.get(f"{MESSAGES}/a%2Fb%20c?wait=60")
    assert (response.status_code, response.json()["reply"]) == (200, "slow")


@pytest.mark.on_both_stores
async def test_the_same_id_gives_the_same_turn_or_409(stage):
    await stage.declare()
    answers = await asyncio.gather(*(stage.send("hi", id="m1") for _ in range(5)))
    assert all(answer == answers[0] for answer in answers) and len(stage.model.requests) == 1
    assert (await stage.http.post(MESSAGES, json={"text": "other", "id": "m1"})).status_code == 409
    assert (await stage.send("other", id="m1", person="someone"))["reply"] == "heard: other"


@pytest.mark.on_both_stores
async def test_text_stays_as_it_was_sent(stage):
    await stage.declare()
    text = "nul\x00 '; DROP TABLE inbox; -- %s ? $1 \u2028 🙂 ${HOME}"
    assert (await stage.send(text, conversation="it's ?%"))["reply"].endswith(text.removeprefix("nul\x00"))
    assert (await stage.events("message", conversation="it's ?%"))[0]["text"] == text


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b"\xff",
        b"[" * 5000,
        b'{"text": " "}',
        b'{"text": "hi", "timezone": "Mars"}',
        b'{"text": "hi", "wait": -1}',
        b'{"text": "hi", "id": "\\u0000"}',
        b'{"text": "hi", "txet": 1}',
        b'{"text": "hi", "person": "token:operator"}',
        b'{"text": "hi", "images": [{"media_type": "image/png", "data": "?"}]}',
    ],
    ids=range(11),
)
async def test_a_bad_body_gets_400(stage, body):
    await stage.declare()
    response = await stage.http.post(MESSAGES, content=body)
    assert response.status_code == 400 and response.json()["error"]["message"]


async def test_a_body_over_32_mib_or_a_text_over_8_gets_413(stage):
    await stage.declare()

    async def chunks():
        for _ in range(33):
            yield b" " * 2**20

    for content in (b" " * (32 * 2**20 + 1), chunks(), b'{"text": "%s"}' % (b"a" * (8 * 2**20 + 1))):
        response = await stage.http.post(MESSAGES, content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "TOO_LARGE")


async def test_a_full_inbox_gets_429_and_loses_nothing(stage):
    await stage.declare(runtime={"max_inbox": 2})
    stage.will(Step(text="slow", hold=(hold := asyncio.Event())))
    accepted = [await stage.send(wait=0) for _ in range(2)]
    assert (await stage.http.post(MESSAGES, json={"text": "hi"})).status_code == 429
    hold.set()
    assert [(await stage.outcome(message))["status"] for message in accepted] == ["done", "done"]


@pytest.mark.on_both_stores
async def test_what_does_not_exist_gets_404_as_json(stage):
    await stage.declare()
    for path in (
        "/nothing",
        "/api/entities/bob",
        "/api/entities/%00",
        "/api/entities/bob/events",
        f"{MESSAGES}/no",
    ):
        response = await stage.http.get(path)
        assert (response.status_code, response.json()["error"]["code"]) == (404, "NOT_FOUND"), path


@pytest.mark.on_both_stores
async def test_conversations_belong_to_a_person(stage):
    await stage.declare()
    guest, other = await stage.headers_of("guest"), await stage.headers_of("guest")
    await stage.http.post(MESSAGES, json={"text": "a guest's secret", "id": "m1", "wait": 60}, headers=guest)
    await stage.send("hello")
    await stage.send("hello", person="visitor")
    assert ["secret" in json.dumps(request) for request in stage.model.requests] == [True, False, False]

    async def reads(headers, path):
        return "secret" in (await stage.http.get(f"/api/entities/ada/{path}", headers=headers)).text

    for path in ("events", "events?conversation=main", "messages/m1", "messages/m1/stream"):
        assert [await reads(headers, path) for headers in (guest, other, {})] == [True, False, True], path
    assert (await stage.http.get("/api/entities/ada/events?person=visitor", headers=guest)).status_code == 403
    assert (
        await stage.http.post(MESSAGES, json={"text": "hi", "person": "visitor"}, headers=guest)
    ).status_code == 403
    assert (await stage.http.post(f"{MESSAGES}/m1/cancel", headers=other)).status_code == 404


@pytest.mark.on_both_stores
async def test_entities_are_paged_and_searched_within_a_tokens_reach(stage):
    for id in ("npc-1", "npc-2", "npc_3", "ada"):
        await stage.declare(id)

    async def listed(headers=None, **params):
        page = (await stage.http.get("/api/entities", params=params, headers=headers)).json()
        return [entity["id"] for entity in page["entities"]], page["total"]

    assert await listed(limit=1, after="ada") == (["npc-1"], 4)
    assert await listed(search="C_") == (["npc_3"], 1)
    assert await listed(await stage.headers_of("guest", ["npc-*", "x"])) == (["npc-1", "npc-2"], 2)
    assert await listed(await stage.headers_of("guest", [])) == ([], 0)


async def test_a_waiting_client_is_answered_once_though_the_entity_is_killed(stage):
    await stage.declare()
    stage.will(Step(text="first try", chunks=2, hold=asyncio.Event()), "second try")
    waiting = asyncio.ensure_future(stage.send())
    await eventually(lambda: stage.model.requests)
    await stage.fleet.kill("entity/ada")
    assert (await waiting)["reply"] == "second try"
    assert len(await stage.events("assistant")) == 1
