"""What an awake Entity's reading tools share: their latest texts, and a bound on their parsers."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from entities.capabilities.web import child
from entities.interface import Context, Result, ToolError, excerpt

if TYPE_CHECKING:
    from entities.capabilities.web.client import Response

MAX_KEPT_PAGES = 4
MAX_PARSERS = 2
MAX_SHOWN_URL_CHARS = 500
_parsers: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}


@dataclass(frozen=True, slots=True)
class Page:
    heading: str
    text: str
    ok: bool = True


class _Reading:
    busy = False

    def __init__(self) -> None:
        self.pages: dict[Hashable, Page] = {}

    async def close(self) -> None:
        self.pages.clear()


def parsers() -> asyncio.Semaphore:
    """The Entities of a shared host share them."""
    return _parsers.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(MAX_PARSERS))


async def in_child(
    ctx: Context, doing: str, script: str, request: Any, data: bytes = b"", *, online: bool = False
) -> Any:
    """`child.run` for a tool. `doing` starts the sentence that reports a failure."""
    try:
        async with parsers():
            trust_file = ctx.site.environ.get("SSL_CERT_FILE") if online else None
            return await child.run(script, request, data, online=online, trust_file=trust_file)
    except child.Declined as error:
        raise ToolError(str(error)) from None
    except child.Unreadable as error:
        raise ToolError(f"{doing} {error}.") from None


async def read_on(ctx: Context, key: Hashable, offset: int, load: Callable[[], Awaitable[Page]]) -> Result:
    """A part of a page. The latest are kept, so that reading on costs no request and sees the same text."""
    pages = ctx.resources.get(_Reading, _Reading).pages
    page = (pages.get(key) if offset else None) or await load()
    if page.ok:
        pages.pop(key, None)
        pages[key] = page
        if len(pages) > MAX_KEPT_PAGES:
            del pages[next(iter(pages))]
    return Result(excerpt(ctx, page.text, offset if page.ok else 0, page.heading), is_error=not page.ok)


def heading_of(ctx: Context, response: "Response") -> str:
    return f"url: {ctx.redactor(response.url)[:MAX_SHOWN_URL_CHARS]}\nstatus: {response.status}\n\n"
