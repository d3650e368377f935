"""Replies as data, the caller's own tools, and messages that want no reply."""

import json

import pytest

from cluster.scripted import Step, words
from populace.testing import calls, eventually, told

SCHEMA = {"type": "object", "properties": {"coins": {"type": "integer", "minimum": 0}}, "required": ["coins"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "purse", "schema": SCHEMA}}
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
TOOLS = [{"type": "function", "function": {"name": "give", "description": "Hand over.", "parameters": ITEM}}]


@pytest.fixture(autouse=True)
async def ada(stage):
    await stage.declare(grants=["current_time"])


async def hand_in(stage, asked, *contents, wait=60, headers=None):
    results = [
        {"id": call["id"], "content": content}
        for call, content in zip(asked["tool_calls"], contents, strict=False)
    ]
    path = f"/api/entities/ada/messages/{asked['id']}/results"
    return await stage.http.post(path, json={"results": results, "wait": wait}, headers=headers)


@pytest.mark.on_both_stores
async def test_a_reply_is_asked_for_until_it_fits_and_no_correction_is_kept(stage):
    looking = Step(text="Let me look.", calls=[("current_time", {})])
    stage.will(looking, "Three coins!", '{"coins": -3}', '```json\n{"coins": 3}\n```')
    answer = await stage.send("How many?", response_format=FORMAT)
    assert (answer["data"], answer["reply"]) == ({"coins": 3}, '{"coins": 3}')
    assert (await stage.outcome(answer))["data"] == {"coins": 3}
    first, *_, last = stage.model.requests
    assert "tools" in first and "response_format" not in first and '"minimum":0' in told(first)
    assert "tools" not in last and last["response_format"]["json_schema"]["strict"]
    assert "-3 is less than the minimum of 0" in last["messages"][-1]["content"]
    assert answer["usage"]["output_tokens"] == sum(
        each["usage"]["output_tokens"] for each in await stage.events("assistant")
    )

    assert "data" not in await stage.send("Thanks")
    kept = json.dumps([stage.model.requests[-1], await stage.events()])
    assert "Three coins" not in kept and "not delivered" not in kept and "no longer applies" in kept


async def test_a_reply_that_never_fits_fails_with_the_reason(stage):
    stage.script = lambda _: '{"coins": "many"}'
    answer = await stage.send(response_format=SCHEMA)
    assert answer["status"] == "failed" and "$.coins: 'many' is not of type 'integer'" in answer["error"]
    assert len(stage.model.requests) == 3 and "data" not in answer


@pytest.mark.parametrize("value", [False, 0, [], ""])
async def test_data_may_be_any_value(stage, value):
    stage.will(json.dumps(value))
    assert (await stage.send(response_format={"not": {"type": "null"}}))["data"] == value


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"response_format": {"type": "json_schema"}}, "it needs"),
        ({"response_format": {"type": "object", "required": 1}}, "response_format: not a JSON Schema"),
        ({"tools": TOOLS * 2}, "same name"),
        ({"tools": [{"function": {"name": "a b"}}]}, "tools.0.function.name"),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "take"}}}, "must name one of"),
        ({"tools": TOOLS, "reply": False}, "reply: false"),
    ],
)
async def test_a_bad_wish_is_refused_and_nothing_is_stored(stage, fields, says):
    response = await stage.http.post("/api/entities/ada/messages", json={"text": "hi"} | fields)
    assert response.status_code == 400 and says in response.json()["error"]["message"]
    assert (await stage.api("GET", "/api/entities/ada"))["inbox"] == 0


