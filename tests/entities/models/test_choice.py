import pytest
from aiohttp import web

from entities.base.messages import ModelError
from entities.base.secrets import Secrets
from entities.config.declaration import Inference
from entities.models.choice import choose, describe

INSTALLED = {"nomic-embed-text": ["embedding"], "gemma": ["completion"], "qwen3": ["completion", "tools"]}


@pytest.fixture
def chosen(server):
    async def chosen(variables=None, **block):
        environ = {"OLLAMA_HOST": server.origin.removeprefix("http://"), **(variables or {})}
        return await choose(Inference(**block), Secrets(environ), environ)

    return chosen


def ollama(installed):
    def answer(body):
        if body:
            return web.json_response({"capabilities": installed.get(body["model"], ["tools"])})
        cloud = {"name": "big:cloud", "remote_host": "https://cloud.example"}
        return web.json_response({"models": [cloud, *({"name": name} for name in installed)]})

    return answer


async def test_auto_takes_a_key_before_it_looks_for_ollama(chosen, server):
    both = await chosen({"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}, api_key_env="GATEWAY_TOKEN")
    one = await chosen({"ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": "o"}, model="mine")
    assert (both.provider, both.api_key_env, both.model[:7]) == ("anthropic", "ANTHROPIC_API_KEY", "claude-")
    assert describe(one) == "openai: mine at https://api.openai.com/v1, with the key in OPENAI_API_KEY"
    assert server.requests == []


async def test_auto_takes_a_local_ollama_model_that_calls_tools(chosen, server):
    server.answer = ollama(INSTALLED)
    assert describe(await chosen()) == f"ollama: qwen3 at {server.url}, with a window of 16,384 tokens"
    assert {request.path for request in server.seen} == {"/api/tags", "/api/show"}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (ollama({"gemma": ["completion"]}), "ollama pull"),
        (lambda body: web.json_response({"models": 3}), "ollama pull"),
        (lambda body: b"<html>", "ollama serve"),
        (lambda body: web.Response(status=404), "ollama serve"),
    ],
)
async def test_without_a_usable_ollama(chosen, server, answer, cause):
    server.answer = answer
    assert (await chosen()).provider == "embedded"
    with pytest.raises(ModelError, match=cause):
        await chosen(provider="ollama")


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":1234", "http://127.0.0.1:1234/v1"),
        ("https://box.example/", "https://box.example/v1"),
    ],
)
async def test_ollama_host_as_people_write_it(chosen, host, url):
    assert (await chosen({"OLLAMA_HOST": host}, provider="ollama", model="m")).base_url == url


async def test_a_servers_only_model_is_its_default(chosen, server):
    server.answers = [web.json_response({"data": [{"id": name} for name in names]}) for names in ("a", "ab")]
    assert (
        describe(await chosen({"ANTHROPIC_API_KEY": "a"}, base_url=server.url))
        == f"openai: a at {server.url}"
    )
    with pytest.raises(ModelError, match=r"Set inference\.model.*a, b"):
        await chosen(base_url=server.url)


@pytest.mark.parametrize("url", ["${URL}", "http://me:secret@host.example/v1?key=secret"])
async def test_the_description_holds_no_secret(chosen, url):
    assert "secret" not in describe(
        await chosen({"URL": "http://host.example/secret"}, base_url=url, model="m")
    )
