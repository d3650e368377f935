import pytest
from yarl import URL

from entities.base.messages import ToolSpec, Usage
from entities.config.declaration import Inference
from entities.models.providers import _dialect
from tests.support.model_calls import Reader, answered, ask
from tests.support.responses_server import ResponsesServer

TEXT = {"type": "output_text", "text": "ok"}
TOOLS = [ToolSpec("f", "", {})]


@pytest.fixture
async def server():
    async with ResponsesServer() as server:
        yield server


@pytest.fixture
def opened(models, server, tmp_path):
    block = {"provider": "openai", "api": "responses", "base_url": server.url}
    return lambda model="gpt-6-astra": models.open(Inference(**block, model=model), tmp_path)


async def test_it_reasons_and_calls_and_gets_its_reasoning_back_after_a_restart(opened, server):
    server.replies, model = [{"name": "f", "arguments": '{"p":1}'}, TEXT], await opened()
    first = await ask(model, tools=TOOLS, effort="high", temperature=0.3, max_tokens=5)
    second = await ask(model, *answered(first.message), tools=TOOLS, reader=(reader := Reader()))
    assert (first.message.calls[0].name, reader.text, second.usage) == ("f", "ok", Usage(9, 4, 5))
    assert server.requests[1]["reasoning"] == {"effort": "high"}
    kinds = [item.get("type") or item["role"] for item in server.requests[-1]["input"]]
    assert kinds == ["developer", "user", "reasoning", "function_call", "function_call_output"]
    assert not any(body["store"] for body in server.requests)


async def test_another_model_gets_the_call_without_the_reasoning(opened, server):
    server.replies = [{"name": "f", "arguments": "{}"}, TEXT]
    first = await ask(await opened(), tools=TOOLS)
    assert (await ask(await opened("other"), *answered(first.message))).message.text == "ok"
    assert "sealed" not in str(server.requests[-1])


@pytest.mark.parametrize(
    ("part", "reason", "stop"),
    [
        (TEXT, "max_output_tokens", "length"),
        (TEXT, "content_filter", "refusal"),
        ({"type": "refusal", "refusal": "No."}, None, "refusal"),
    ],
)
async def test_a_reply_that_is_not_whole_says_so(opened, server, part, reason, stop):
    server.replies = [part]
    if reason:
        server.ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    assert (await ask(await opened())).stop == stop


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://api.openai.com/v1", "responses"),
        ("https://mine.openai.azure.com/openai/v1", "responses"),
        ("https://mine.openai.azure.com/openai/deployments/x", "chat/completions"),
        ("https://openrouter.ai/api/v1", "chat/completions"),
    ],
)
def test_which_api_a_server_is_spoken_to_in(url, path):
    assert _dialect(Inference(provider="openai"), URL(url), "m", {}).path == path
