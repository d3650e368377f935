"""Real turns that drive a real Chromium. Each launch is slow, so each test goes a long way with one."""

import asyncio
import hashlib
import re
import ssl
import sys
from base64 import b64decode, b64encode
from types import SimpleNamespace

import psutil
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from cluster.scripted import Step
from entities.capabilities.browser import chromium
from populace.testing import eventually
from tests.support.archives import apply
from tests.support.processes import is_alive
from tests.support.programs import need
from tests.support.websites import Websites

FORM = """<title>Shop</title><h1>Order</h1><p id=late></p><script>late.textContent = "made by " + "script"</script>
<form action=/order method=post><label>Name <input name=name></label>
<select name=size aria-label=Size><option>S<option value=l>Large</select></form>
<button id=wipe onclick="this.textContent = confirm('Sure?') ? 'wiped' : 'kept'">Wipe</button>
<a href=/file>File</a> <a href=/long target=_blank>More</a>"""

# Each way out tells which it is by the port that it goes to. `tried` is set when all have had their answer.
WAYS_OUT = """<body><script>
const to = PORTS;
const ended = (node, ...names) => new Promise((done) => names.forEach((name) => node.addEventListener(name, done)));
const made = (tag, src) => Object.assign(document.createElement(tag), { src });
const add = (tag, src) => ended(document.body.appendChild(made(tag, src)), "load", "error");
const code = `new WebSocket("ws://${to.worker}").onerror = () => postMessage(1)`;
const peer = new RTCPeerConnection({ iceServers: [{ urls: `stun:${to.udp}` }] });
peer.createDataChannel("");
Promise.allSettled([
  add("img", `http://${to.image}`), add("iframe", `http://${to.frame}`), add("script", "/bounce"),
  fetch(`https://${to.fetch}`), ended(new WebSocket(`ws://${to.socket}`), "error"),
  ended(new Worker(URL.createObjectURL(new Blob([code]))), "message"),
  peer.setLocalDescription(),
]).then(() => document.body.append("all " + "tried"));
</script>"""


@pytest.fixture
async def websites(tmp_path):
    async with Websites(tmp_path) as websites:
        yield websites


async def set_up(stage, tmp_path, allow=("127.0.0.1",), **settings):
    need("chromium")
    files = {
        "default.yaml": {"inference": stage.inference, "network": {"allow": list(allow)}},
        "ada.yaml": {
            "name": "Ada",
            "grants": ["browser"],
            "tools": {"browser": {"enabled": True, "timeout": 120} | settings},
        },
    }
    await apply(stage, tmp_path / "fleet", files)


async def use(stage, tool, person=None, **arguments):
    stage.will(Step(calls=[(f"browser_{tool}", arguments)]), "done")
    assert (await stage.send(person=person))["status"] == "done"
    result = (await stage.events("tool_result"))[-1]
    return "ERROR " * result["is_error"] + result["text"]


async def shows(stage, text):
    async def read():
        return text in await use(stage, "read")

    await eventually(read)


def ref(page, element):
    return re.search(rf"{element}.*?\[ref=(\w+)\]", page)[1]


def browsers(environ, parent=None):
    """Every process of a browser that was started with this test's HOME, and of its driver."""
    for child in psutil.Process(parent).children():
        tree = [child, *child.children(recursive=True)]
        if any(
            each.as_dict(["environ"])["environ"].get("HOME") == environ["HOME"]
            for each in tree
            if is_alive(each)
        ):
            return tree
    return []


def chromium_with(flag, folder):
    (script := folder / "chromium").write_text(f'#!/bin/sh\nexec {need("chromium")} {flag} "$@"\n')
    script.chmod(0o755)
    return str(script)


async def trusting(website):
    """The flag that has Chromium accept this website's certificate."""
    pem = await asyncio.to_thread(ssl.get_server_certificate, ("127.0.0.1", website.port))
    key = x509.load_pem_x509_certificate(pem.encode()).public_key()
    der = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return f"--ignore-certificate-errors-spki-list={b64encode(hashlib.sha256(der).digest()).decode()}"


