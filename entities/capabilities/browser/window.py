"""One person's part of the browser: its own cookies, storage, cache, tabs and proxy."""

import asyncio
import re
from contextlib import suppress
from urllib.parse import urlsplit

from playwright.async_api import Browser, BrowserContext, Dialog, Download, Locator, Page, Request, Response
from playwright.async_api import Error as PageError
from playwright.async_api import TimeoutError as PageTimeout

from entities.capabilities.browser.proxy import Proxy
from entities.gates.addresses import Guard
from entities.interface import Refused, ToolError

WIDTH, HEIGHT = 1280, 800
MAX_PICTURE_HEIGHT = 4000
MAX_TABS = 4
MAX_OUTLINE_CHARS = 500_000
MAX_NOTES = 10
QUIET_SECONDS, SETTLE_SECONDS = 0.25, 5.0
"""After an action, the page is read once its requests have paused for the first, or after the second."""
ELEMENT_SECONDS = 10.0
"""For an element that is there to become visible and enabled."""

_REF = re.compile(r"\[?(?:ref=)?((?:f[0-9]+)?e[0-9]+)\]?")


class Window:
    def __init__(self, allow: list[str]) -> None:
        self.lock = asyncio.Lock()
        self.outline = ""
        """The page as it was last read, so that reading on sees the same text."""
        self.agrees = False
        """The answer to a page's `confirm()`."""
        self._allow, self._proxy = allow, Proxy(Guard(allow))
        self._seconds = 0.0
        self._context: BrowserContext | None = None
        self._notes: dict[str, None] = {}
        self._statuses: dict[Page, int] = {}
        self._failed: Request | None = None
        self._under_way: set[Request] = set()
        self._stirred = asyncio.Event()

    async def open(self, browser: Browser) -> None:
        self._context = context = await browser.new_context(
            # Left alone, Chromium would reach loopback and link-local addresses without the proxy.
            proxy={"server": await self._proxy.start(), "bypass": "<-loopback>"},
            viewport={"width": WIDTH, "height": HEIGHT},
            accept_downloads=False,
            service_workers="block",
            reduced_motion="reduce",
        )
        context.on("page", self._on_tab)
        context.on("dialog", self._on_dialog)
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_request_ended)
        context.on("requestfailed", self._on_request_ended)

    async def close(self) -> None:
        self._proxy.close()
        if self._context:
            with suppress(PageError):
                await self._context.close()

    @property
    def page(self) -> Page:
        """The newest tab."""
        if not (self._context and self._context.pages):
            raise no_page()
        return self._context.pages[-1]

    def begin(self, allow: list[str], seconds: float) -> None:
        """A call begins, under the settings as they are now."""
        assert self._context
        self._context.set_default_timeout(seconds * 1000)
        self._proxy.renew(Guard(allow) if allow != self._allow else None)
        self._allow, self._seconds, self._failed, self.agrees = allow, seconds, None, False
        self._under_way.clear()

    async def navigate(self, url: str) -> None:
        assert self._context
        for tab in self._context.pages[1:]:
            await tab.close()
        page = self.page if self._context.pages else await self._context.new_page()
        try:
            await page.goto(url, wait_until="domcontentloaded")
        except PageTimeout:
            await page.close()  # or whatever is asked of it next would wait too
            raise ToolError(f"The page did not load in {self._seconds:g} seconds.") from None
        except PageError:
            await self._settle()  # a failure that the proxy knows more about is raised here
            raise
        await self._settle()

    async def click(self, selector: str) -> None:
        element = await self._find(selector)
        await element.click(trial=True, timeout=self._element_ms)
        await element.click()  # this one also waits for the page that it leads to
        await self._settle()

    async def type(self, selector: str, text: str, submit: bool) -> None:
        field = await self._find(selector)
        if await field.evaluate("node => node.localName") == "select":
            await field.select_option(text, timeout=self._element_ms)
        else:
            await field.fill(text, timeout=self._element_ms)
        if submit:
            await field.press("Enter")
        await self._settle()

    async def read(self) -> None:
        outline = await self.page.aria_snapshot(mode="ai")
        cut = f"\n[The rest is past the limit of {MAX_OUTLINE_CHARS:,} characters.]"
        self.outline = outline[:MAX_OUTLINE_CHARS] + cut * (len(outline) > MAX_OUTLINE_CHARS)

    async def picture(self, whole: bool) -> bytes:
        height = MAX_PICTURE_HEIGHT if whole else HEIGHT
        return await self.page.screenshot(
            type="jpeg", quality=80, full_page=whole, clip={"x": 0, "y": 0, "width": WIDTH, "height": height}
        )

    async def answers(self) -> bool:
        """False once the page has crashed, or while a script holds it."""
        with suppress(PageError, TimeoutError):
            await asyncio.wait_for(self.page.evaluate("0"), self._seconds)
            return True
        return False

    async def facts(self) -> dict[str, str]:
        """Where it is, and what happened that the page does not show."""
        page = self.page
        for problem in self._proxy.problems.values():
            if isinstance(problem, Refused):
                self._note(f"Blocked: {problem}")
        notes, self._notes = " ".join(self._notes), {}
        found = {
            "url": page.url,
            "title": await page.title(),
            "status": str(self._statuses.get(page, "")),
            "notes": notes,
        }
        return {name: text for name, text in found.items() if text}

    @property
    def _element_ms(self) -> float:
        return min(self._seconds, ELEMENT_SECONDS) * 1000

    async def _find(self, selector: str) -> Locator:
        ref = _REF.fullmatch(selector.strip())
        found = self.page.locator(f"aria-ref={ref[1]}" if ref else selector)
        if (count := await found.count()) != 1:
            raise ToolError(
                f"{count} elements match {selector!r}. Use a ref from the page as browser_read gives it now."
            )
        return found

    async def _settle(self) -> None:
        """Wait for what an action set off. Raise if that was a navigation, and it failed."""
        loop, began = asyncio.get_running_loop(), asyncio.get_running_loop().time()
        while True:
            loading = any(map(_is_a_tabs_own, self._under_way))
            if loop.time() - began > (self._seconds if loading else SETTLE_SECONDS):
                break
            self._stirred.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), QUIET_SECONDS)
            if not self._under_way and not self._stirred.is_set():
                break
        if (
            self._failed and self._failed.failure != "net::ERR_ABORTED"
        ):  # as by a download, or the next navigation
            host = urlsplit(self._failed.url).hostname or ""
            raise self._proxy.problems.get(host) or ToolError(f"{host} did not load: {self._failed.failure}")
        with suppress(PageTimeout):
            await self.page.wait_for_load_state("domcontentloaded", timeout=SETTLE_SECONDS * 1000)

    def _note(self, text: str) -> None:
        if len(self._notes) < MAX_NOTES:
            self._notes[text[:200]] = None

    async def _on_tab(self, page: Page) -> None:
        self._stirred.set()
        page.on("download", self._on_download)
        page.on("close", lambda _: self._forget(page))
        if len(page.context.pages) > MAX_TABS:
            self._note(f"A tab was closed, since at most {MAX_TABS} are open.")
            with suppress(PageError):
                await page.close()
        elif len(page.context.pages) > 1:
            self._note("A new tab opened.")

    def _forget(self, page: Page) -> None:
        self._statuses.pop(page, None)

    def _on_download(self, download: Download) -> None:
        self._note(f"The browser saves no files, so {download.suggested_filename!r} was not downloaded.")

    async def _on_dialog(self, dialog: Dialog) -> None:
        agreed = self.agrees or dialog.type in ("alert", "beforeunload")
        self._note(f"A dialog was answered {'OK' if agreed else 'Cancel'}: {dialog.message!r}")
        with suppress(PageError):
            await (dialog.accept() if agreed else dialog.dismiss())

    def _on_request(self, request: Request) -> None:
        if len(self._under_way) < 1000 and request.resource_type not in ("eventsource", "media"):
            self._under_way.add(request)
            self._stirred.set()

    def _on_response(self, response: Response) -> None:
        if _is_a_tabs_own(response.request):
            self._failed = None
            with suppress(PageError):  # a new tab's first request has no frame yet
                self._statuses[response.frame.page] = response.status

    def _on_request_ended(self, request: Request) -> None:
        if request.failure and _is_a_tabs_own(request):
            self._failed = request
        self._under_way.discard(request)
        self._stirred.set()


def no_page() -> ToolError:
    return ToolError("No page is open. A page closes when it is left idle. Open one with browser_navigate.")


def _is_a_tabs_own(request: Request) -> bool:
    """Whether it loads a tab's page, and not a frame or a part."""
    try:
        return request.is_navigation_request() and request.frame.parent_frame is None
    except PageError:  # a new tab's first request has no frame yet
        return True
