import pytest
from playwright.async_api import async_playwright

from entities.catalog.apply import apply
from tests.support.console import Visitor, village
from tests.support.folders import Folder
from tests.support.programs import need


@pytest.fixture
async def folder(stage, tmp_path):
    folder = Folder(tmp_path / "village").write(village(stage))
    await apply(stage.site.store, folder.bundle())
    return folder


@pytest.fixture
async def visit(stage, folder):
    """`await visit("player")` follows a sign-in link in a browser profile of its own. With None, nobody signs in."""
    visitors = []
    async with async_playwright() as playwright:
        # The browser looks up no name, so it reaches only the test's own servers.
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        arguments += ["--disable-gpu", "--disable-software-rasterizer"]  # an emulated GPU is slow to start
        browser = await playwright.chromium.launch(executable_path=need("chromium"), args=arguments)

        async def visit(role="operator", **options):
            context = await browser.new_context(reduced_motion="reduce", **options)
            visitors.append(visitor := Visitor(await context.new_page(), stage.url))
            if role:
                visitor.token = stage.token
                if role != "operator":
                    visitor.token = (await stage.headers_of(role))["Authorization"].removeprefix("Bearer ")
                await visitor.page.goto(f"{stage.url}/#token={visitor.token}")
                await visitor.page.get_by_role("heading", name="Fleet").wait_for()
            return visitor

        yield visit
        await browser.close()
    assert not [fault for visitor in visitors for fault in visitor.faults]
