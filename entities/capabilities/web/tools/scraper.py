"""Scrapes, searches and rewrites HTML and XML with Beautiful Soup."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from entities.capabilities.web import soup
from entities.capabilities.web.needs import lacks_unless
from entities.capabilities.web.reading import Page, heading_of, in_child, read_on
from entities.interface import Arguments, Context, Family, Result, Switch, require_extra, tool

MAX_CONTENT_CHARS = 1_000_000
MAX_MODIFICATIONS = 50
MAX_ERROR_CHARS = 500

_SCHEMES = ("https", "http")

Selector = Annotated[str, Field(min_length=1, max_length=1000, description="A CSS selector.")]


class ScraperSettings(Switch):
    path = "capabilities.scraper"

    max_bytes: int = Field(5 * 2**20, ge=1, le=64 * 2**20, description="Of one response, once unpacked.")
    timeout: float = Field(30, gt=0, description="Seconds allowed for one download.")


class Find(Arguments):
    selector: str | None = Field(None, max_length=1000, description="CSS.")
    name: str | None = Field(None, description="A tag's name.")
    attrs: dict[str, str | bool] = Field({}, description="true matches any value.")
    class_: str | None = None
    string: str | None = Field(None, description="Part of the element's text.")
    limit: int = Field(soup.DEFAULT_LIMIT, ge=1, le=5000)


class Navigation(Arguments):
    element: Selector
    direction: Literal[
        "parent",
        "parents",
        "children",
        "descendants",
        "next_sibling",
        "next_siblings",
        "previous_sibling",
        "previous_siblings",
    ]


class Modification(Arguments):
    action: Literal["append", "insert", "replace", "remove", "clear", "unwrap", "set_attrs"]
    target: Selector
    content: str | None = Field(None, description="Markup, to append, insert at the start, or replace with.")
    attrs: dict[str, str | None] = Field({}, description="For set_attrs. null removes one.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.action in ("append", "insert", "replace") and self.content is None:
            raise ValueError(f"{self.action} needs content")
        if self.action == "set_attrs" and not self.attrs:
            raise ValueError("set_attrs needs attrs")
        return self


class Scrape(Arguments):
    action: Literal["scrape_url", "parse", "find", "extract_text", "extract_attrs", "modify", "navigate"]
    url: Annotated[str, StringConstraints(strip_whitespace=True)] | None = None
    content: str | None = Field(None, max_length=MAX_CONTENT_CHARS, description="Markup, in place of url.")
    parser: Literal["html.parser", "lxml", "xml", "lxml-xml"] | None = None
    find_params: Find | None = Field(None, description="For find and extract_*. All that is given must hold.")
    navigation: Navigation | None = None
    modifications: list[Modification] | None = Field(None, max_length=MAX_MODIFICATIONS)
    offset: int = Field(0, ge=0, description="Where to read on, if the result was cut.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = _NEEDS.get(self.action)
        if needed and not getattr(self, needed):
            raise ValueError(f"{self.action} needs {needed}")
        if bool(self.url) == bool(self.content):
            raise ValueError("give either url or content")
        return self


_NEEDS = {"scrape_url": "url", "find": "find_params", "navigate": "navigation", "modify": "modifications"}


def _ready(*_: object) -> None:
    require_extra("scraper")


def _gate(ctx: Context, call: Scrape) -> None:
    _ready()
    if call.url:
        from entities.capabilities.web.client import client_for

        client_for(ctx, _SCHEMES).check_url(call.url)


@tool(Scrape, repeatable=True, untrusted=True, gate=_gate)
async def scraper(ctx: Context, call: Scrape) -> Result:
    """Work on HTML or XML, from a url or given as content. scrape_url: the title, text, links and images.
    parse: the markup, indented. find, extract_text, extract_attrs: the elements that match find_params.
    navigate: an element's relatives. modify: a changed copy. No JavaScript runs."""
    key = ("scraper", call.model_dump_json(exclude={"offset"}))
    return await read_on(ctx, key, call.offset, lambda: _load(ctx, call))


async def _load(ctx: Context, call: Scrape) -> Page:
    from entities.capabilities.web.client import client_for

    request = call.model_dump(exclude={"content"}) | {"charset": "utf-8"}
    heading, kind, data = "", "", (call.content or "").encode(errors="replace")
    if call.url:
        settings = ctx.entity.section(ScraperSettings)
        response = await client_for(ctx, _SCHEMES).request(
            "GET", call.url, timeout_seconds=settings.timeout, max_bytes=settings.max_bytes
        )
        heading, kind, data = heading_of(ctx, response), response.media_type, response.body
        if not response.ok:
            return Page(heading, ctx.redactor(response.text)[:MAX_ERROR_CHARS], ok=False)
        if kind and not kind.startswith("text/") and not kind.endswith("xml"):
            return Page(heading, f"The response is {kind[:80]}, not HTML or XML.", ok=False)
        request["url"] = response.url
        if response.charset:
            data = response.text.encode(errors="replace")
        else:
            request["charset"] = None  # the document's own declaration holds
    is_xml = "html" not in kind and (kind.endswith("xml") or b"<?xml" in data[:20])
    # lxml closes an open <li> or <p> as a browser does, but would hand a fragment back inside <html><body>.
    returns_fragment = call.content and call.action in ("parse", "modify")
    request["parser"] = call.parser or ("xml" if is_xml else "html.parser" if returns_fragment else "lxml")
    return Page(heading, await in_child(ctx, "Parsing the document", soup.SCRIPT, request, data))


FAMILY = Family(
    "Scrape, search and rewrite HTML and XML.",
    [scraper],
    switch=ScraperSettings,
    extra="scraper",
    lacks=lacks_unless(_ready),
    keywords=("scrap", "html", "xml", "crawl", "selector", "rss", "sitemap", "web page", "webpage", "http"),
)