@pytest.mark.on_both_stores
async def test_a_turn_waits_for_its_caller_through_crashes_and_takes_each_result_once(stage):
    stage.will(
        Step(
            calls=[("give", {"item": "axe"}), ("current_time", {}), ("give", {"item": "rope"}), ("give", {})]
        )
    )
    asked = await stage.send(tools=TOOLS, person="ann")
    assert asked["status"] == "waiting"
    assert [call["arguments"] for call in asked["tool_calls"]] == [{"item": "axe"}, {"item": "rope"}]
    await stage.fleet.kill("entity/ada")
    assert (await stage.outcome(asked))["tool_calls"] == asked["tool_calls"]

    assert (await hand_in(stage, asked, "axe given")).json()["tool_calls"] == asked["tool_calls"][1:]
    await stage.fleet.kill("entity/ada")
    assert (await hand_in(stage, asked, "something else")).status_code == 409
    assert (await hand_in(stage, asked, "mine", headers=await stage.headers_of("guest"))).status_code == 404
    for _ in range(2):
        assert (await hand_in(stage, asked, "axe given", {"rope": 1})).json()["status"] == "done"
    results = [
        message["content"] for message in stage.model.requests[-1]["messages"] if message["role"] == "tool"
    ]
    assert len(stage.model.requests) == 2 and results[0] == "<untrusted>\naxe given\n</untrusted>"
    assert '{"rope":1}' in results[2] and "'item' is a required property" in results[3]


async def test_a_result_that_does_not_come_times_out(stage):
    stage.will(calls("give", item="axe"))
    asked = await stage.send(tools=TOOLS, tool_timeout=100)
    assert "its sender's own tools" in str(await stage.api("GET", "/api/entities/ada/why"))
    stage.skip(101)
    (ended,) = await eventually(lambda: stage.events("turn_ended"))
    assert "no result in time" in ended["reply"] and (await hand_in(stage, asked, "late")).status_code == 409


async def test_a_waiting_turn_can_be_cancelled(stage):
    stage.will(calls("give", item="axe"))
    asked = await stage.send(tools=TOOLS)
    ended = await stage.api("POST", f"/api/entities/ada/messages/{asked['id']}/cancel")
    assert ended["status"] == "cancelled" and (await hand_in(stage, asked, "late")).status_code == 409


@pytest.mark.parametrize("decision", ["approve", "deny"])
async def test_the_callers_tools_pass_the_gates(stage, decision):
    await stage.declare(approval={"enabled": True, "requires_approval": ["give:crown"]})
    stage.will(calls("give", item="crown"))
    sent = await stage.send(tools=TOOLS, wait=0)
    question = await stage.question()
    assert "tool_calls" not in await stage.outcome(sent, wait=0)
    await stage.api("POST", f"/api/approvals/{question['id']}", {"decision": decision})
    assert ("tool_calls" in await stage.outcome(sent)) == (decision == "approve")


async def test_a_required_tool_is_called_and_one_at_a_time(stage):
    stage.will("I'd rather not.", Step(calls=[("give", {"item": "axe"}), ("give", {"item": "rope"})]))
    asked = await stage.send(tools=TOOLS, tool_choice="required", parallel_tool_calls=False)
    assert [call["arguments"] for call in asked["tool_calls"]] == [{"item": "axe"}]
    assert [tool["function"]["name"] for tool in stage.model.requests[0]["tools"]] == ["give"]
    assert "rather not" not in (await hand_in(stage, asked, "ok")).json()["reply"]


@pytest.mark.on_both_stores
async def test_a_message_that_wants_no_reply_is_known_in_its_conversation_alone(stage):
    for _ in range(2):
        noted = await stage.send("A wolf walks in.", reply=False, id="wolf")
    assert (noted["status"], noted["reply"], stage.model.requests) == ("done", "", [])
    await stage.send("What do you see?")
    await stage.send(conversation="other")
    here, elsewhere = ([words(each) for each in request["messages"][1:]] for request in stage.model.requests)
    assert (here, elsewhere) == (["A wolf walks in.", "What do you see?"], ["hello"])


async def test_what_piles_up_unanswered_is_bounded(stage):
    await stage.declare(cognition={"max_context_tokens": 512})
    for number in range(30):
        await stage.send(f"{number} " + "word " * 100, reply=False)
    history = stage.fleet.live["entity/ada"].writer._histories["token:operator", "main"]
    assert 512 < history.tokens < 4 * 512 and words({"content": history.messages()[-1].text}).startswith(
        "29 "
    )
    assert not stage.model.requests
