import asyncio
import json

import openai
import pytest

from cluster.scripted import Step
from populace.testing import calls

HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture
async def client(stage):
    await stage.declare()
    async with openai.AsyncOpenAI(base_url=f"{stage.url}/v1", api_key=stage.token) as client:
        yield client


async def test_only_the_last_user_message_is_taken_and_system_is_its_context(stage, client):
    assert [model.id async for model in client.models.list()] == ["ada"]
    messages = [
        {"role": "system", "content": "It is night."},
        {"role": "user", "content": "an old question"},
        {"role": "assistant", "content": "an old answer"},
        {"role": "user", "content": [{"type": "text", "text": "a new one"}]},
    ]
    stage.will("hello")
    completion = await client.chat.completions.create(
        model="ada", messages=messages, user="visitor", temperature=0
    )
    assert (completion.choices[0].message.content, completion.usage.total_tokens > 0) == ("hello", True)
    assert "an old" not in json.dumps(stage.model.requests)
    (received,) = await stage.events("message")
    assert (received["person"], received["context"], received["text"]) == (
        "visitor",
        "It is night.",
        "a new one",
    )


async def test_a_stream_adds_up_to_the_reply(stage, client):
    stage.will(Step(text="Looking.", calls=[("search_tools", {})]), calls("say", message="Wait."))
    stage.will(Step(text="Here it is.", chunks=3, pace=0.04))
    stream = await client.chat.completions.create(
        model="ada", messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    chunks = [chunk async for chunk in stream]
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    assert text == (await stage.events("turn_ended"))[0]["reply"] == "Looking.\n\nWait.\n\nHere it is."
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.total_tokens > 0) == ("stop", True)


async def test_a_retry_does_not_double_the_text(stage, client):
    hold = asyncio.Event()
    stage.will(
        Step(text="one two three", chunks=4, hold=hold, cut=True),
        Step(text="one two three", chunks=9, pace=0.02),
    )
    text = ""
    async for chunk in await client.chat.completions.create(model="ada", messages=HELLO, stream=True):
        if text := text + (chunk.choices[0].delta.content or ""):
            hold.set()
    assert (text, len(stage.model.requests)) == ("one two three", 2)


async def test_errors_are_ones_that_the_client_knows_and_start_no_second_turn(stage, client):
    with pytest.raises(openai.NotFoundError):
        await client.chat.completions.create(model="nobody", messages=HELLO)
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key="wrong").models.list()
    stage.script = lambda body: Step(status=401, error="bad key")
    with pytest.raises(openai.APIStatusError, match="bad key"):
        await client.chat.completions.create(model="ada", messages=HELLO)
    with pytest.raises(openai.APIError, match="bad key"):
        await anext(
            c
            async for c in await client.chat.completions.create(model="ada", messages=HELLO, stream=True)
            if not c
        )
    assert len(await stage.events("message")) == 2
