import asyncio
import json
from base64 import b64encode

import pytest

from entities.base.errors import Refused, ToolError
from entities.base.secrets import Secrets
from entities.capabilities.web.client import WebClient
from entities.capabilities.web.tools.jsonrpc import FAMILY, Call
from entities.capabilities.web.websocket import ask
from entities.config.declaration import Declaration
from entities.gates.addresses import Guard
from tests.support.rpc_server import PASSWORD, serve_rpc
from tests.support.websites import resolve_to_loopback

TOKEN, URL_KEY = "rpc-token-123456", "url-key-123456"
BASIC = b64encode(f"ada:{PASSWORD}".encode()).decode()

over_both = pytest.mark.parametrize("scheme", ["http", "ws"])


@over_both
async def test_a_url_is_guarded_and_then_called(stage, use, websites, allow_loopback, scheme):
    website = await websites.start("http")
    url = serve_rpc(website, scheme)
    await stage.declare(grants=["jsonrpc"], capabilities={"jsonrpc": {"max_bytes": 2000}})
    await use("jsonrpc", fails=True, endpoint=url, method="echo")
    assert [event["gate"] for event in await stage.events("refusal")] == ["network"]
    assert not website.requests

    await allow_loopback()
    sent = await use(
        "jsonrpc", endpoint=url, method="echo", params={"wei": 10**30}, id="a", headers={"X-A": "b"}
    )
    assert json.loads(sent) == {
        "result": {"jsonrpc": "2.0", "method": "echo", "params": {"wei": 10**30}, "id": "a"}
    }
    assert website.requests[0].headers["X-A"] == "b"
    sent = await use("jsonrpc", endpoint=url, method="echo", jsonrpc_version="1.0")
    assert json.loads(sent) == {"result": {"method": "echo", "params": [], "id": 1}}
    for method, cause in {
        "x": "-32601",
        "garbled": "-32700",
        "large": "2,000 bytes",
        "stray": "answer",
    }.items():
        assert cause in await use("jsonrpc", fails=True, endpoint=url, method=method)
    assert "404" in await use("jsonrpc", fails=True, endpoint=url + "/gone", method="echo")
    website.routes["/stuck"] = lambda request: asyncio.Event().wait()
    stuck = url.replace("/rpc", "/stuck")
    assert "more than 0.05 seconds" in await use(
        "jsonrpc", fails=True, endpoint=stuck, method="x", timeout=0.05
    )


@over_both
async def test_a_credential_goes_only_to_its_endpoint_and_is_never_kept(
    stage, use, website, websites, environ, allow_loopback, all_that_was_kept, scheme
):
    environ |= {"TOKEN": TOKEN, "LOGIN": f"ada:{PASSWORD}", "URL_KEY": URL_KEY}
    url, keyed = serve_rpc(website, scheme), serve_rpc(website, scheme, f"/{URL_KEY}")
    endpoints = {
        "node": {"url": url, "token_env": "TOKEN", "description": "The test chain"},
        "wallet": {"url": url, "token_env": "LOGIN", "auth_type": "basic"},
        "keyed": {"url": keyed.replace(URL_KEY, "${URL_KEY}"), "token_env": "TOKEN", "auth_type": "api_key"},
    }
    await stage.declare(grants=["jsonrpc"], capabilities={"jsonrpc": {"endpoints": endpoints}})
    for endpoint, header, value in [
        ("node", "Authorization", f"Bearer {TOKEN}"),
        (url, "Authorization", f"Bearer {TOKEN}"),
        ("wallet", "Authorization", f"Basic {BASIC}"),
        ("keyed", "X-API-Key", TOKEN),
    ]:
        assert "[redacted]" in await use("jsonrpc", endpoint=endpoint, method="headers")
        assert website.requests[-1].headers[header] == value
    assert "- node: The test chain\n- wallet" in stage.model.requests[0]["messages"][0]["content"]
    assert "node, wallet, keyed" in await use("jsonrpc", fails=True, endpoint="nod", method="echo")
    await use("jsonrpc", fails=True, endpoint="node", method="echo", headers={"X-Forwarded-Host": "a.test"})
    beside = serve_rpc(website, scheme, "/rpc2")
    assert "not at a public address" in await use("jsonrpc", fails=True, endpoint=beside, method="echo")
    assert len(website.requests) == 4

    await allow_loopback()
    await use("jsonrpc", endpoint=beside, method="echo")
    assert "Authorization" not in website.requests[-1].headers
    other = await websites.start()
    for location in (other.url("/rpc"), website.url("/rpc2")):
        website.redirect(f"/{URL_KEY}", location, 307)
        assert "redirect" in await use("jsonrpc", fails=True, endpoint="keyed", method="echo")
    assert (len(website.requests), other.requests) == (7, [])
    kept = await all_that_was_kept()
    assert not [secret for secret in (TOKEN, PASSWORD, URL_KEY, BASIC) if secret in kept]


async def test_a_websocket_connects_to_the_vetted_address_and_checks_the_name(website, environ):
    client = WebClient(Guard(["open.test", "wrong.test"], resolve_to_loopback), environ, ["wss"])
    url, call = serve_rpc(website, "ws"), Call(endpoint="x", method="echo")

    def at(host):
        named = url.replace("127.0.0.1", host)
        return ask(client, named, {}, call.message(), call.is_answered_by, timeout_seconds=60, max_bytes=999)

    assert (await at("open.test"))["result"]["method"] == "echo"
    with pytest.raises(ToolError, match="certificate"):
        await at("wrong.test")
    with pytest.raises(Refused):
        await at("closed.test")
    assert len(website.requests) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"auth_env_var": "HOME"}, "An Operator sets it"),
        ({"headers": {"Authorization": "x"}}, "An Operator sets it"),
        ({"headers": {"HOST": "a.test"}}, "can't be set"),
        ({"headers": {"X-A": "b\r\nX-B: c"}}, "one line"),
        ({"headers": {"Host\n": "a.test"}}, "pattern"),
        ({"params": [float("nan")]}, "JSON"),
        ({"params": {}, "jsonrpc_version": "1.0"}, "a list"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        Call(endpoint="node", method="echo", **arguments)


@pytest.mark.parametrize(
    ("endpoint", "message"),
    [
        ({"url": "https://ada:pw@open.test"}, "node.url` must be a URL"),
        ({"token_env": "UNSET"}, "UNSET is not set"),
        ({"token_env": "TOKEN", "auth_type": "basic"}, "user:password"),
        ({"auth_type": "bearer"}, "needs `token_env`"),
    ],
)
def test_a_bad_endpoint_is_named(endpoint, message):
    merged = {"capabilities": {"jsonrpc": {"endpoints": {"node": {"url": "https://open.test"} | endpoint}}}}
    assert message in FAMILY.lacks(Declaration(id="a", name="A", merged=merged), Secrets({"TOKEN": TOKEN}))
