import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from entities.capabilities.memory import meaning
from tests.support import embedding_model
from tests.support.programs import missing


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(meaning, "PATIENCE_SECONDS", 120)
    monkeypatch.setattr(meaning, "BACKLOG_SECONDS", 120)


@pytest.fixture(scope="module")
def real_model():
    if not embedding_model.GGUF.exists():
        missing("the embedding model (.ci/setup.d/memory.sh)")
    command = [sys.executable, "-P", embedding_model.__file__, "serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        address = next(line for line in server.stdout if line.startswith("ready ")).split()[1]
        yield {"embedding_model": "minilm", "embedding_base_url": f"{address}/v1"}


@pytest.mark.on_both_stores
async def test_a_real_model_finds_what_shares_no_word(stage, real_model, use, recalled):
    await stage.declare(grants=["memory"])
    for text in ("Ann owns a golden retriever puppy", "Invoice QX-7731 was paid", "Peanuts make Ann ill"):
        await use("ann", "remember", text=text)
    await use("bob", "remember", text="Bob's beagle barks")
    assert await recalled("ann", "pet dog") == []

    await stage.declare(grants=["memory"], memory=real_model)
    await use("ann", "remember", text="1 " * 1999)  # more tokens than the model reads
    assert await recalled("ann", "pet dog") == ["Ann owns a golden retriever puppy"]
    assert (await recalled("ann", "food allergy"))[0] == "Peanuts make Ann ill"
    assert (await recalled("ann", "7731"))[0] == "Invoice QX-7731 was paid"

    await stage.api("PATCH", "/api/entities/ada/memories/1", {"text": "Ann plays violin"})
    assert await recalled("ann", "pet dog") == []
    assert await recalled("ann", "musical instrument") == ["Ann plays violin"]
    await use("ann", "forget", id=1)
    assert await recalled("ann", "musical instrument") == []


@pytest.fixture
async def server():
    """Gives each text the same vector, or answers with `broken`."""

    async def embeddings(request):
        server.seen.append((request.headers.get("Authorization"), body := await request.json()))
        data = [{"index": index, "embedding": [1, -2]} for index in range(len(body["input"]))]
        return web.Response(**server.broken) if server.broken else web.json_response({"data": data})

    app = web.Application()
    app.router.add_post("/v1/embeddings", embeddings)
    async with TestServer(app) as server:
        server.seen, server.broken, server.url = [], None, str(server.make_url("/v1"))
        yield server


@pytest.mark.parametrize("broken", [{"status": 404}, {"text": "<html>"}, {"text": '{"data": []}'}])
async def test_without_its_server_recall_goes_by_words_and_says_so(stage, server, use, recalled, broken):
    server.broken = broken
    await stage.declare(grants=["memory"], memory={"embedding_model": "m", "embedding_base_url": server.url})
    await use("ann", "remember", text="Ann keeps bees")
    answer = await use("ann", "recall", query="bees")
    assert "Ann keeps bees" in answer and "by words alone" in answer
    server.broken = None
    stage.skip(meaning.REST_SECONDS)
    assert await recalled("ann", "honey") == ["Ann keeps bees"]


async def test_another_server_gets_only_its_own_key_and_a_new_model_embeds_again(stage, environ, server, use):
    environ.update(CHAT_KEY="chat-secret", EMBED_KEY="embed-secret")
    inference = stage.inference | {"api_key_env": "CHAT_KEY"}
    for model, key in (("one", None), ("two", "EMBED_KEY"), ("one", None)):
        settings = {"embedding_model": model, "embedding_base_url": server.url, "embedding_api_key_env": key}
        await stage.declare(grants=["memory"], inference=inference, memory=settings)
        await use("ann", "remember", text="bees")
        await use("ann", "recall", query="honey")
    embedded = [(key, body["model"]) for key, body in server.seen if body["input"] == ["bees"]]
    assert embedded == [(None, "one"), ("Bearer embed-secret", "two"), (None, "one")]
