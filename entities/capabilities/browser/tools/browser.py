"""Using web pages that need a real browser."""

import asyncio
from base64 import b64encode
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, StringConstraints

from entities.base import attachments
from entities.capabilities.browser.settings import BrowserSettings, lacks
from entities.gates.addresses import Guard
from entities.interface import Arguments, Context, Family, Image, Result, ToolError, excerpt, tool

if TYPE_CHECKING:
    from entities.capabilities.browser.window import Window

MAX_FACT_CHARS = 1000

Selector = Annotated[
    str,
    Field(min_length=1, max_length=1000, description="A ref from the page, such as e12, or a CSS selector."),
]


class Navigate(Arguments):
    url: Annotated[str, StringConstraints(strip_whitespace=True)] = Field(description="http:// or https://")


class Read(Arguments):
    offset: int = Field(0, ge=0, description="Where to read on, if the page was cut.")


class Click(Arguments):
    selector: Selector
    confirm: bool = Field(False, description="Answer OK if the page then asks whether you are sure.")


class Type(Arguments):
    selector: Selector
    text: str = Field(max_length=20_000, description="Replaces what the field holds. For a list, the option.")
    submit: bool = Field(False, description="Then press Enter.")


class Screenshot(Arguments):
    full_page: bool = Field(False, description="From the top, and not only what is in view.")
    send: bool = Field(False, description="Also send it to the person.")


def _window(ctx: Context, *, create: bool = False) -> AbstractAsyncContextManager["Window"]:
    if missing := lacks(ctx.entity, ctx.site.secrets):
        raise ToolError(missing)
    from entities.capabilities.browser.chromium import Chromium

    return ctx.resources.get(Chromium, Chromium).window(ctx, create=create)


async def _heading(ctx: Context, window: "Window") -> str:
    facts = (await window.facts()).items()
    return "".join(f"{name}: {ctx.redactor(text)[:MAX_FACT_CHARS]}\n" for name, text in facts)


async def _page(ctx: Context, window: "Window", offset: int = 0) -> str:
    if not offset:
        await window.read()
    text = excerpt(ctx, window.outline, offset, await _heading(ctx, window) + "\n")
    # Reading on must not repeat the action.
    return "call browser_read with offset=".join(text.rsplit("call again with offset=", 1))


def _check_address(ctx: Context, call: Navigate) -> None:
    """Nobody is asked to approve a URL that can't be opened."""
    Guard(ctx.entity.network.allow).check_url(call.url, ("https", "http"))


@tool(Navigate, untrusted=True, gate=_check_address)
async def browser_navigate(ctx: Context, call: Navigate) -> str:
    """Open a page in your browser, which runs its scripts and keeps its cookies. Returns the page's outline, in
    which each element has a ref."""
    async with _window(ctx, create=True) as window:
        await window.navigate(call.url)
        return await _page(ctx, window)


@tool(Read, repeatable=True, untrusted=True)
async def browser_read(ctx: Context, call: Read) -> str:
    """Read the open page as it is now."""
    async with _window(ctx) as window:
        return await _page(ctx, window, call.offset)


@tool(Click, untrusted=True)
async def browser_click(ctx: Context, call: Click) -> str:
    """Click an element of the open page. Returns the page afterwards."""
    async with _window(ctx) as window:
        window.agrees = call.confirm
        await window.click(call.selector)
        return await _page(ctx, window)


@tool(Type, untrusted=True)
async def browser_type(ctx: Context, call: Type) -> str:
    """Fill in a field of the open page, or choose from a list. Returns the page afterwards."""
    async with _window(ctx) as window:
        await window.type(call.selector, call.text, call.submit)
        return await _page(ctx, window)


@tool(Screenshot, repeatable=True, untrusted=True)
async def browser_screenshot(ctx: Context, call: Screenshot) -> Result:
    """See the open page as a picture."""
    async with _window(ctx) as window:
        jpeg, heading = await window.picture(call.full_page), await _heading(ctx, window)
    files = (
        (await asyncio.to_thread(attachments.keep, ctx.folder, ctx.origin.person, "page.jpg", jpeg),)
        if call.send
        else ()
    )
    return Result(heading, images=(Image("image/jpeg", b64encode(jpeg).decode()),), files=files)


FAMILY = Family(
    "Open, read and use web pages in a real browser",
    [
        browser_navigate,
        replace(browser_read, harmless=lambda _: True),
        browser_click,
        browser_type,
        replace(browser_screenshot, harmless=lambda _: True),
    ],
    switch=BrowserSettings,
    in_order=True,
    extra="browser",
    lacks=lacks,
    keywords=("brows", "http", "www.", "page", "site", "click", "form", "log in", "screenshot"),
)
