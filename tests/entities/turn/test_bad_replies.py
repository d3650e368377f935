"""No reply is wrong in silence, and no failure costs a person their words."""

import json
from base64 import b64encode

import pytest

from cluster.scripted import Step, words
from entities.turn.faults import CUT
from populace.testing import calls
from tests.support.pictures import picture

WRITTEN = json.dumps({"name": "remember", "arguments": {"text": "Likes tea."}})


@pytest.fixture(autouse=True)
async def ada(stage):
    await stage.declare(grants=["memory", "files"])


async def memories(stage):
    return [memory["text"] for memory in (await stage.api("GET", "/api/entities/ada/memories"))["memories"]]


@pytest.mark.parametrize(
    "steps",
    [
        [WRITTEN, calls("remember", text="Likes tea.")],
        [WRITTEN, WRITTEN],
        [f"<tool_call>{WRITTEN}</tool_call>"],
        [f"Sure! ```json\n{WRITTEN}\n```", calls("remember", text="Likes tea.")],
    ],
)
async def test_a_call_written_as_text_is_made_and_not_shown(stage, steps):
    stage.will(*steps, "Noted.")
    assert (await stage.send())["reply"] == "Noted."
    assert await memories(stage) == ["Likes tea."]


async def test_reasoning_in_the_text_is_not_shown(stage):
    stage.will(Step("<think>They greet me.</think>Hello", chunks=9))
    assert (await stage.send())["reply"] == "Hello"


async def test_an_empty_reply_is_asked_for_again_and_then_reported(stage):
    stage.will(calls("recall"), "", "Here.", calls("recall"), "", " ", "")
    assert (await stage.send())["reply"] == "Here."
    ended = await stage.send()
    assert (ended["status"], ended["error"]) == ("failed", "The model's reply was empty.")


async def test_a_cut_reply_is_marked(stage):
    stage.script = Step("It was a dark and", finish_reason="length")
    ended = await stage.send()
    assert (ended["reply"], ended["truncated"]) == (f"It was a dark and\n\n{CUT}", True)
    asked = {"model": "ada", "messages": [{"role": "user", "content": "hi"}]}
    (choice,) = (await stage.api("POST", "/v1/chat/completions", asked))["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("It was a dark and", "length")
    streamed = await stage.http.post("/v1/chat/completions", json=asked | {"stream": True})
    assert '"length"' in streamed.text and CUT not in streamed.text


async def test_a_call_that_is_cut_or_refused_does_not_run(stage):
    saving = [("remember", {"text": "Half"})]
    stage.will(
        Step(calls=saving, finish_reason="length"), Step("Well", saving, finish_reason="content_filter")
    )
    assert "declined" in (await stage.send("forbidden words"))["error"]
    await stage.send("next")
    assert await memories(stage) == [] and "forbidden words" not in str(stage.model.requests[-1])


@pytest.mark.parametrize(
    "step",
    [
        Step(status=400, error="Failed to call a function. Please adjust your prompt. tool_use_failed"),
        Step(finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL"),
    ],
)
async def test_a_call_that_the_server_cannot_parse_is_tried_again(stage, step):
    stage.will(step)
    assert (await stage.send("hi"))["reply"] == "heard: hi"


async def test_a_picture_that_the_server_refuses_becomes_a_note(stage):
    def blind(body):
        refused = Step(status=400, error="unknown variant `image_url`, expected `text`")
        return refused if "image_url" in str(body) else words(body["messages"][-1])

    stage.script = blind
    images = [{"media_type": "image/png", "data": b64encode(picture()).decode()}]
    reply = (await stage.send("What is this?", images=images))["reply"]
    assert reply.startswith("What is this?\n[There is a picture")
    assert (await stage.send("And now?"))["reply"] == "And now?"
    assert "What is this?" in str(stage.model.requests[-1]) and len(stage.model.requests) == 3


async def test_half_an_emoji_is_replaced_on_entry(stage):
    sent = await stage.http.post("/api/entities/ada/messages", content=rb'{"text": "a\ud83d", "wait": 60}')
    assert sent.json()["reply"] == "heard: a\ufffd"
    history = rb'{"role": "assistant", "content": "\ud83d"}, {"role": "user", "content": "\ud83d\ude42"}'
    sent = await stage.http.post(
        "/v1/chat/completions", content=b'{"model": "ada", "messages": [%b]}' % history
    )
    assert sent.json()["choices"][0]["message"]["content"] == "heard: 🙂"


@pytest.mark.parametrize(("empty", "status"), [(1, "done"), (3, "failed")])
async def test_an_empty_summary_drops_nothing(stage, empty, status):
    for number in range(4):
        await stage.send(f"fact {number} " + "pad " * 200)
    stage.will(*[Step(reasoning="Let me think.")] * empty, *["fact 0 to fact 3"] * (empty == 1))
    ended = await stage.api("POST", "/api/entities/ada/compact", {})
    assert (await stage.outcome(ended))["status"] == status
    await stage.send()
    assert "fact 0" in str(stage.model.requests[-1])
