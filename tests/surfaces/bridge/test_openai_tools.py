"""Structured replies and the tool loop, with OpenAI's own client."""

import openai
import pytest
from pydantic import BaseModel

from cluster.scripted import Step
from populace.testing import calls


class Give(BaseModel):
    item: str


class Line(BaseModel):
    say: str
    item: Give | None


TOOLS = [openai.pydantic_function_tool(Give, name="give")]
ASK = {"role": "user", "content": "An axe?"}


@pytest.fixture
async def chat(stage):
    await stage.declare()
    async with openai.AsyncOpenAI(base_url=f"{stage.url}/v1", api_key=stage.token, max_retries=0) as client:
        yield client.chat.completions


@pytest.fixture(params=["whole", "streamed"])
def complete(request, chat):
    async def streamed(**options):
        async with chat.stream(model="ada", stream_options={"include_usage": True}, **options) as stream:
            return await stream.get_final_completion()

    return streamed if request.param == "streamed" else lambda **options: chat.parse(model="ada", **options)


def results(message):
    return [
        {"role": "tool", "tool_call_id": call.id, "content": f"gave {call.function.arguments}"}
        for call in message.tool_calls
    ]


async def test_parse_gives_a_model_although_the_first_reply_did_not_fit(stage, complete):
    stage.will("Hello!", '{"say": "Hi", "item": {"item": "axe"}}')
    (choice,) = (await complete(messages=[ASK], response_format=Line)).choices
    assert choice.message.parsed == Line(say="Hi", item=Give(item="axe"))


@pytest.mark.parametrize("named", [{}, {"user": "ann"}])
async def test_the_tool_loop(stage, complete, named):
    stage.will(Step(text="Wait.", calls=[("give", {"item": "axe"}), ("give", {"item": "rope"})]))
    stage.will(calls("give", item="map"), "There.", "Welcome.")
    messages, seen, used = [ASK], [], 0
    while True:
        completion = await complete(messages=messages, tools=TOOLS, **named)
        (choice,), used = completion.choices, used + completion.usage.completion_tokens
        messages.append(message := choice.message)
        seen.append(
            (
                message.content or None,
                [call.function.parsed_arguments.item for call in message.tool_calls or ()],
            )
        )
        if choice.finish_reason != "tool_calls":
            break
        messages += results(message)
    assert seen == [("Wait.", ["axe", "rope"]), (None, ["map"]), ("There.", [])]
    assert used == (await stage.events("turn_ended"))[0]["usage"]["output_tokens"]

    assert (await complete(messages=messages[:-1], tools=TOOLS, **named)).choices[
        0
    ].message.content == "There."
    await complete(messages=[*messages, {"role": "user", "content": "Thanks"}], tools=TOOLS, **named)
    assert (
        len({event["conversation"] for event in await stage.events()}) == 1 and len(stage.model.requests) == 4
    )


async def test_results_must_be_whole_and_of_calls_that_were_made(stage, chat):
    stage.will(Step(calls=[("give", {"item": "axe"}), ("give", {"item": "rope"})]))
    message = (await chat.create(model="ada", messages=[ASK], tools=TOOLS)).choices[0].message
    first, second = results(message)
    with pytest.raises(openai.BadRequestError, match=second["tool_call_id"]):
        await chat.create(model="ada", messages=[ASK, message, first], tools=TOOLS)
    with pytest.raises(openai.NotFoundError, match="no tool call"):
        await chat.create(
            model="ada", messages=[ASK, message, first, second], tools=TOOLS, user="someone else"
        )
    assert not await stage.events("tool_result")


async def test_a_client_that_never_answers_its_calls_is_not_held_up_by_them(stage, chat):
    stage.will(calls("give", item="axe"), "Fine.")
    await chat.create(model="ada", messages=[ASK], tools=TOOLS, user="ann")
    again = await chat.create(model="ada", messages=[{"role": "user", "content": "Never mind"}], user="ann")
    assert again.choices[0].message.content == "Fine."
