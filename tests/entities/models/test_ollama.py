import pytest

from cluster.scripted import Step
from entities.base.messages import ContextOverflow, UserMessage
from entities.config.declaration import Inference
from populace.testing import calls
from tests.support.model_calls import Reader, answered, ask
from tests.support.ollama_server import OllamaServer


@pytest.fixture
async def server():
    async with OllamaServer() as server:
        yield server


@pytest.fixture
def block(server):
    return {"provider": "ollama", "base_url": server.url, "model": "smol"}


@pytest.fixture
async def model(models, block, tmp_path):
    return await models.open(Inference(**block, extra_body={"options": {"top_k": 5}}), tmp_path)


async def test_a_call_and_its_result_go_round(model, server):
    server.script = lambda messages: Step("Looking.", [("f", {"p": 1})])
    reply = await ask(model, reader=(reader := Reader()), temperature=0.5, effort="high")
    assert (reader.text, reply.message.calls[0].arguments, reply.model) == ("Looking.", '{"p": 1}', "smol")
    await ask(model, *answered(reply.message), temperature=0.5)
    assert server.requests[-1]["messages"][-1] == {"role": "tool", "content": "done", "tool_name": "f"}
    assert server.requests[-1]["options"] == {"num_ctx": 16_384, "temperature": 0.5, "top_k": 5}


async def test_a_prompt_past_the_window_is_an_overflow_and_is_not_cut(model):
    with pytest.raises(ContextOverflow):
        await ask(model, UserMessage("old " * 10_000), UserMessage("older " * 10_000), UserMessage("new"))


async def test_a_cut_reply_says_so(model, server):
    server.script = lambda messages: Step("Half", finish_reason="length")
    assert (await ask(model)).stop == "length"


@pytest.mark.parametrize("trained_window", [4096, 65_536])
async def test_a_large_result_does_not_push_out_the_question(stage, server, block, trained_window):
    server.trained_window = trained_window
    await stage.declare(inference=block, grants=["sandbox"])
    big = calls("run_command", command="yes 'a line of text' | head -c 12000")
    server.script = lambda messages: (
        Step(f"Still asked: {'magic word' in str(messages)}") if messages[-1]["role"] == "tool" else big
    )
    assert (await stage.send("What is the magic word?"))["reply"] == "Still asked: True"
