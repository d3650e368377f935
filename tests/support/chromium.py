"""One Chromium for the whole run. Each test connects from its own event loop and opens its own contexts."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.support.programs import need

ARGUMENTS = (
    "--headless",
    "--no-sandbox",  # CI is root
    "--no-first-run",
    "--no-startup-window",
    "--remote-debugging-port=0",
    # The browser looks up no name, so it reaches only the test's own servers.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-dev-shm-usage",
    "--password-store=basic",
    "--hide-scrollbars",
    # A mouse, as on a desktop.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    # A tab that is not in front keeps its timers.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    # Pages are composed without a GPU. One is emulated only for a page that asks for WebGL.
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
)


@pytest.fixture(scope="session")
def chromium_endpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chromium")
    output = folder / "output"
    with output.open("wb") as file:
        command = [need("chromium"), *ARGUMENTS, f"--user-data-dir={folder / 'profile'}"]
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    try:
        while not (listening := re.search(rb"DevTools listening on (\S+)\n", output.read_bytes())):
            assert process.poll() is None, output.read_text()
            time.sleep(0.02)
        yield listening[1].decode()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
async def chromium(chromium_endpoint):
    """Playwright's `Browser`. The contexts that a test opens are closed after it."""
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(chromium_endpoint)
        yield browser
        await browser.close()


@pytest.fixture
async def visitor(stage, chromium):
    """`await visitor("player")` follows a sign-in link in a browser context of its own. With None, nobody signs in."""
    from tests.support.console import Visitor

    visitors = []

    async def visit(role="operator", **options):
        context = await chromium.new_context(reduced_motion="reduce", **options)
        visitors.append(visitor := Visitor(await context.new_page(), stage.url))
        if role:
            visitor.token = stage.token
            if role != "operator":
                visitor.token = (await stage.headers_of(role))["Authorization"].removeprefix("Bearer ")
            await visitor.page.goto(f"{stage.url}/#token={visitor.token}")
            await visitor.page.get_by_role("heading", name="Fleet").wait_for()
        return visitor

    yield visit
    assert not [fault for visitor in visitors for fault in visitor.faults]
