"""Each provider's own structured output."""

from pathlib import Path

import pytest

from entities.base.messages import Output, Request, ToolSpec, UserMessage
from entities.config.declaration import Inference
from entities.models.openai import OpenAIDialect
from tests.support.anthropic_server import KEY, AnthropicServer
from tests.support.model_calls import ask
from tests.support.ollama_server import OllamaServer
from tests.support.responses_server import ResponsesServer

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
SENT = SCHEMA | {"properties": {"n": {"type": "integer"}}, "additionalProperties": False}
TOOLS = [ToolSpec("look", "Look.", {})]


async def opened(models, server, **inference):
    models._site.environ["KEY"] = KEY
    return await models.open(
        Inference(base_url=server.url, model="m", api_key_env="KEY", **inference), Path()
    )


async def test_anthropic_is_given_it_and_asked_again_without_one_that_it_refuses(models):
    async with AnthropicServer() as server:
        server.replies += [[{"type": "text", "text": "{}"}]] * 3
        model = await opened(models, server, provider="anthropic")
        for schema in ({"type": "object"}, SCHEMA):
            await ask(model, tools=TOOLS, output=Output(schema, False, set()))
    assert ["output_config" in body for body in server.requests] == [True, False, True]
    assert server.requests[-1]["output_config"] == {"format": {"type": "json_schema", "schema": SENT}}


@pytest.mark.parametrize(("schema", "strict"), [(SCHEMA, True), (SCHEMA | {"required": []}, False)])
async def test_openai_is_strict_only_where_it_can_be(models, schema, strict):
    async with ResponsesServer() as server:
        server.replies.append({"type": "output_text", "text": "{}"})
        model = await opened(models, server, provider="openai", api="responses")
        await ask(model, tools=TOOLS, output=Output(schema, False, set()))
    (body,) = server.requests
    assert body["text"]["format"]["strict"] is strict and body["tools"]
    request = Request([], [UserMessage("hi")], TOOLS, output=Output(schema, False, set()))
    sent = OpenAIDialect("m", "api.openai.com", {}).body(request)
    assert b'"strict":%b' % (b"true" if strict else b"false") in sent and b'"tools"' in sent


async def test_ollama_is_held_to_it_only_once_no_tool_is_needed(models):
    async with OllamaServer() as server:
        model = await opened(models, server, provider="ollama")
        for is_due in (False, True):
            await ask(model, tools=TOOLS, output=Output(SCHEMA, is_due, set()))
    assert [(body.get("format"), "tools" in body) for body in server.requests[-2:]] == [
        (None, True),
        (SENT, False),
    ]
