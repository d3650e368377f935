import json

import pytest

from entities.base.secrets import Secrets
from entities.capabilities.web.tools.imagegen import FAMILY, _server
from entities.config.declaration import Declaration
from tests.support.image_servers import KEY, png, serve_images


@pytest.fixture
def drawing(stage, website, environ):
    environ |= {"IMAGE_KEY": KEY, "FAL_API_KEY": KEY, "OPENAI_API_KEY": "for-openai-alone"}
    serve_images(website)
    return lambda **settings: stage.declare(
        grants=["imagegen"], tools={"imagegen": {"enabled": True, "max_per_minute": 99} | settings}
    )


async def delivered(stage):
    said = [event for event in await stage.events() if event.get("files")][-1]
    return (
        await stage.http.get(f"/api/entities/ada/events/{said['seq']}/files/{said['files'][0]['id']}")
    ).content


async def test_each_backend_delivers_its_picture_to_the_chat(stage, use, drawing, website, all_that_was_kept):
    openai = {"base_url": website.url("/v1/"), "api_key_env": "IMAGE_KEY", "model": "gpt-image-2.6-flare"}
    for settings, width in [
        (openai, 1024),
        ({"backend": "fal", "base_url": website.url()}, 640),
        ({"backend": "local", "local_url": website.url("/sdapi/v1/txt2img")}, 128),
        ({"local_url": website.url(), "model": "v1-5"}, 64),
    ]:
        await drawing(**settings)
        text = await use("generate_image", prompt="An otter", negative_prompt="hats", size=f"{width} X 768")
        assert text.startswith("Sent the picture as image.png")
        assert await delivered(stage) == png(width, 768)
        assert b"hats" in website.requests[-1].body
    assert json.loads(website.requests[-1].body)["override_settings"] == {"sd_model_checkpoint": "v1-5"}
    assert "Authorization" not in website.requests[-1].headers
    kept = await all_that_was_kept()
    assert KEY not in kept and "image_url" not in kept


async def test_failures_deliver_nothing(stage, use, drawing, website, environ):
    async def failure(prompt="An otter", **arguments):
        return await use("generate_image", fails=True, prompt=prompt, **arguments)

    await drawing(base_url=website.url("/v1"), model="gpt-image-2.6-flare")
    assert "answered 401" in await failure()
    assert "Authorization" not in website.requests[-1].headers
    await drawing(base_url=website.url("/v1"), model="gpt-image-2.6-flare", api_key_env="IMAGE_KEY")
    assert "400. Invalid size." in await failure(size="100x100")
    assert "WIDTHxHEIGHT" in await failure(size="9000x9000")
    environ["IMAGE_KEY"] = "another-key-1234"
    assert "provided: Bearer [redacted]" in await failure()
    for answer, message in [
        ({"data": []}, "no picture"),
        ({"data": [{}] * 20_000}, "20,000 values"),
        ({"data": [{"b64_json": "PHN2Zz4="}]}, "not a PNG"),
    ]:
        website.page("/v1/images/generations", json.dumps(answer))
        assert message in await failure()
    await drawing(backend="fal", base_url=website.url())
    assert "withheld" in await failure("unsafe")
    await drawing(local_url=website.url("/off"))
    assert "--api" in await failure()
    assert not [event for event in await stage.events() if event.get("files")]


async def test_a_link_is_fetched_with_no_key_and_only_where_it_may_be(stage, use, drawing, website, websites):
    other = await websites.start()
    await drawing(base_url=website.url(), api_key_env="IMAGE_KEY")
    website.page("/images/generations", json.dumps({"data": [{"url": website.page("/a", png(3, 3))}]}))
    await use("generate_image", prompt="An otter")
    assert await delivered(stage) == png(3, 3)
    assert "Authorization" not in website.requests[-1].headers
    website.page("/images/generations", json.dumps({"data": [{"url": other.page("/a", png(3, 3))}]}))
    assert "not at a public address" in await use("generate_image", fails=True, prompt="An otter")
    assert not other.requests


async def test_pictures_are_limited_by_the_minute(stage, use, drawing, website):
    await drawing(local_url=website.url(), max_per_minute=1)
    await use("generate_image", prompt="One")
    stage.site.clock.ahead -= 600  # however slow this machine is, the minute is not over
    assert "a minute" in await use("generate_image", fails=True, prompt="Two")
    stage.skip(661)
    await use("generate_image", prompt="Three")
    assert len(website.requests) == 2


def test_the_defaults():
    entity = Declaration(id="a", name="A")
    assert not FAMILY.enabled(entity)
    assert "OPENAI_API_KEY is not set" in FAMILY.lacks(entity, Secrets({}))
    server = _server(entity, Secrets({"OPENAI_API_KEY": KEY}))
    assert (server.url, server.key) == ("https://api.openai.com/v1/images/generations", KEY)
