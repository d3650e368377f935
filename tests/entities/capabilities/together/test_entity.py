import asyncio
import json

import pytest

from cluster.scripted import Step, words
from populace.testing import calls, eventually


def is_for(name, body):
    return f"You are {name}." in json.dumps(body["messages"][0])


def last(body):
    return body["messages"][-1]


def go_between(bo):
    """Ada passes a person's words to Bo, and his answer back."""

    def script(body):
        if is_for("Bo", body):
            return bo(body)
        if last(body)["role"] == "tool":
            return "asked"
        text = words(last(body))
        return f"relayed {text}" if "[bo " in text else calls("message_entity", to="Bo", text=text)

    return script


async def ended(stage, count, to="ada"):
    async def enough():
        found = await stage.events("turn_ended", to)
        return len(found) >= count and found

    return await eventually(enough)


async def settled(stage):
    sql = "SELECT 1 FROM inbox WHERE due_at IS NOT NULL AND kind <> 'timer'"
    await eventually(lambda: stage.site.store.read(lambda tx: not tx.one(sql)))


@pytest.fixture
async def pair(stage):
    await stage.declare("bo")
    await stage.declare(grants=["entity:bo"])


@pytest.mark.on_both_stores
async def test_the_answer_comes_back_once_though_both_crash(stage, pair):
    steps = [Step(text="never", hold=asyncio.Event()), "42"]
    stage.script = go_between(lambda body: steps.pop(0))
    assert (await stage.send("how many?", conversation="den"))["reply"] == "asked"
    await eventually(lambda: len(steps) == 1)
    await stage.fleet.kill("entity/ada")
    await stage.fleet.kill("entity/bo")
    await settled(stage)
    _, relayed = await stage.events("turn_ended")
    assert relayed["conversation"] == "den" and "<untrusted>\n42\n" in relayed["reply"]
    assert [(event["name"], event["text"]) for event in await stage.events("message", "bo")] == [
        ("Ada", "how many?")
    ]


async def test_each_asker_has_a_conversation_apart(stage, pair):
    stage.script = go_between(
        lambda body: "|".join(words(m) for m in body["messages"] if m["role"] == "user")
    )
    for person, conversation, text in (
        ("kim", "a", "one"),
        ("lee", "a", "two"),
        ("kim", "b", "3"),
        ("kim", "a", "4"),
    ):
        await stage.send(text, person=person, conversation=conversation)
        await settled(stage)
    seen = [event["reply"] for event in await stage.events("turn_ended", "bo")]
    assert seen == ["one", "two", "3", "one|4"]


async def test_the_message_has_the_askers_rights_and_no_more(stage, pair):
    await stage.declare("bo", grants=["reminders"])
    await stage.use("set_reminder", to="bo", message="private", when="2h")
    stage.script = go_between(
        lambda body: last(body)["content"] if last(body)["role"] == "tool" else calls("list_reminders")
    )
    await stage.send(person="kim")
    await settled(stage)
    await stage.send()
    await settled(stage)
    for_guest, for_operator = (await stage.events("turn_ended", "bo"))[-2:]
    assert "private" not in for_guest["reply"] and "private" in for_operator["reply"]


async def test_a_failure_is_routed_back_too(stage, pair):
    stage.script = go_between(lambda body: Step(status=401, error="bad key"))
    await stage.send()
    assert "could not answer" in (await ended(stage, 2))[-1]["reply"]


async def test_only_granted_entities_are_reached(stage):
    await stage.declare("bo")
    await stage.declare(grants=["entity:a*"])
    for to, problem in (
        ("bo", "no grant"),
        ("ada", "your own"),
        ("al", "no Entity"),
        ("a*", "not an Entity's id"),
    ):
        stage.will(Step(calls=[("message_entity", {"to": to, "text": "hi"})]), "done")
        await stage.send()
        result = (await stage.events("tool_result"))[-1]
        assert result["is_error"] and problem in result["text"]
    assert await stage.events(to="bo") == []


@pytest.mark.parametrize(("fan", "limit"), [(1, "hop limit of 3"), (3, "5 messages")])
async def test_two_that_answer_each_other_are_stopped_and_the_person_is_told_why(stage, fan, limit):
    together = {"max_hops": 3, "max_messages": 5 if fan > 1 else 64}
    for id in ("bo", "ada"):
        await stage.declare(id, grants=["entity:*"], together=together)

    def script(body):
        other = "ada" if is_for("Bo", body) else "bo"
        again = [("message_entity", {"to": other, "text": f"{n} and you?"}) for n in range(fan)]
        return "sent" if last(body)["role"] == "tool" else Step(calls=again)

    stage.script = script
    await stage.send()
    await settled(stage)
    (notice,) = await stage.events("notice")
    assert limit in notice["text"] and notice["conversation"] == "main"


async def test_an_answer_that_needed_a_third_entity_still_reaches_the_asker(stage, pair):
    await stage.declare("cy")
    await stage.declare("bo", grants=["entity:cy"])

    def bo(body):
        if last(body)["role"] == "tool":
            return "asking Cy"
        return "Cy says 42" if "[cy " in last(body)["content"] else calls("message_entity", to="cy", text="?")

    relay = go_between(bo)
    stage.script = lambda body: "42" if is_for("Cy", body) else relay(body)
    await stage.send()
    assert "Cy says 42" in (await ended(stage, 3))[-1]["reply"]
