"""The scripted server, as OpenAI's own client sees it."""

import openai
import pytest

from cluster.scripted import ScriptedServer, Step

USER = {"role": "user", "content": "hi"}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "done"}


def calling(name="f", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": function}]}


@pytest.fixture
async def server():
    async def script(body):
        return Step("one two", [("f", {"p": 1}), ("g", "[")], chunks=3)

    async with ScriptedServer(script) as server:
        yield server


@pytest.fixture
async def chat(server):
    direct = openai.DefaultAsyncHttpxClient(trust_env=False)
    async with openai.AsyncOpenAI(
        base_url=server.url, api_key="-", max_retries=0, http_client=direct
    ) as client:
        yield client.chat.completions


async def test_streamed_and_whole_answers_agree(server, chat):
    server.record = False
    async with chat.stream(model="m", messages=[USER], stream_options={"include_usage": True}) as stream:
        pieces = [event.delta async for event in stream if event.type == "content.delta"]
        streamed = await stream.get_final_completion()
    for completion in (streamed, await chat.create(model="m", messages=[USER, calling(), RESULT])):
        message = completion.choices[0].message
        assert message.content == "one two"
        assert [call.function.arguments for call in message.tool_calls] == ['{"p": 1}', "["]
        assert completion.usage.prompt_tokens > 0
    assert (len(pieces), server.requests, server.hangups) == (3, [], 0)


@pytest.mark.parametrize(
    ("history", "rule"),
    [
        ([calling()], "no tool message answers"),
        ([calling(), USER, RESULT], "no tool message answers"),
        ([calling(), RESULT, RESULT], "must answer a call"),
        ([calling(name="a b"), RESULT], "name must match"),
        ([calling(arguments='{"p":'), RESULT], "JSON object"),
        ([{"role": "assistant", "content": None}], "content is required"),
    ],
)
async def test_a_broken_history_is_refused(chat, history, rule):
    with pytest.raises(openai.BadRequestError, match=rule):
        await chat.create(model="m", messages=[USER, *history])
