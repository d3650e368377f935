import pytest
from aiohttp import web

from cluster.scripted import ScriptedServer, Step
from entities.base.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from entities.config.declaration import Inference
from tests.support.anthropic_server import KEY, AnthropicServer
from tests.support.canned_server import refusal, sse
from tests.support.model_calls import Reader, answered, ask, compatible

TEXT = {"type": "text", "text": "ok"}
THINKING = {"type": "thinking", "thinking": "hm"}


def use(call_id, **arguments):
    return {"type": "tool_use", "id": call_id, "name": "f", "input": arguments}


@pytest.fixture
async def server():
    async with AnthropicServer() as server:
        yield server


@pytest.fixture
async def model(models, server, environ, tmp_path):
    environ["KEY"] = KEY
    return await models.open(
        Inference(provider="anthropic", base_url=server.origin, api_key_env="KEY"), tmp_path
    )


async def test_thinking_returns_in_its_place_after_a_restart(model, server):
    blocks = [THINKING, TEXT, use("a", p=1), {"type": "redacted_thinking", "data": "x"}, use("b")]
    server.replies = [blocks, [TEXT]]
    message = (await ask(model, reader=(reader := Reader()))).message
    assert (reader.text, message.calls) == (
        "hm\n\nok",
        (ToolCall("a", "f", '{"p": 1}'), ToolCall("b", "f", "")),
    )
    await ask(model, *answered(message))
    sent = server.requests[1]["messages"][1]["content"]
    assert (len(server.requests), sent[0]["thinking"], sent[1:]) == (2, "hm", blocks[1:])


async def test_a_changed_prompt_costs_no_request(model, server):
    server.replies = [[THINKING, use("a")], [TEXT]]
    await ask(model, *answered((await ask(model)).message), system=["Changed."])
    assert (len(server.requests), server.dropped) == (2, 1)


async def test_effort_is_sent_under_its_own_name(model, server):
    server.replies = [[TEXT]]
    await ask(model, effort="minimal")
    assert server.requests[0]["output_config"] == {"effort": "low"}


async def test_without_the_betas_thinking_signed_for_another_prompt_is_left_out(model, server):
    server.betas.clear()
    server.replies = [[THINKING, use("a")], [THINKING, use("b")], [TEXT]]
    history = answered((await ask(model)).message)
    history += answered((await ask(model, *history, system=["Changed."])).message)[1:]
    await ask(model, *history, system=["Changed."])
    turns = server.requests[-1]["messages"][1::2]
    assert [turn["content"][0]["type"] for turn in turns] == ["tool_use", "thinking"]
    assert "thinking" not in server.requests[-1] and len(server.requests) == 6


async def test_each_request_reads_all_of_the_last_from_the_cache(model, server):
    server.replies = [[use(f"c{n}") for n in range(30)], [TEXT], [TEXT]]
    options = {"system": ["a", "b", "c"], "tools": [ToolSpec("f", "", {})]}
    first = await ask(model, **options)
    second = await ask(model, *answered(first.message), **options)
    changed = await ask(model, **{**options, "system": ["a", "b", "new"]})
    assert [first.usage, second.usage, changed.usage] == [
        Usage(5, 7, 0, 5),
        Usage(65, 7, 5, 60),
        Usage(5, 7, 2, 3),
    ]


async def test_a_history_moves_between_providers(models, model, server):
    server.replies = [[THINKING, use("a")], [TEXT]]
    history = answered((await ask(model)).message)
    async with ScriptedServer(lambda body: Step(calls=[("a.b", "[1]")], reasoning="why")) as other:
        history += answered((await ask(compatible(models, other.url, "m", None, 60), *history)).message)
    assert "signature" not in str(other.requests)
    assert (await ask(model, *history)).message.text == "ok"


async def test_an_image_stays_in_its_result(model, server):
    server.replies = [[TEXT]]
    said = AssistantMessage("", (ToolCall("a", "f", ""),))
    await ask(model, UserMessage("u"), said, ToolMessage("a", "f", "", (Image("image/png", "AA=="),)))
    assert server.requests[0]["messages"][2]["content"][0]["content"][0]["source"]["data"] == "AA=="


async def test_a_refused_temperature_and_limit_are_adapted(model, server):
    server.answers = [
        refusal(400, "`temperature` is deprecated for this model."),
        refusal(400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens"),
    ]
    server.replies = [[TEXT]]
    await ask(model, temperature=1.7)
    sent = [(body.get("temperature"), body["max_tokens"]) for body in server.requests]
    assert sent == [(1, 32000), (None, 32000), (None, 8192)]


async def test_overloaded_in_mid_stream_is_tried_again(model, server):
    start = {"type": "content_block_start", "index": 0, "content_block": TEXT}
    server.answers = [
        sse(start, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    ]
    server.replies = [[TEXT]]
    assert (await ask(model, reader=(reader := Reader()))).message.text == reader.text == "ok"


@pytest.mark.parametrize(("reason", "stop"), [("max_tokens", "length"), ("refusal", "refusal")])
async def test_a_whole_message_in_place_of_a_stream(model, server, reason, stop):
    server.answers = [web.json_response({"content": [TEXT, use("a", p=1)], "stop_reason": reason})]
    reply = await ask(model)
    assert (reply.message.text, reply.message.calls[0].arguments, reply.stop) == ("ok", '{"p": 1}', stop)
