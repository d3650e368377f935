import pytest
from yarl import URL

from entities.base.messages import ModelError
from entities.config.declaration import Inference
from entities.models.connections import proxy_for
from tests.support.canned_server import stream
from tests.support.model_calls import ask


@pytest.fixture
def opened(models, server, tmp_path):
    server.answer = lambda body: b'{"done": true}' if "options" in body else stream({"content": "ok"})
    return lambda **block: models.open(Inference(**{"base_url": server.url, "model": "m", **block}), tmp_path)


@pytest.mark.parametrize("provider", ["auto", "openai", "ollama", "anthropic"])
async def test_a_providers_key_does_not_go_to_another_server(opened, server, environ, provider):
    environ.update(OPENAI_API_KEY="secret", ANTHROPIC_API_KEY="secret")
    await ask(await opened(provider=provider))
    assert "secret" not in str([request.headers for request in server.seen])


async def test_a_model_is_kept_until_its_variables_change(opened, server, environ):
    environ.update(KEY="one\n", URL=server.url + "/?api-version=1")
    block = {"api_key_env": "KEY", "base_url": "${URL}", "model": "${MODEL:-small}"}
    assert await opened(**block) is await opened(**block)
    await ask(await opened(**block))
    environ["KEY"] = "two"
    await ask(await opened(**block))
    assert [request.headers["Authorization"] for request in server.seen] == ["Bearer one", "Bearer two"]
    assert (server.seen[0].path_qs, server.requests[0]["model"]) == (
        "/v1/chat/completions?api-version=1",
        "small",
    )


async def test_ollamas_address_needs_no_prefix(opened, server):
    await ask(await opened(provider="ollama", base_url=server.origin))
    assert server.seen[-1].path == "/api/chat"


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"api_key_env": "MY_KEY"}, "MY_KEY is not set"),
        ({"base_url": "${MY_URL}"}, "MY_URL is not set"),
        ({"provider": "anthropic", "base_url": None}, "ANTHROPIC_API_KEY is not set"),
        ({"api_key_env": "BROKEN"}, "BROKEN holds a line break"),
        ({"api_key_env": "sk-pasted-key"}, "must be the name of a variable"),
        ({"base_url": "localhost:8000"}, "must be an http or https URL"),
    ],
)
async def test_a_mistake_is_named(opened, environ, block, message):
    environ["BROKEN"] = "a\nb"
    with pytest.raises(ModelError, match=message):
        await opened(**block)


async def test_a_proxy_is_used_and_its_password_is_not_shown(opened, server, environ):
    environ["ALL_PROXY"] = server.origin.replace("//", "//me:hunter2@")
    await ask(await opened(base_url="http://models.invalid/v1"))
    assert server.seen[0].host == "models.invalid"
    with pytest.raises(ModelError, match="404") as error:  # this proxy opens no tunnels
        await ask(await opened(base_url="https://models.invalid/v1"))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("a.example", "", False),
        ("a.example", "b.example, .example", True),
        ("a.example", "*", True),
        ("notexample", "example", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        *((host, "", True) for host in ("localhost", "127.0.0.2", "[::1]")),
    ],
)
def test_who_is_reached_without_the_proxy(host, no_proxy, direct):
    proxy = proxy_for(URL(f"https://{host}/v1"), {"HTTPS_PROXY": "proxy:3128", "no_proxy": no_proxy})
    assert proxy == (None if direct else "http://proxy:3128")
