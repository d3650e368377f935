"""The client, the actor and llama.cpp together, on the smallest real model."""

import asyncio
import os
import pickle
from functools import partial

import aiohttp
import psutil
import pytest

from entities.base.messages import ContextOverflow, Image, ModelError, Request, Unavailable, UserMessage
from entities.capabilities.embedded.actor import NAME, EmbeddedModel, Limits
from entities.capabilities.embedded.client import Embedded
from entities.capabilities.embedded.engine import Engine
from entities.capabilities.embedded.weights import TINY, Cache
from entities.config.declaration import Inference
from entities.models.providers import Models
from entities.services.site import Unreachable
from tests.support.embedded_model import Heard, hf_home

SHORT = Request(["Be brief."], [UserMessage("What is the capital of France?")], temperature=0, max_tokens=10)
LONG = Request(["Write at length."], [UserMessage("Tell a very long story.")], temperature=0)


@pytest.fixture
def gguf_file(environ):
    environ["HF_HOME"] = hf_home()
    return Cache(environ).find(TINY).path


@pytest.fixture
def embedded(site, gguf_file, tmp_path):
    def build(model=str(TINY), **limits):
        site.fleet.kinds["model"] = partial(EmbeddedModel, limits=Limits(**limits))
        return Embedded(site, Inference(provider="embedded", model=model), tmp_path)

    return build


def servers():
    def is_server(child):
        try:
            return "".join(child.cmdline()).endswith("embedded/server.py")
        except psutil.Error:
            return False

    return list(filter(is_server, psutil.Process().children()))


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.02)


async def speaking(model, request):
    heard = Heard()
    call = asyncio.ensure_future(model.complete(request, heard))
    await until(lambda: heard.deltas or call.done())
    return call, heard


async def test_a_first_request_says_what_it_is_doing(site, embedded, tmp_path):
    embedded()
    model, heard = await Models(site).open(Inference(provider="embedded", model=str(TINY)), tmp_path), Heard()
    await model.complete(Request([], [UserMessage("Count: " + "one two " * 400)], max_tokens=1), heard)
    assert heard.statuses[0] == "Loading the model"
    assert any("%" in status for status in heard.statuses)


async def test_text_streams_and_an_overflow_or_an_image_does_no_harm(embedded):
    model, heard = embedded(), Heard()
    with pytest.raises(ContextOverflow):
        await model.complete(Request([], [UserMessage("word " * 9000)]), heard)
    pictured = UserMessage(SHORT.messages[0].text, (Image("image/png", "AAAA"),))
    reply = await model.complete(Request(SHORT.system, [pictured], max_tokens=10), heard)
    assert "".join(heard.deltas) == reply.message.text != ""
    assert reply.model == str(TINY) and reply.usage.output_tokens > 0
    assert pickle.loads(pickle.dumps((SHORT, reply))) == (SHORT, reply)


async def test_llama_cpp_listens_on_loopback_behind_a_key_and_ends_with_its_parent(gguf_file, environ):
    engine = await Engine.load(gguf_file, {**environ, "OPENAI_API_KEY": "sk-secret"})
    try:
        (server,) = servers()
        assert {connection.laddr.ip for connection in server.net_connections()} == {"127.0.0.1"}
        assert "OPENAI_API_KEY" not in server.environ()
        assert engine.key not in str((server.environ(), server.cmdline()))
        async with aiohttp.request("POST", f"{engine.url}/chat/completions", json={}) as response:
            assert response.status == 401
        engine.process.stdin.close()  # as the kernel does when the actor is killed
        await until(engine.ended.done)
    finally:
        await engine.stop()


@pytest.mark.parametrize("victim", ["actor", "llama.cpp"])
async def test_a_kill_in_mid_reply_starts_it_over(site, embedded, victim):
    call, heard = await speaking(embedded(), Request(LONG.system, LONG.messages, max_tokens=30))
    if victim == "actor":
        await site.fleet.kill(NAME)
    else:
        servers()[0].kill()
    reply = await call
    assert heard.resets >= 1
    assert "".join(heard.deltas) == reply.message.text != ""


async def test_it_stays_for_a_request_and_leaves_once_that_is_cancelled(site, embedded):
    call, heard = await speaking(embedded(idle_seconds=0.01, abandoned_seconds=3600), LONG)
    await until(lambda: len(heard.deltas) > 20)
    call.cancel()
    await until(lambda: NAME not in site.fleet.live)
    assert heard.resets == 0
    assert servers() == []


async def test_a_request_that_nobody_polls_is_stopped(site, embedded, tmp_path):
    embedded(idle_seconds=0.01, abandoned_seconds=0.2)
    actor = site.fleet.start(NAME)
    await actor.start("orphan", Inference(model=str(TINY)), tmp_path, LONG)
    await until(lambda: NAME not in site.fleet.live)
    assert servers() == []
    with pytest.raises(Unreachable):
        await actor.poll("orphan")
    with pytest.raises(Unreachable):
        await actor.start("late", Inference(model=str(TINY)), tmp_path, SHORT)


async def test_two_models_take_turns_in_one_place(embedded, gguf_file, tmp_path):
    os.symlink(gguf_file, tmp_path / "other.gguf")
    models = [embedded(name, loaded_models=1) for name in (str(TINY), "other.gguf")]
    replies = await asyncio.gather(*(model.complete(SHORT, Heard()) for model in models))
    assert [reply.model for reply in replies] == [str(TINY), "other.gguf"]
    assert all("Paris" in reply.message.text for reply in replies)
    assert len(servers()) == 1


@pytest.mark.parametrize(("model", "cause"), [("cut.gguf", "could not load"), ("${UNSET}", "UNSET")])
async def test_a_model_that_cannot_load_says_why(embedded, gguf_file, tmp_path, model, cause):
    with gguf_file.open("rb") as file:
        (tmp_path / "cut.gguf").write_bytes(file.read(3_000_000))
    with pytest.raises(ModelError, match=cause):
        await embedded(model).complete(SHORT, Heard())
    assert servers() == []


async def test_the_queue_is_bounded(embedded):
    with pytest.raises(Unavailable, match="requests are waiting"):
        await embedded(requests=0).complete(SHORT, Heard())
