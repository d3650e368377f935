"""An Entity's Chromium. It starts at the first page, and ends with the last or with the actor.

Playwright's driver and Chromium each leave when the pipe from their parent closes, so a killed actor leaves neither.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from playwright.async_api import Browser, Playwright, async_playwright
from playwright.async_api import Error as PageError

from entities.base.origin import CALLS
from entities.capabilities.browser.settings import HOW_TO_GET_CHROMIUM, BrowserSettings, find_program
from entities.capabilities.browser.window import SETTLE_SECONDS, Window, no_page
from entities.interface import Context, ToolError

MAX_WINDOWS = 8
IDLE_SECONDS = 900.0
START_SECONDS = 120.0
CLOSE_SECONDS = 10.0

_ARGUMENTS = (
    # Chromium looks up no name itself, and what it would fetch for its own ends goes to a proxy that can't be found.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--proxy-server=socks5://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    # UDP would go around the proxy. The full browser and the headless shell each have their own spelling.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--max-old-space-size=512",
    "--disable-gpu",
    "--disable-software-rasterizer",
)
_STUCK = "The page crashed or stopped answering, and was closed."
_VARIABLES = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR")

Key = tuple[str, str, str]


class Chromium:
    busy = False

    def __init__(self) -> None:
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._windows: dict[Key, Window] = {}
        """The least recently used first."""
        self._timers: dict[Key, asyncio.Task[None]] = {}
        self._changing = asyncio.Lock()

    @asynccontextmanager
    async def window(self, ctx: Context, *, create: bool = False) -> AsyncIterator[Window]:
        """The caller's, for one call. Even in a group chat, each person has their own."""
        origin = ctx.origin
        key = (
            origin.person,
            origin.owner,
            CALLS if origin.conversation.startswith(CALLS) else origin.conversation,
        )
        seconds = ctx.entity.section(BrowserSettings).timeout
        async with self._changing:
            window = await self._take(ctx, key, create)
        async with window.lock:
            try:
                window.begin(ctx.entity.network.allow, seconds)
                async with asyncio.timeout(2 * seconds + 3 * SETTLE_SECONDS):
                    yield window
            except TimeoutError:
                await self._retire(key)
                raise ToolError(_STUCK) from None
            except PageError as error:
                if not await window.answers():
                    await self._retire(key)
                    raise ToolError(_STUCK) from None
                raise ToolError(_explained(error)) from None

    async def close(self) -> None:
        async with self._changing:
            await self._quit()

    async def _take(self, ctx: Context, key: Key, create: bool) -> Window:
        if self._browser and not await _answers(self._browser):
            await self._quit()
        if key not in self._windows:
            if not create:
                raise no_page()
            await self._make_room()
            window = Window(ctx.entity.network.allow)
            try:
                await window.open(self._browser or await self._launch(ctx))
            except BaseException:
                await window.close()
                raise
            self._windows[key] = window
        self._windows[key] = self._windows.pop(key)
        if timer := self._timers.get(key):
            timer.cancel()
        self._timers[key] = asyncio.create_task(self._retire(key, IDLE_SECONDS))
        return self._windows[key]

    async def _make_room(self) -> None:
        if len(self._windows) >= MAX_WINDOWS:
            if not (idle := [key for key, window in self._windows.items() if not window.lock.locked()]):
                raise ToolError(f"The browser is at work for {MAX_WINDOWS} others. Try again in a moment.")
            await self._drop(idle[0])

    async def _launch(self, ctx: Context) -> Browser:
        sandbox = ctx.entity.section(BrowserSettings).sandbox
        self._playwright = self._playwright or await async_playwright().start()
        try:
            self._browser = await self._playwright.chromium.launch(
                executable_path=find_program(ctx.entity, ctx.site.secrets),
                args=_ARGUMENTS,
                env={name: ctx.site.environ[name] for name in _VARIABLES if name in ctx.site.environ},
                chromium_sandbox=os.geteuid() != 0 if sandbox is None else sandbox,
                timeout=START_SECONDS * 1000,
            )
        except PageError as error:
            await self._quit()
            if "sandboxing failed" in error.message.lower() or "No usable sandbox" in error.message:
                raise ToolError(
                    "Chromium can't have its sandbox here. It needs user namespaces, and a user other than root. "
                    "`tools.browser.sandbox: false` runs it without."
                ) from None
            raise ToolError(f"The browser did not start: {_explained(error)} {HOW_TO_GET_CHROMIUM}") from None
        return self._browser

    async def _retire(self, key: Key, after_seconds: float = 0) -> None:
        await asyncio.sleep(after_seconds)
        async with self._changing:
            await self._drop(key)
            if not self._windows:
                await self._quit()

    async def _drop(self, key: Key) -> None:
        if (timer := self._timers.pop(key, None)) and timer is not asyncio.current_task():
            timer.cancel()
        if window := self._windows.pop(key, None):
            with suppress(TimeoutError):
                await asyncio.wait_for(window.close(), CLOSE_SECONDS)

    async def _quit(self) -> None:
        await asyncio.gather(*map(self._drop, list(self._windows)))
        playwright, self._playwright, self._browser = self._playwright, None, None
        if playwright:
            await playwright.stop()  # it ends the browser, and removes its profile


async def _answers(browser: Browser) -> bool:
    """`is_connected` stays true when it is the driver that died."""
    with suppress(PageError, TimeoutError):
        async with asyncio.timeout(START_SECONDS):
            await (await browser.new_browser_cdp_session()).detach()
        return True
    return False


def _explained(error: PageError) -> str:
    """The first line, and the last that says why an element would not do. The rest is Playwright's own log."""
    first, *rest = (line.strip(" -") for line in error.message.strip().splitlines() or [""])
    reasons = [
        line for line in rest if any(part in line for part in ("is not ", "intercepts", "did not find"))
    ]
    return " ".join([first.partition(": ")[2] or first, *reasons[-1:]])[:500]
