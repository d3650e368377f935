import pytest

from cluster.scripted import ScriptedServer, Step, words
from populace.testing import eventually

DOWN = Step(status=503, error="overloaded", headers={"Retry-After": "21"})


async def waiting(stage, message):
    async def told():
        return (found := await stage.outcome(message, wait=0)).get("error") and found

    return await eventually(told)


async def test_the_fallback_answers_and_is_named(stage, environ):
    environ["TEAM"] = "blue"
    async with ScriptedServer(lambda body: Step(status=503, error="down")) as first:
        spare = stage.inference | {"model": "spare", "extra_body": {"team": "${TEAM}"}}
        broken = {"provider": "openai", "model": "m", "api_key_env": "UNSET", "base_url": first.url}
        await stage.declare(inference=stage.inference | {"base_url": first.url, "fallback": [broken, spare]})
        assert [(await stage.send(text))["reply"] for text in "ab"] == ["heard: a", "heard: b"]
    assert [event["model"] for event in await stage.events("assistant")] == ["spare", "spare"]
    assert len(first.requests) == 2 and stage.model.requests[0]["team"] == "blue"


@pytest.mark.on_both_stores
async def test_messages_wait_through_an_outage_and_a_crash_and_are_answered_once(stage):
    await stage.declare()
    echo, stage.script = stage.script, DOWN
    sent = [await stage.send(text, wait=0) for text in ("one", "two")]
    sent.append(await stage.send("three", wait=0, person="bob"))
    found = [await waiting(stage, message) for message in sent[:2]]
    assert [each["status"] for each in found] == ["waiting", "queued"]
    assert all("503: overloaded" in each["error"] and "15 min" in each["error"] for each in found)
    await eventually(lambda: len(stage.model.requests) == 2)
    await stage.fleet.kill("entity/ada")
    stage.skip(600)
    await eventually(lambda: len(stage.model.requests) >= 4)
    stage.script = echo
    await eventually(
        lambda: stage.skip(2) or any(words(body["messages"][-1]) == "two" for body in stage.model.requests)
    )

    async def ended():
        stage.skip(2)
        return len(events := await stage.events("turn_ended")) == 3 and events

    assert sorted(event["reply"] for event in await eventually(ended)) == [
        "heard: one",
        "heard: three",
        "heard: two",
    ]
    assert "error" not in await stage.outcome(sent[0])


async def test_after_the_stated_time_the_turn_fails_and_the_words_stay(stage):
    await stage.declare()
    echo, stage.script = stage.script, DOWN
    await waiting(stage, message := await stage.send("my words", wait=0))
    stage.skip(901)
    assert "tried for 15 min" in (await stage.outcome(message))["error"]
    stage.script = echo
    await stage.send()
    assert "my words" in str(stage.model.requests[-1])
