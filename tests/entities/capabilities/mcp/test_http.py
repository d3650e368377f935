import asyncio
import gzip
import socket

import pytest
from aiohttp import web

from entities.base.errors import StoreUnavailable
from entities.capabilities.mcp import connection, toolbox
from populace.testing import eventually
from tests.support.mcp_http import HttpServer
from tests.support.websites import Websites


@pytest.mark.parametrize("status", [404, 400])
async def test_a_forgotten_session_is_initialised_again_and_each_call_runs_once(fleet, remote, status):
    remote.unknown_session_status = status
    await fleet.share(s={"url": remote.url})
    await fleet.call("mcp_s_echo")
    remote.sessions.clear()
    answers = await asyncio.gather(*(fleet.json("mcp_s_echo", n=n) for n in range(5)))
    assert answers == [["echo", {"n": n}] for n in range(5)]
    assert (remote.count("initialize"), remote.count("tools/call")) == (2, 6)


async def test_a_forgotten_session_is_retried_only_once(fleet, remote):
    remote.keeps_sessions = False
    await fleet.share(s={"url": remote.url})
    assert "keeps forgetting its session" in (await fleet.call("mcp_s_echo")).content
    assert remote.count("initialize") == 2


async def test_a_server_that_went_down_is_named_in_the_prompt_until_it_is_back(fleet, remote, monkeypatch):
    monkeypatch.setattr(toolbox, "MAX_KNOCK_PAUSE_SECONDS", 0)
    await fleet.share(s={"url": remote.url})
    assert not await fleet.problems()
    await remote.stop()
    assert "`s`: It is unreachable" in await fleet.problems()
    result = await fleet.call("mcp_s_echo")
    assert result.is_error
    assert "Connection refused" in result.content
    await remote.start()
    assert not await fleet.problems()
    assert await fleet.json("mcp_s_echo") == ["echo", {}]


async def test_a_server_that_was_slow_to_take_a_connection_is_not_written_off(fleet, remote, monkeypatch):
    async def too_slow(*_):
        await asyncio.sleep(0.5)  # were its "no" kept as a "yes" is, that would be for 25 s
        return False

    await fleet.share(s={"url": remote.url})
    assert not await fleet.problems()
    with monkeypatch.context() as busy:
        busy.setattr(toolbox, "_takes_connections", too_slow)
        assert "`s`: It is unreachable" in await fleet.problems()
    assert not await fleet.problems()


async def test_a_call_waits_out_a_restart_of_the_store(fleet, remote, monkeypatch):
    await fleet.share(s={"url": remote.url})
    await fleet.offer()
    settings, down = connection._settings, [StoreUnavailable("it restarts")] * 2

    def unless_down(*arguments):
        if down:
            raise down.pop()
        return settings(*arguments)

    monkeypatch.setattr(connection, "_settings", unless_down)
    assert await fleet.json("mcp_s_echo") == ["echo", {}]
    assert not down


async def test_headers_are_sent_masked_in_answers_and_read_again_when_they_change(fleet, remote, environ):
    await fleet.share(s={"url": remote.url, "headers": {"Authorization": "Bearer ${T}"}})
    for token in ("the-first-token", "the-second-token"):
        environ["T"], remote.authorization = token, f"Bearer {token}"
        assert await fleet.json("mcp_s_echo", said=token) == ["echo", {"said": "[redacted]"}]


@pytest.mark.parametrize(
    ("headers", "cause"),
    [({}, "needs a sign-in"), ({"Authorization": "wrong"}, "HTTP 401. Check its Authorization")],
)
async def test_a_refusal_says_what_to_do(fleet, remote, headers, cause):
    remote.authorization = "right"
    await fleet.share(s={"url": remote.url, "headers": headers})
    assert cause in await fleet.problems()


async def test_a_private_address_is_not_connected_to_unless_it_is_allowed(fleet, remote):
    await fleet.declare({"mcp_servers": {"s": {"url": remote.url}}}, ada={"grants": ["mcp:s"]})
    assert "not at a public address" in await fleet.problems()
    assert remote.requests == []
    await fleet.share(s={"url": remote.url})
    assert await fleet.json("mcp_s_echo") == ["echo", {}]


async def test_a_name_is_judged_by_the_address_it_has_when_it_is_connected_to(fleet, remote, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **more: real("127.0.0.1", *rest, **more))
    server = {"url": f"http://tools.test:{remote.port}/mcp"}
    await fleet.declare({"mcp_servers": {"s": server}}, ada={"grants": ["mcp:s"]})
    assert "tools.test is not at a public address" in await fleet.problems()
    assert remote.requests == []
    await fleet.share(s=server)
    await eventually(fleet.tools)
    assert remote.requests[0].host == f"tools.test:{remote.port}"


async def test_a_redirect_is_followed_within_the_origin_only(fleet, remote):
    async def redirect(request):
        raise web.HTTPTemporaryRedirect(request.query["to"])

    front = HttpServer()
    front.routes.append(web.post("/moved", redirect))
    await front.start()
    try:
        await fleet.share(
            near={"url": f"{front.origin}/moved?to=/mcp"},
            far={"url": f"{front.origin}/moved?to={remote.url}"},
        )
        assert list(await fleet.tools()) == ["mcp_near_echo"]
        assert remote.requests == []
    finally:
        await front.stop()


async def test_an_oversized_answer_is_refused(fleet, remote):
    await fleet.share(s={"url": remote.url})
    assert "more than 16 MiB" in (await fleet.call("mcp_s_flood")).content


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"status": 500}, "HTTP 500"),
        ({"status": 404}, "HTTP 404"),
        ({"text": "<html>", "content_type": "text/html"}, "answered with an error"),
        ({"body": gzip.compress(b"{}"), "headers": {"Content-Encoding": "gzip"}}, "compressed"),
    ],
)
async def test_a_site_that_is_no_mcp_server_is_explained(fleet, remote, answer, cause):
    remote.refusal = lambda request: web.Response(**answer)
    await fleet.share(s={"url": remote.url})
    assert cause in await fleet.problems()


async def test_the_certificate_must_be_trusted_and_for_the_name_in_the_url(fleet, tmp_path, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **more: real("127.0.0.1", *rest, **more))
    async with Websites(tmp_path) as websites:
        website = await websites.start()
        website.page("/mcp", status=418)
        await fleet.share(s={"url": website.url("/mcp", "open.test")})
        assert "could not be connected to" in await fleet.problems()
        monkeypatch.setenv("SSL_CERT_FILE", websites.ca_file)
        await fleet.share(s={"url": website.url("/mcp", "impostor.test")})
        assert "could not be connected to" in await fleet.problems()
        assert website.requests == []
        await fleet.share(s={"url": website.url("/mcp", "open.test")})
        assert "HTTP 418" in await fleet.problems()
