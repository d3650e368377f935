"""Each optional capability as an MCP client meets it: through the real `populace mcp` command."""

import sys
from base64 import b64decode
from contextlib import asynccontextmanager
from io import BytesIO

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

from entities.capabilities.runtime_tools.signatures import EXAMPLE
from tests.support import websites as support
from tests.support.archives import apply
from tests.support.github_server import TOKEN, GitHub
from tests.support.image_servers import png, serve_images
from tests.support.pdfs import document
from tests.support.programs import need
from tests.support.rpc_server import serve_rpc
from tests.support.workbench import need_sandbox
from tests.support.youtube_server import HOST, TALK, proxy_to, serve_youtube

PAGE = """<title>Shop</title><input aria-label=Name id=name>
<button id=greet onclick="this.textContent = 'Hello, ' + document.getElementById('name').value">Greet</button>"""
STAR = 'mutation { addStar(input: {starrableId: "1"}) { starrable { stargazerCount } } }'


class Caller:
    def __init__(self, client):
        self._client = client

    async def content(self, tool, /, **arguments):
        assert tool in {listed.name for listed in (await self._client.list_tools()).tools}
        result = await self._client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.content

    async def text(self, tool, /, **arguments):
        return "\n".join(part.text for part in await self.content(tool, **arguments))

    async def picture(self, tool, /, **arguments):
        _, image = await self.content(tool, **arguments)
        opened = Image.open(BytesIO(b64decode(image.data)))
        assert (image.type, image.mime_type) == ("image", opened.get_format_mimetype())
        return opened

    async def error(self, tool, /, **arguments):
        result = await self._client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def is_denied(self, tool, /, **arguments):
        return (await self.error(tool, **arguments)).startswith("DENIED")


@asynccontextmanager
async def connected(stage):
    env = {"POPULACE_URL": stage.url, "POPULACE_TOKEN": stage.token}
    command = StdioServerParameters(command=sys.executable, args=["-m", "populace", "mcp", "ada"], env=env)
    async with Client(command) as client:
        yield Caller(client)


@pytest.fixture
async def websites(tmp_path, environ, monkeypatch):
    monkeypatch.setattr(support, "NAMES", (HOST,))
    async with support.Websites(tmp_path) as websites:
        environ["SSL_CERT_FILE"] = websites.ca_file
        yield websites


async def test_every_capability(stage, tmp_path, environ, websites, desk, window, bus, shown, mac):
    defaults = {"inference": stage.inference, "network": {"allow": ["127.0.0.1"]}}
    await apply(stage, tmp_path / "fleet", {"default.yaml": defaults})
    await stage.declare()
    async with connected(stage) as ada:
        await services(ada, stage, await websites.start(), environ)
        await media(ada, stage, await websites.start())
        await browser(ada, stage, await websites.start("http"))
        await linux_desktop(ada, stage, desk, window, bus, shown)
        await mac_desktop(ada, stage, desk, mac)
        await own_tools(ada, stage, tmp_path)
    assert (await stage.api("GET", "/api/approvals"))["approvals"] == []
    assert not stage.model.requests


async def services(ada, stage, website, environ):
    environ["GITHUB_TOKEN"] = TOKEN
    endpoints = {scheme: {"url": serve_rpc(website, scheme, f"/{scheme}")} for scheme in ("http", "ws")}
    await stage.declare(
        grants=["scraper", "github", "jsonrpc"],
        capabilities={
            "github": {"url": GitHub(website, stage.site.clock).url},
            "jsonrpc": {"endpoints": endpoints},
        },
    )
    url = website.page("/", PAGE, kind="text/html")
    assert "Shop" in await ada.text("scraper", action="scrape_url", url=url)
    assert "My token is [redacted]" in await ada.text("use_github", query="{ viewer { bio } }")
    assert await ada.is_denied("use_github", query=STAR)
    assert len(website.requests) == 2
    for endpoint in endpoints:
        assert '"params": ["río"]' in await ada.text(
            "jsonrpc", endpoint=endpoint, method="echo", params=["río"]
        )


async def media(ada, stage, website):
    serve_images(website)
    serve_youtube(website)
    async with proxy_to(website) as proxy:
        stage.site.environ["PROXY"] = proxy
        tools = {"imagegen": {"enabled": True, "local_url": website.url()}, "youtube": {"proxy": "${PROXY}"}}
        await stage.declare(grants=["pdf", "youtube", "imagegen"], tools=tools)
        assert "otters 0" in await ada.text("search_youtube", query="otters")
        assert "It's an otter" in await ada.text("get_youtube_transcript", url=TALK)
    _, drawn = await ada.content("generate_image", prompt="An otter", size="64x128")
    assert (drawn.type, drawn.mime_type, b64decode(drawn.data)) == ("image", "image/png", png(64, 128))
    url = website.page("/a.pdf", document("First", "Second"), kind="application/pdf")
    assert "--- Page 2 ---\nSecond" in await ada.text("read_pdf", url=url, pages="2")


async def browser(ada, stage, website):
    need("chromium")
    await stage.declare(grants=["browser"], tools={"browser": {"enabled": True, "timeout": 120}})
    assert "Shop" in await ada.text("browser_navigate", url=website.page("/", PAGE, kind="text/html"))
    await ada.text("browser_type", selector="#name", text="Bob")
    await ada.text("browser_click", selector="#greet")
    assert "Hello, Bob" in await ada.text("browser_read")
    assert (await ada.picture("browser_screenshot", send=True)).format == "JPEG"


async def linux_desktop(ada, stage, desk, window, bus, shown):
    tools = await desk.executor(DISPLAY=window.display, DBUS_SESSION_BUS_ADDRESS=bus)
    await stage.declare(
        grants=["notify", "computer"], capabilities={"computer": {"enabled": True}}, tools=tools
    )
    assert "native" in await ada.text("notify", message="It passed")
    assert [notice["body"] for notice in shown] == ["It passed"]
    assert "In the chat" in await ada.text("notify", message="In the chat", method="tui")
    assert (await ada.picture("use_computer", action="screenshot")).getpixel((150, 100)) == (255, 255, 255)
    assert await ada.is_denied("use_computer", action="click", x=300, y=200)


async def mac_desktop(ada, stage, desk, mac):
    await stage.declare(grants=["macos"], tools=await desk.executor(**mac.environ))
    assert await ada.is_denied("use_mac", action="applescript", script="beep")
    assert "macos.enable_keychain" in await ada.error("use_mac", action="keychain.get", service="mail")
    assert not mac.calls
    assert "Bach" in await ada.text("use_mac", action="music.now_playing")
    assert "- **eggs**" in await ada.text("apple_notes", action="view", note_id="n1")


async def own_tools(ada, stage, tmp_path):
    need_sandbox(stage.site.environ)
    (file := tmp_path / "words.py").write_text(EXAMPLE)
    await stage.declare(
        grants=["runtime_tools"], runtime_tools={"enabled": True, "allow_create": True, "files": [str(file)]}
    )
    assert await ada.is_denied("manage_tools", action="create", code=EXAMPLE.replace("count_", "tally_"))
    assert "count_words" in await ada.text("manage_tools", action="list")
    assert "3" in await ada.text("count_words", text="one two three")