async def test_a_site_is_used_by_two_people_who_share_nothing(
    stage, websites, tmp_path, environ, monkeypatch
):
    shop = await websites.start()
    shop.page("/", FORM, kind="text/html")
    shop.page("/order", "<h1>Thanks</h1>", kind="text/html", headers={"Set-Cookie": "customer=ada"})
    shop.page("/long", "".join(f"<p>line {n}</p>" for n in range(600)), kind="text/html")
    shop.page("/file", "data", headers={"Content-Disposition": "attachment; filename=a.bin"})

    async def who(request):
        return web.Response(text=f"cookie {request.cookies.get('customer')}")

    shop.routes["/who"] = who
    environ["SHOP_KEY"] = "not-for-the-browser"
    monkeypatch.setenv("SHOP_KEY", environ["SHOP_KEY"])
    await set_up(stage, tmp_path, executable=chromium_with(await trusting(shop), tmp_path))
    assert "No page is open" in await use(stage, "read") and not browsers(environ)

    page = await use(stage, "navigate", url=shop.url())
    assert all(part in page for part in ("<untrusted>", "title: Shop", "status: 200", "made by script"))
    page = await use(stage, "click", selector=ref(page, 'button "Wipe"'))
    assert 'button "kept"' in page and "answered Cancel: 'Sure?'" in page
    assert 'button "wiped"' in await use(stage, "click", selector="#wipe", confirm=True)
    for selector, problem in {"a": "2 elements", "e999": "0 elements", "a[": "pars"}.items():
        assert re.match(f"(?s)ERROR .*{problem}", await use(stage, "click", selector=selector))
    assert "is not an <input>" in await use(stage, "type", selector="h1", text="x")
    await use(stage, "click", selector="text=File")

    name = "Zoë \"'); <b>"
    order = [("browser_type", {"selector": "select", "text": "Large"})]
    order += [("browser_type", {"selector": ref(page, 'textbox "Name"'), "text": name, "submit": True})]
    stage.will(Step(calls=order), "done")
    await stage.send()
    await shows(stage, "Thanks")
    assert [request.body for request in shop.requests if request.method == "POST"] == [
        b"name=Zo%EB+%22%27%29%3B+%3Cb%3E&size=l"
    ]

    assert "No page is open" in await use(stage, "read", "eve")
    assert "cookie None" in await use(stage, "navigate", "eve", url=shop.url("/who"))
    assert "cookie ada" in await use(stage, "navigate", url=shop.url("/who"))
    assert "status: 404" in await use(stage, "navigate", url=shop.url("/nothing"))

    await use(stage, "navigate", url=shop.url())
    await use(stage, "click", selector="text=More")
    await shows(stage, "line 0")
    offset = int(re.search(r"call browser_read with offset=(\d+)", page := await use(stage, "read"))[1])
    assert "line 599" not in page and "line 599" in await use(stage, "read", offset=offset)
    await use(stage, "screenshot", full_page=True, send=True)
    jpeg = b64decode((await stage.events("tool_result"))[-1]["images"][0]["data"])
    assert (2000).to_bytes(2) + (640).to_bytes(2) in jpeg[:1000]
    assert "data:image/jpeg" in str(stage.model.requests[-1])
    assert (await stage.events("said"))[-1]["files"][0]["size"] > len(jpeg)  # the person's is not scaled

    monkeypatch.setattr(chromium, "MAX_WINDOWS", 2)
    await use(stage, "navigate", "mallory", url=shop.url("/who"))
    assert "No page is open" in await use(stage, "read", "eve")

    _, *processes = tree = browsers(environ)
    assert processes and not [each for each in processes if is_alive(each) and "SHOP_KEY" in each.environ()]
    await stage.api("POST", "/api/entities/ada/sleep")
    await eventually(lambda: not any(map(is_alive, tree)))


@pytest.fixture
async def closed():
    """Listeners at an address of this machine that the fleet does not allow."""
    reached, ports, servers = set(), {}, []

    class Listener(asyncio.Protocol):
        def __init__(self, way):
            self.way = way

        def connection_made(self, transport):
            if self.way != "udp":
                reached.add(self.way)
                transport.close()

        def datagram_received(self, data, sender):
            reached.add(self.way)

    loop = asyncio.get_running_loop()
    for way in ("image", "frame", "fetch", "socket", "worker", "redirect"):
        servers.append(server := await loop.create_server(lambda way=way: Listener(way), "127.0.0.2", 0))
        ports[way] = f"127.0.0.2:{server.sockets[0].getsockname()[1]}"
    udp, _ = await loop.create_datagram_endpoint(lambda: Listener("udp"), ("127.0.0.2", 0))
    ports["udp"] = f"127.0.0.2:{udp.get_extra_info('sockname')[1]}"
    yield SimpleNamespace(reached=reached, ports=ports)
    for server in (*servers, udp):
        server.close()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
