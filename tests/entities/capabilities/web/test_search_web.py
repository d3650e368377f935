import threading

import pytest

from entities.base.errors import ConfigError, ToolError
from entities.capabilities.web.tools.search_web import FAMILY, search_web
from tests.support.direct_calls import call, context
from tests.support.search_providers import PAGES, Brave, Searxng, offline_ddgs

KEY = "brave-key-123456"
HITS = [{"title": title, "href": url, "body": text} for title, url, text in PAGES]


@pytest.fixture(autouse=True)
def ddgs_stays_offline(monkeypatch):
    offline_ddgs(monkeypatch, lambda query: PAGES if "otters" in query else [])


def searching(site, **settings):
    return context(site, tools={"search_web": settings})


@pytest.fixture
def with_searxng(site, website):
    return searching(site, provider="searxng", base_url=website.url())


@pytest.fixture
def with_brave(site, website, environ):
    environ["BRAVE_API_KEY"] = KEY
    return searching(site, provider="brave", base_url=website.url())


async def test_ddgs_is_the_default(site):
    results = (await call(search_web, context(site), query="otters"))["results"]
    assert len(results) == 8
    assert all(result in HITS for result in results)


async def test_engines_that_turn_ddgs_away_are_not_an_empty_result(site):
    with pytest.raises(ToolError, match=r"may be refusing this machine.*SearXNG or Brave"):
        await call(search_web, context(site), query="unicorns")


async def test_a_failure_of_ddgs_is_not_an_empty_result(site, monkeypatch):
    def fail(query):
        raise ConnectionError("no route")

    offline_ddgs(monkeypatch, fail)
    with pytest.raises(ToolError, match="engines failed: no route"):
        await call(search_web, context(site), query="otters")


async def test_a_stuck_ddgs_does_not_hold_the_turn(site, monkeypatch):
    released = threading.Event()
    offline_ddgs(monkeypatch, lambda query: released.wait(60) and [])
    try:
        with pytest.raises(ToolError, match=r"more than 0\.1 seconds"):
            await call(search_web, searching(site, timeout=0.1), query="otters")
    finally:
        released.set()


@pytest.mark.parametrize("path", ["/searx", "/searx/", "/searx/search"])
async def test_a_private_searxng_needs_no_entry_in_network_allow(site, websites, environ, path):
    website = await websites.start("http")
    Searxng(website, "/searx")
    environ["SEARCH_URL"] = website.url(path)
    ctx = searching(site, provider="SearXNG", base_url="${SEARCH_URL}")
    assert await call(search_web, ctx, query="öl &format=csv #1", max_results=3) == {"results": HITS[:3]}
    assert dict(website.requests[0].query) == {"q": "öl &format=csv #1", "format": "json"}


async def test_searxng_without_json_says_how_to_turn_it_on(with_searxng, website):
    Searxng(website).formats = ["html"]
    with pytest.raises(ToolError, match=r"`json` under `search\.formats`"):
        await call(search_web, with_searxng, query="otters")


async def test_searxng_with_failed_engines_differs_from_no_results(with_searxng, website):
    searxng = Searxng(website)
    searxng.pages = []
    assert await call(search_web, with_searxng, query="otters") == {"results": []}
    searxng.unresponsive = [["bing", "CAPTCHA"]]
    with pytest.raises(ToolError, match="bing: CAPTCHA"):
        await call(search_web, with_searxng, query="otters")


async def test_a_query_cannot_steer_the_request_elsewhere(with_searxng, website):
    Searxng(website)
    with pytest.raises(ToolError, match="answered 302"):
        await call(search_web, with_searxng, query="!! otters")
    assert len(website.requests) == 1


async def test_results_are_bounded_and_need_an_address(with_searxng, website):
    Searxng(website).pages = [
        ("a", None, "b"),
        ("a", "u" * 3000, "b"),
        ("t" * 999, "u", "b" * 999),
        ("t", "v", None),
    ]
    assert (await call(search_web, with_searxng, query="otters"))["results"] == [
        {"title": "t" * 200, "href": "u", "body": "b" * 500},
        {"title": "t", "href": "v", "body": ""},
    ]


@pytest.mark.parametrize(
    "body",
    ["<html>Sign in</html>", "[]", "{}", "[" * 100_000, '{"results": [' + "{}," * 20_000 + "{}]}"],
    ids=lambda body: body[:6],
)
async def test_some_other_server_is_named_as_such(with_searxng, with_brave, website, body):
    website.page("/search", body)
    website.page("/res/v1/web/search", body)
    for ctx in (with_searxng, with_brave):
        with pytest.raises(ToolError, match=r"Check `tools\.search_web\.base_url`"):
            await call(search_web, ctx, query="otters")


async def test_brave(with_brave, website):
    brave = Brave(website, KEY)
    assert await call(search_web, with_brave, query="otters " * 50, max_results=20) == {"results": HITS[:20]}
    assert with_brave.redactor(KEY) == "[redacted]"
    brave.pages = []
    assert await call(search_web, with_brave, query="unicorns") == {"results": []}
    brave.quota = 0
    with pytest.raises(ToolError, match="rate limit or quota"):
        await call(search_web, with_brave, query="otters")


async def test_a_wrong_key_is_reported(with_brave, website):
    Brave(website, "another key")
    with pytest.raises(ToolError, match=r"422.*SUBSCRIPTION_TOKEN_INVALID"):
        await call(search_web, with_brave, query="otters")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"provider": "brave"}, "BRAVE_API_KEY is not set"),
        ({"provider": "searxng", "base_url": None}, "must be a URL"),
        ({"provider": "searxng", "base_url": "searx"}, "must be a URL"),
        ({"provider": "searxng", "base_url": "${UNSET}"}, "UNSET is not set"),
        ({}, "must be searxng or brave"),
    ],
)
async def test_a_mistake_in_the_settings_is_told_to_operator_and_model(site, website, settings, cause):
    ctx = searching(site, **{"base_url": website.url(), **settings})
    assert cause in FAMILY.lacks(ctx.entity, site.secrets)
    with pytest.raises(ConfigError, match=cause):
        await call(search_web, ctx, query="otters")


@pytest.mark.parametrize("query", ["", " \n", "a " * 51, "x" * 401], ids=len)
def test_a_query_that_a_provider_would_refuse_is_a_bad_argument(query):
    with pytest.raises(ValueError, match="query"):
        search_web.parse({"query": query})
