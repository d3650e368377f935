import re

import pytest

from entities.base.errors import Refused, ToolError
from entities.capabilities.web.reading import MAX_KEPT_PAGES
from entities.capabilities.web.tools.fetch_url import fetch_url
from tests.support.direct_calls import call, context

OPEN = {"allow": ["127.0.0.1"]}
ARTICLE = """<!doctype html><html><head><title>River News</title><script>track()</script></head><body>
<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>
<article><h1>Otters return</h1>
<p>Otters were seen near the Müller mill for the first time in forty years, the river trust said on Monday.
Volunteers counted three adults and two cubs over the course of a week.</p>
<p>The trust credits cleaner water and the removal of two weirs, and has published the
<a href="survey">full survey</a> for anyone who wants to take part next spring.</p></article>
<footer>All rights reserved</footer></body></html>"""


@pytest.fixture
def ctx(site):
    return context(site, network=OPEN, performance={"max_tool_output_chars": 1000})


@pytest.mark.parametrize(
    ("encoding", "kind"), [("utf-8-sig", "text/html"), ("latin-1", "text/html; charset=ISO-8859-1")]
)
async def test_a_page_becomes_its_main_text_with_absolute_links(site, website, encoding, kind):
    final = website.page("/news/otters", ARTICLE.encode(encoding), kind=kind)
    result = await call(fetch_url, context(site, network=OPEN), url=website.redirect("/short", final))

    assert result.content.startswith(f"url: {final}\nstatus: 200\n\n# River News\n\n# Otters return")
    assert "near the Müller mill" in result.content
    assert f"[full survey]({website.url('/news/survey')})" in result.content
    assert not re.search("track|Shop|rights reserved|<p>", result.content)


@pytest.mark.parametrize(
    ("kind", "body", "raw"),
    [
        ("application/json", '{"a":  "<b>é</b>"}', False),
        ("text/plain", "<html>  one\r\n\ttwo", False),
        ("application/octet-stream", "print(1)\n", False),
        ("image/svg+xml", "<svg/>", False),
        ("text/html", "<script>x</script>", True),
    ],
)
async def test_other_text_comes_as_it_is(ctx, website, kind, body, raw):
    url = website.page("/", body, kind=kind)
    result = await call(fetch_url, ctx, url=f" {url}\n", raw=raw)
    assert (result.content, result.is_error) == (f"url: {url}\nstatus: 200\n\n{body}", False)


async def test_a_page_with_no_text_says_so(ctx, website):
    url = website.page("/", "<html><body><script>render()</script></body></html>", kind="text/html")
    assert "may need JavaScript" in (await call(fetch_url, ctx, url=url)).content


@pytest.mark.parametrize(
    ("kind", "body"), [("application/pdf", b"%PDF-1.7"), ("application/zip", b"PK\3\4\0")]
)
async def test_what_is_not_text_is_named(ctx, website, kind, body):
    with pytest.raises(ToolError, match=f"{kind}.* is not text"):
        await call(fetch_url, ctx, url=website.page("/", body, kind=kind))


async def test_an_error_status_keeps_its_body(ctx, website):
    result = await call(fetch_url, ctx, url=website.page("/", "No such otter", status=404), offset=500)
    assert result.is_error
    assert result.content.endswith("status: 404\n\nNo such otter")


async def test_reading_on_gives_the_whole_text_from_one_request(ctx, website):
    text = " ".join(f"wörd{n}" for n in range(500))
    url, read, offset = website.page("/", text), "", 0
    while offset is not None:
        content = (await call(fetch_url, ctx, url=url, offset=offset)).content
        assert len(content) <= 1000
        _, part, *rest = content.split("\n\n")
        read += part
        offset = int(re.search(r"offset=(\d+)", rest[0])[1]) if rest else None
    assert (read, len(website.requests)) == (text, 1)
    with pytest.raises(ToolError, match=f"has {len(text)} characters"):
        await call(fetch_url, ctx, url=url, offset=len(text))


async def test_a_page_is_fetched_again_from_its_start_or_once_forgotten(ctx, website):
    await call(fetch_url, ctx, url=website.page("/", "old"))
    assert (await call(fetch_url, ctx, url=website.page("/", "new"))).content.endswith("new")
    for number in range(MAX_KEPT_PAGES):
        await call(fetch_url, ctx, url=website.page(f"/{number}", "other"))
    assert (await call(fetch_url, ctx, url=website.page("/", "newest"), offset=3)).content.endswith("\nest")


async def test_a_cut_does_not_halve_a_secret(ctx, website):
    ctx.redactor.add("QQQQQQQQQQ-" * 9)
    result = await call(fetch_url, ctx, url=website.page("/", "QQQQQQQQQQ-" * 9 * 200))
    assert "offset=" in result.content
    assert "Q" not in result.content


async def test_this_machine_is_closed_by_default(site, website):
    arguments = fetch_url.parse({"url": website.page("/", "private")})
    with pytest.raises(Refused, match="not at a public address"):
        fetch_url.gate(context(site), arguments)
    with pytest.raises(Refused, match="not at a public address"):
        await fetch_url.run(context(site), arguments)
    assert not website.requests


async def test_http_is_refused_even_where_the_address_is_allowed(ctx, website):
    with pytest.raises(Refused, match="must start with https://"):
        await call(fetch_url, ctx, url=website.url().replace("https", "http"))


async def test_the_size_limit_is_a_setting(site, website):
    ctx = context(site, network=OPEN, tools={"fetch_url": {"max_bytes": 10}})
    with pytest.raises(ToolError, match="limit of 10 bytes"):
        await call(fetch_url, ctx, url=website.page("/", "x" * 11))
