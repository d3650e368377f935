import asyncio
import gzip
import socket
import tracemalloc

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import Refused, ToolError
from entities.capabilities.web.client import MAX_REDIRECTS, WebClient
from entities.gates.addresses import Guard
from tests.support.websites import resolve_to_loopback

GZIP = {"Content-Encoding": "gzip"}
CREDENTIALS = {"Authorization": "Bearer secret", "X-Api-Key": "secret", "Accept": "application/json"}


@pytest.fixture
def make_client(websites):
    def make(
        allow=("open.test", "other.test"), resolver=resolve_to_loopback, schemes=("https",), environ=None
    ):
        trust = {"SSL_CERT_FILE": websites.ca_file}
        return WebClient(Guard(allow, resolver), trust if environ is None else environ, schemes)

    return make


@pytest.fixture
def get(make_client, website):
    return lambda path, **options: make_client().request("GET", website.url(path, "open.test"), **options)


async def test_the_vetted_address_is_used_and_the_name_is_looked_up_once(make_client, website):
    asked = []

    async def resolver(host, port):
        asked.append((host, port))
        return ["127.0.0.1"]

    website.page("/a b", "hello")
    url = website.url("/a b?x=1", "open.test")
    response = await make_client(resolver=resolver).request("GET", url, params={"q": "a&b"})
    assert (response.status, response.text) == (200, "hello")
    assert asked == [("open.test", website.port)]
    assert website.requests[0].headers["Host"] == f"open.test:{website.port}"
    assert dict(website.requests[0].query) == {"x": "1", "q": "a&b"}


async def test_a_name_at_a_private_address_gets_no_request(make_client, website):
    with pytest.raises(Refused, match=r"closed\.test is not at a public address"):
        await make_client().request("GET", website.url("/", "closed.test"))
    assert not website.requests


async def test_the_next_address_is_tried_when_one_does_not_connect(make_client, website):
    async def resolver(host, port):
        return ["127.0.0.2", "127.0.0.1"]

    website.page("/", "second")
    with socket.socket() as deaf:
        try:
            deaf.bind(("127.0.0.2", website.port))
        except OSError:
            pytest.skip("needs a second loopback address")
        response = await make_client(resolver=resolver).request("GET", website.url("/", "open.test"))
    assert response.text == "second"


async def test_a_failed_look_up_is_an_error_and_not_a_refusal(make_client):
    async def resolver(host, port):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    with pytest.raises(ToolError, match=r"open\.test failed.*not known") as error:
        await make_client(resolver=resolver).request("GET", "https://open.test/")
    assert not isinstance(error.value, Refused)


async def test_the_certificate_must_be_for_the_name_and_not_just_its_address(make_client, website):
    with pytest.raises(ToolError, match="Hostname mismatch"):
        await make_client(["127.0.0.1"]).request("GET", website.url("/", "unlisted.test"))


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({}, "CERTIFICATE_VERIFY_FAILED"), ({"SSL_CERT_FILE": "absent.pem"}, "SSL_CERT_FILE")],
)
async def test_an_unknown_authority_is_not_trusted(make_client, website, variables, cause):
    with pytest.raises(ToolError, match=cause):
        await make_client(environ=variables).request("GET", website.url("/", "open.test"))
    assert not website.requests


@pytest.mark.parametrize(
    ("scheme", "host"),
    [("https", "closed.test"), ("https", "127.0.0.1"), ("https", "me:pw@open.test"), ("http", "open.test")],
)
async def test_each_redirect_is_checked(get, website, websites, scheme, host):
    inner = await websites.start(scheme)
    website.redirect("/a", "b")
    website.redirect("/b", inner.url("/", host))
    with pytest.raises(Refused):
        await get("/a")
    assert (len(website.requests), len(inner.requests)) == (2, 0)


@pytest.mark.parametrize("location", ["https://[oops/", "https://open.test:port/", "https://xn--/"])
async def test_a_malformed_redirect_is_an_error(make_client, website, location):
    async def no_names(host, port):
        raise socket.gaierror

    with pytest.raises(ToolError):
        await make_client(["127.0.0.1"], no_names).request("GET", website.redirect("/", location))


async def test_redirects_end(get, website):
    website.redirect("/", "/")
    with pytest.raises(ToolError, match="redirected more than"):
        await get("/")
    assert len(website.requests) == MAX_REDIRECTS + 1
    assert (await get("/", follow_redirects=False)).status == 302


