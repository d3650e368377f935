"""Searches the web through ddgs, a SearXNG instance or Brave's API."""

from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from entities.interface import Arguments, ConfigError, Context, Declaration, Family, Secrets, Switch, tool

if TYPE_CHECKING:
    from entities.capabilities.web.search import Hit

BRAVE_URL = "https://api.search.brave.com"
MAX_QUERY_CHARS, MAX_QUERY_WORDS = 400, 50  # Brave's limits, kept for all so that a query is portable
MAX_TITLE_CHARS, MAX_BODY_CHARS, MAX_HREF_CHARS = 200, 500, 2000


class SearchSettings(Switch):
    path = "tools.search_web"

    provider: Literal["ddgs", "searxng", "brave"] = "ddgs"
    base_url: str | None = Field(None, description="The SearXNG instance, or a proxy for Brave's API.")
    api_key_env: str = Field("BRAVE_API_KEY", description="The name of the variable that holds Brave's key.")
    timeout: float = Field(20, gt=0, description="Seconds allowed for one search.")

    @field_validator("provider", mode="before")
    @classmethod
    def _any_case(cls, provider: Any) -> Any:
        return provider.lower() if isinstance(provider, str) else provider


class Search(Arguments):
    query: str = Field(max_length=MAX_QUERY_CHARS)
    max_results: int = Field(8, ge=1, le=20)

    @field_validator("query")
    @classmethod
    def _words(cls, query: str) -> str:
        words = query.split()
        if not 1 <= len(words) <= MAX_QUERY_WORDS:
            raise ValueError(f"must have 1 to {MAX_QUERY_WORDS} words")
        return " ".join(words)


@tool(Search, repeatable=True, untrusted=True)
async def search_web(ctx: Context, call: Search) -> dict[str, Any]:
    """Search the web. Each result has a title, an address and a snippet."""
    results = [
        {"title": hit.title[:MAX_TITLE_CHARS], "href": hit.href, "body": hit.body[:MAX_BODY_CHARS]}
        for hit in await _search(ctx, call)
        if len(hit.href) <= MAX_HREF_CHARS
    ]
    return {"results": results[: call.max_results]}


async def _search(ctx: Context, call: Search) -> list["Hit"]:
    from entities.capabilities.web import search
    from entities.capabilities.web.client import client_for

    settings = ctx.entity.section(SearchSettings)
    endpoint = _endpoint(settings, ctx.site.secrets)
    if endpoint is None:
        return await search.ddgs(call.query, call.max_results, settings.timeout)
    base_url, host = endpoint
    # An Operator named this host, so search may reach it without its being opened to other tools.
    client = client_for(ctx, ("https", "http"), also_allow=[host])
    if settings.provider == "searxng":
        return await search.searxng(client, base_url, call.query, settings.timeout)
    key = ctx.site.secrets.require(settings.api_key_env).strip()
    ctx.redactor.add(key)
    return await search.brave(client, base_url, key, call.query, call.max_results, settings.timeout)


def _endpoint(settings: SearchSettings, secrets: Secrets) -> tuple[str, str] | None:
    """The provider's base URL and its host. ddgs has none."""
    if settings.provider == "ddgs":
        if settings.base_url:  # queries meant for a private instance must not go to public engines
            raise ConfigError("`tools.search_web.base_url` is set, so `provider` must be searxng or brave.")
        return None
    url = secrets.expand(settings.base_url or (BRAVE_URL if settings.provider == "brave" else "")).strip()
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
        raise ConfigError(
            "`tools.search_web.base_url` must be a URL such as http://127.0.0.1:8888, with no password or query."
        )
    return url, parts.hostname


def _lacks(entity: Declaration, secrets: Secrets) -> str | None:
    settings = entity.section(SearchSettings)
    try:
        _endpoint(settings, secrets)
        if settings.provider == "brave":
            secrets.require(settings.api_key_env)
    except ConfigError as error:
        return str(error)
    return None


FAMILY = Family("Search the web.", [search_web], switch=SearchSettings, lacks=_lacks)
