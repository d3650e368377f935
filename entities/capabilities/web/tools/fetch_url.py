"""Reads one public https page or endpoint."""

from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from entities.capabilities.web.child import Unreadable
from entities.capabilities.web.readable import html_to_markdown
from entities.capabilities.web.reading import Page, heading_of, parsers, read_on
from entities.interface import Arguments, Context, Family, Result, Switch, ToolError, tool

if TYPE_CHECKING:
    from entities.capabilities.web.client import Response

_ACCEPT = "text/markdown, text/html;q=0.9, application/json;q=0.9, */*;q=0.8"
_HTML = ("text/html", "application/xhtml+xml")
_BINARY = ("image/", "audio/", "video/", "font/", "application/pdf")


class FetchSettings(Switch):
    path = "tools.fetch_url"

    max_bytes: int = Field(5 * 2**20, ge=1, le=64 * 2**20, description="Of one response, once unpacked.")


class Fetch(Arguments):
    url: str = Field(description="Starts with https://")
    offset: int = Field(0, ge=0, description="Where to read on, if the text was cut.")
    raw: bool = Field(False, description="Return HTML as it is, not its main text.")
    timeout: float = Field(22, gt=0, le=120, description="Seconds.")

    @field_validator("url")
    @classmethod
    def _trim(cls, url: str) -> str:
        return url.strip()


def _check_address(ctx: Context, call: Fetch) -> None:
    """Nobody is asked to approve a URL that can't be fetched."""
    from entities.capabilities.web.client import client_for

    client_for(ctx).check_url(call.url)


@tool(Fetch, repeatable=True, untrusted=True, gate=_check_address)
async def fetch_url(ctx: Context, call: Fetch) -> Result:
    """Fetch a public https page or endpoint. A page comes back as its main text with links; JSON and plain
    text come back as they are."""
    return await read_on(ctx, ("fetch_url", call.url, call.raw), call.offset, lambda: _load(ctx, call))


async def _load(ctx: Context, call: Fetch) -> Page:
    from entities.capabilities.web.client import client_for

    response = await client_for(ctx).request(
        "GET",
        call.url,
        headers={"Accept": _ACCEPT},
        timeout_seconds=call.timeout,
        max_bytes=ctx.entity.section(FetchSettings).max_bytes,
    )
    if response.media_type in _HTML and not call.raw:
        async with parsers():
            text = await _main_text(response)
    else:
        text = _plain_text(response)
    return Page(heading_of(ctx, response), text, response.ok)


async def _main_text(response: "Response") -> str:
    html = response.text.encode(errors="replace") if response.charset else response.body
    try:
        text = await html_to_markdown(html, response.url)
    except Unreadable as error:
        raise ToolError(f"Finding the page's text {error}. Call again with raw=true for its HTML.") from None
    return text or "[The page has no readable text. It may need JavaScript; raw=true returns its HTML.]"


def _plain_text(response: "Response") -> str:
    kind, text = response.media_type, response.text
    if "\0" in text or (kind.startswith(_BINARY) and not kind.endswith("+xml")):
        raise ToolError(
            f"The response (status {response.status}, {len(response.body):,} bytes of "
            f"{kind[:80] or 'an unknown type'}) is not text, and fetch_url reads only text."
        )
    return text


FAMILY = Family("Read a public https page or endpoint.", [fetch_url], switch=FetchSettings)