@pytest.mark.parametrize("differs", ["host", "port", "scheme"])
async def test_credentials_stop_at_another_origin_for_good(make_client, website, websites, differs):
    other = website if differs == "host" else await websites.start("http" if differs == "scheme" else "https")
    website.redirect("/1", "/2")
    website.redirect("/2", other.url("/3", "other.test" if differs == "host" else "open.test"))
    other.redirect("/3", website.url("/4", "open.test"))
    website.page("/4", "done")
    client = make_client(schemes=("https", "http"))
    response = await client.request("GET", website.url("/1", "open.test"), headers=CREDENTIALS)

    assert response.url == website.url("/4", "open.test")
    received = [each.headers for each in dict.fromkeys([*website.requests, *other.requests])]
    assert ["secret" in str(dict(headers)) for headers in received] == [True, True, False, False]
    assert {headers["Accept"] for headers in received} == {"application/json"}


@pytest.mark.parametrize(
    ("status", "method", "body"),
    [(302, "GET", b""), (303, "GET", b""), (307, "POST", b"hi"), (308, "POST", b"hi")],
)
async def test_a_redirected_post(make_client, website, status, method, body):
    website.redirect("/a", "/b", status)
    await make_client().request("POST", website.url("/a", "open.test"), content=b"hi")
    assert [(each.method, each.body) for each in website.requests] == [("POST", b"hi"), (method, body)]


async def test_a_body_is_not_sent_on_to_another_origin(make_client, website):
    website.redirect("/a", website.url("/b", "other.test"), 307)
    with pytest.raises(Refused, match="gets no body"):
        await make_client().request("POST", website.url("/a", "open.test"), json={"key": "secret"})
    assert len(website.requests) == 1


@pytest.mark.parametrize("value", ["secret\r\nX-More: 1", "secret…"])
async def test_a_bad_header_is_not_sent_or_quoted(get, website, value):
    with pytest.raises(ToolError, match="does not allow") as error:
        await get("/", headers={"Authorization": value})
    assert "secret" not in str(error.value)
    assert not website.requests


@pytest.mark.parametrize("packed", [False, True])
async def test_the_size_limit_is_exact(get, website, packed):
    body = b"x" * 1000
    website.page("/", gzip.compress(body) if packed else body, headers=GZIP if packed else None)
    assert (await get("/", max_bytes=1000)).body == body
    with pytest.raises(ToolError, match="limit of 999 bytes"):
        await get("/", max_bytes=999)


async def test_a_small_body_that_unpacks_to_a_large_one_is_never_held(get, website):
    website.page("/", gzip.compress(bytes(50_000_000)), headers=GZIP)
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match="larger than"):
            await get("/", max_bytes=100_000)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


async def test_a_body_that_is_not_whole_is_an_error(get, website):
    async def breaks_off(request):
        response = web.StreamResponse(headers={"Content-Length": "100"})
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    website.routes["/short"] = breaks_off
    website.page("/gzip", gzip.compress(b"hello" * 100)[:-10], headers=GZIP)
    with pytest.raises(ToolError, match="failed"):
        await get("/short")
    with pytest.raises(ToolError, match="not valid gzip"):
        await get("/gzip")


@pytest.fixture
def endless(website):
    """A body that never ends. The events say that it began, and that its reader went away."""
    began, dropped = asyncio.Event(), asyncio.Event()

    async def drip(request):
        response = web.StreamResponse()
        await response.prepare(request)
        began.set()
        try:
            while True:
                await response.write(b"x" * 100)
                await asyncio.sleep(0.01)
        finally:
            dropped.set()

    website.routes["/"] = drip
    return began, dropped


@pytest.mark.parametrize(
    ("limit", "cause"),
    [({"max_bytes": 500}, "larger than"), ({"timeout_seconds": 0.3}, "more than 0.3 seconds")],
)
async def test_an_endless_body_meets_a_limit(get, endless, limit, cause):
    with pytest.raises(ToolError, match=cause):
        await get("/", **limit)


async def test_cancelling_closes_the_connection(get, endless):
    began, dropped = endless
    task = asyncio.create_task(get("/"))
    await asyncio.wait_for(began.wait(), 30)
    task.cancel()
    await asyncio.wait_for(dropped.wait(), 30)
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize(
    ("charset", "encoding"),
    [("ISO-8859-1", "latin-1"), ('"UTF-16"', "utf-16"), ("utf-8", "utf-8-sig")]
    + [(junk, "utf-8") for junk in ("", "nonsense", "hex", "idna", "punycode")],
)
async def test_text_follows_the_declared_charset(get, website, charset, encoding):
    website.page("/", "Grüße".encode(encoding), kind=f"Text/Plain; charset={charset}")
    response = await get("/")
    assert (response.media_type, response.text) == ("text/plain", "Grüße")


class NoWayOut(Guard):
    async def resolve(self, host, port):
        raise socket.gaierror


@given(st.text() | st.lists(st.sampled_from(["xn--", "a", "ß", "\u200d", *"[]:./%?# _-1"])).map("".join))
def test_any_url_fails_as_a_tool_error(text):
    with pytest.raises(ToolError):
        asyncio.run(WebClient(NoWayOut(), {}).request("GET", f"https://{text}"))
