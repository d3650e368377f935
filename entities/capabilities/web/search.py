"""The three search providers, each reduced to a list of hits."""

import asyncio
import html
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from entities.base.json_size import check_values
from entities.capabilities.web.client import Response, WebClient
from entities.interface import TooLarge, ToolError

M = TypeVar("M", bound=BaseModel)

_THREADS = ThreadPoolExecutor(4, "search")
"""Its own, since a search that has timed out keeps its thread."""


@dataclass(frozen=True, slots=True)
class Hit:
    title: str
    href: str
    body: str


class _Result(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None  # SearXNG's snippet
    description: str | None = None  # Brave's


class _Searxng(BaseModel):
    results: list[_Result]
    unresponsive_engines: list[list[str]] = []


class _BraveWeb(BaseModel):
    results: list[_Result] = []


class _Brave(BaseModel):
    type: Literal["search"]
    web: _BraveWeb | None = None


async def ddgs(query: str, count: int, timeout_seconds: float) -> list[Hit]:
    """The library makes its own connections, to a fixed list of public engines, each with a timeout."""

    def search() -> list[Hit]:
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException

        try:
            found = DDGS().text(query, max_results=count)
        except DDGSException as error:
            if str(error) == "No results found.":  # which it also says when each engine sends an error page
                raise ToolError(
                    "The search engines returned nothing. They may be refusing this machine, so this does not "
                    "show that nothing exists. Try other words. If that fails too, an Operator can set "
                    "`tools.search_web.provider` to SearXNG or Brave."
                ) from None
            raise ToolError(f"The search engines failed: {str(error)[:300]}") from None
        return [Hit(each["title"], each["href"], each["body"]) for each in found]

    try:
        return await asyncio.wait_for(asyncio.wrap_future(_THREADS.submit(search)), timeout_seconds)
    except TimeoutError:
        raise ToolError(f"The search took more than {timeout_seconds:g} seconds.") from None


async def searxng(client: WebClient, base_url: str, query: str, timeout_seconds: float) -> list[Hit]:
    response = await client.request(
        "GET",
        base_url.rstrip("/").removesuffix("/search") + "/search",
        params={"q": query, "format": "json"},
        timeout_seconds=timeout_seconds,
        follow_redirects=False,  # a query can ask SearXNG for a redirect to anywhere
    )
    if response.status == 403:
        raise ToolError("SearXNG answered 403. Its settings.yml must list `json` under `search.formats`.")
    answer = _parse("SearXNG", response, _Searxng)
    if not answer.results and answer.unresponsive_engines:
        failures = "; ".join(": ".join(engine) for engine in answer.unresponsive_engines)
        raise ToolError(f"SearXNG found nothing, and some of its engines failed: {failures[:300]}")
    return [Hit(each.title or "", each.url, each.content or "") for each in answer.results if each.url]


async def brave(
    client: WebClient, base_url: str, key: str, query: str, count: int, timeout_seconds: float
) -> list[Hit]:
    response = await client.request(
        "GET",
        base_url.rstrip("/") + "/res/v1/web/search",
        params={"q": query, "count": str(count), "result_filter": "web", "text_decorations": "false"},
        headers={"Accept": "application/json", "X-Subscription-Token": key},
        timeout_seconds=timeout_seconds,
        follow_redirects=False,
    )
    web = _parse("Brave", response, _Brave).web or _BraveWeb()
    return [
        Hit(html.unescape(each.title or ""), each.url, html.unescape(each.description or ""))
        for each in web.results
        if each.url
    ]


def _parse(provider: str, response: Response, shape: type[M]) -> M:
    if response.status == 429:
        raise ToolError(f"{provider} answered 429: its rate limit or quota is used up. Search again later.")
    if not response.ok:
        detail = response.headers.get("location") or (response.text if "json" in response.media_type else "")
        raise ToolError(f"{provider} answered {response.status}. {detail[:500]}".strip())
    try:
        check_values(response.body)
        return shape.model_validate_json(response.body)
    except (ValidationError, TooLarge):
        raise ToolError(f"The answer is not {provider}'s JSON. Check `tools.search_web.base_url`.") from None
