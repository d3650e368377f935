"""The viewer's socket and libraries, with no browser."""

import asyncio
import io
import json
import tarfile
from base64 import b64encode
from contextlib import asynccontextmanager
from hashlib import sha512
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from entities.capabilities.spatial.world import viewers
from entities.world import libraries
from populace.testing import calls
from surfaces.bridge.app import Bridge
from tests.support.programs import need
from tests.support.world import create, open_world

JPEG = b64encode(b"\xff\xd8\xff\xd9").decode()


@asynccontextmanager
async def watching(url, headers):
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"{url}/api/entities/ada/world/stream", headers=headers) as socket,
    ):
        yield socket


@pytest.fixture
async def second(stage):
    """The address of another bridge, which shares only the store with the first."""
    bridge = Bridge("surface/bridge/head", stage.site)
    serving = asyncio.ensure_future(bridge.serve())
    yield f"http://127.0.0.1:{await bridge.port()}"
    serving.cancel()
    await asyncio.wait([serving])


async def frame_with(socket, check):
    while not check(frame := await socket.receive_json(timeout=120)):
        pass
    return frame


async def handled(socket):
    """Frames are taken in order, so the answer to a bad one says that those before it are done."""
    await socket.send_json({"type": "control", "id": "nothing"})
    await frame_with(socket, lambda frame: "'nothing'" in frame.get("error", {}).get("message", ""))


@pytest.mark.on_both_stores
async def test_any_bridge_serves_the_world_and_takes_from_a_viewer_only_what_is_its_to_say(
    stage, environ, second
):
    world = await open_world(stage, environ, tools={"spatial": {"show_seconds": 0, "shared": True}})
    await world.apply(create("ball", physics={}), create("wall"), create("go", control={}))
    operator, guest = await stage.headers_of("operator"), await stage.headers_of("guest")

    def motion(pulse, x):
        poses = {id: {"transform": {"position": [x, 0, 0]}, "visible": False} for id in ("ball", "wall")}
        return {"type": "motion", "pulse": pulse, "entities": poses}

    async def standing(id):
        thing = await world.stored(id)
        return thing["transform"]["position"][0], thing["visible"]

    async with watching(second, guest) as follower, watching(stage.url, operator) as lead:
        first = await frame_with(lead, lambda frame: frame["viewers"] == 2)
        assert first["lead"]
        await stage.api("POST", "/api/entities/ada/sleep")
        for socket, frame in [
            (lead, motion(first["pulse"], 1)),
            (lead, motion(0, 2)),
            (follower, motion(99, 3)),
        ]:
            await socket.send_json(frame)
            await handled(socket)
        assert [await standing("ball"), await standing("wall")] == [(1, True), (0, True)]
        assert (await world.stored())["revision"] == 1
        await follower.send_json({"type": "moved", "id": "wall", "position": [1, 1, 1]})
        await frame_with(follower, lambda frame: "can't be moved" in str(frame))

        result = await world.apply(create("new"))
        assert (result["shown"], result["viewers"], result["note"]) == (
            False,
            2,
            "No viewer has drawn this yet.",
        )
        await frame_with(follower, lambda frame: "entities/new" in frame.get("parts", ()))

        stage.will(calls("ar_request_capture"), "done")
        message = await stage.send(wait=0)
        (asked,) = (await frame_with(lead, lambda frame: frame.get("captures")))["captures"]
        await follower.send_json({"type": "capture", "id": asked["id"], "images": [JPEG]})
        await handled(follower)
        await lead.send_json({"type": "capture", "id": asked["id"]})
        await stage.outcome(message)
        assert "declined" in (await stage.events("tool_result"))[-1]["text"]

        await stage.api("POST", "/api/entities/ada/pause")
        for _ in range(5):
            await follower.send_json({"type": "control", "id": "go"})
        await handled(follower)
        assert (await stage.api("GET", "/api/entities/ada"))["inbox"] == 3

        await stage.api("PUT", "/api/entities/ada/tools", {"grants": []})
        stage.skip(4)
        await frame_with(follower, lambda frame: frame.get("final") and "`spatial` grant" in str(frame))


async def test_a_capture_ends_unanswered_and_a_dead_bridges_viewer_is_forgotten(stage, environ):
    await open_world(stage, environ, tools={"spatial": {"show_seconds": 0, "consent_seconds": 0.01}})
    await stage.site.store.write(viewers.join, "ada", "lost", "someone", True, stage.site.clock() + 3600)
    assert "Nobody answered" in (await stage.use("ar_request_capture"))["text"]
    stage.skip(3600 + viewers.GONE_AFTER_SECONDS)
    assert (await stage.use_json("ar_inspect_surface"))["viewers"] == 0


def tarball(name):
    files = [
        path.removeprefix(f"{name}/") for path in libraries.FILES.values() if path.startswith(f"{name}/")
    ]
    manifest = json.dumps({"name": name, "version": libraries.PINS[name]["version"]})
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for path, text in [("package.json", manifest), *((path, f"// {path}") for path in files)]:
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


async def test_the_libraries_come_from_the_users_registry_and_only_with_the_pinned_bytes(
    stage, environ, monkeypatch
):
    need("npm")
    packed = {name: tarball(name) for name in libraries.PINS}

    async def answer(request):
        name, _, file = request.path[1:].partition("/-/")
        if file:
            return web.Response(body=packed[name])
        version = libraries.PINS[name]["version"]
        release = {
            "name": name,
            "version": version,
            "dist": {"tarball": f"{registry.make_url('/')}{name}/-/it.tgz"},
        }
        return web.json_response({"name": name, "versions": {version: release}})

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    async with TestServer(app, host="127.0.0.1") as registry:
        await stage.declare(grants=["spatial"])
        Path(environ["HOME"], ".npmrc").write_text(f"registry={registry.make_url('/')}\nfetch-retries=0\n")
        install, file = "/api/entities/ada/world/libraries", "/console/libraries/rapier/dist/rapier.mjs"
        refused = await stage.http.post(install)
        assert (refused.status_code, "EINTEGRITY" in refused.text) == (409, True)
        assert list((stage.site.home.root / "libraries").iterdir()) == []
        assert (await stage.http.get(file)).status_code == 404

        for name, data in packed.items():
            monkeypatch.setitem(
                libraries.PINS[name], "integrity", f"sha512-{b64encode(sha512(data).digest()).decode()}"
            )
        environ["PATH"] = ""  # as on a machine with no Node but the extra's
        await stage.api("POST", install)
    await stage.api("POST", install)
    assert (await stage.http.get(file)).text == "// dist/rapier.mjs"