async def test_every_connection_passes_the_guard_and_a_crash_stays_small(
    stage, websites, closed, tmp_path, environ
):
    site, untrusted = await websites.start("http"), await websites.start()
    site.page("/", WAYS_OUT.replace("PORTS", str(closed.ports)), kind="text/html")
    site.redirect("/bounce", f"http://{closed.ports['redirect']}/")
    (private := tmp_path / "private.txt").write_text("private words")
    site.page(
        "/links",
        f"<a id=out href=/bounce>Out</a> <a id=file href={private.as_uri()}>File</a>",
        kind="text/html",
    )
    # Otherwise WebRTC, which finds no other network here, would send nothing in any case.
    executable = chromium_with("--allow-loopback-in-peer-connection", tmp_path)
    await set_up(stage, tmp_path, executable=executable)

    for url in (
        private.as_uri(),
        f"view-source:{site.url()}",
        f"http://{closed.ports['frame']}/",
        site.url("/bounce"),
    ):
        assert (await use(stage, "navigate", url=url)).startswith("ERROR")
    assert [event["gate"] for event in await stage.events("refusal")] == ["network"] * 4
    assert "ERR_CERT_AUTHORITY_INVALID" in await use(stage, "navigate", url=untrusted.url())
    await use(stage, "navigate", url=site.url("/links"))
    assert "private words" not in await use(stage, "click", selector="#file")
    assert "127.0.0.2 is not at a public address" in await use(stage, "click", selector="#out")

    assert "Blocked: 127.0.0.2" in await use(stage, "navigate", url=site.url())
    await shows(stage, "all tried")
    assert closed.reached == set()

    await set_up(stage, tmp_path, allow=["127.0.0.1", "127.0.0.2"], executable=executable)
    await use(stage, "navigate", url=site.url())
    await eventually(lambda: closed.reached >= closed.ports.keys() - {"udp"})
    assert "udp" not in closed.reached

    site.page(
        "/greedy",
        "<button onclick='for (a = []; ; ) a.push(Array(1e6).fill(0.5))'>Go</button>",
        kind="text/html",
    )
    await use(stage, "navigate", url=site.url("/greedy"))
    await use(stage, "navigate", "eve", url=site.url("/links"))
    assert "crashed or stopped answering" in await use(stage, "click", selector="button")
    assert 'link "Out"' in await use(stage, "read", "eve")

    driver, *_ = tree = browsers(environ)
    driver.kill()
    await eventually(lambda: not any(map(is_alive, tree)))
    assert "No page is open" in await use(stage, "read", "eve")


ACTOR = """
import asyncio, os, sys
from pathlib import Path
from entities.config.declaration import Declaration
from entities.base.secrets import Secrets
from entities.base.origin import Origin
from entities.services.site import Services
from entities.tools.tool import Context
from entities.capabilities.browser.tools.browser import browser_navigate as navigate

async def main():
    entity = Declaration(id="ada", name="Ada", network={"allow": ["127.0.0.1"]})
    site = Services(None, None, Secrets(os.environ), None, os.environ)
    await navigate.run(Context(site, entity, Origin("me", "operator"), "", 1), navigate.parse({"url": sys.argv[1]}))
    print("open", flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_the_browser_dies_with_a_killed_actor(websites, environ):
    need("chromium")
    url = (await websites.start("http")).page("/", "hello")
    actor = await asyncio.create_subprocess_exec(sys.executable, "-c", ACTOR, url, env=environ, stdout=-1)
    try:
        assert await actor.stdout.readline() == b"open\n"
        tree = browsers(environ, actor.pid)
    finally:
        actor.kill()
        await actor.wait()
    assert len(tree) > 2
    await eventually(lambda: not any(map(is_alive, tree)))


async def test_what_is_missing_is_named(stage, tmp_path, monkeypatch):
    await set_up(stage, tmp_path, executable="no-such-browser")
    assert "'no-such-browser', which is no program" in await use(stage, "navigate", url=stage.url)
    await set_up(stage, tmp_path, executable=None)
    stage.site.environ["PATH"] = str(tmp_path)
    assert "playwright install chromium" in await use(stage, "read")
    monkeypatch.setattr("entities.base.extras.find_spec", lambda name: None)
    assert "pip install 'playwright<2,>=1.66'" in await use(stage, "screenshot")
