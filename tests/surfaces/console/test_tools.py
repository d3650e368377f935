"""Registering, testing and granting tools, by clicking."""

import sys
import time

import pytest
from playwright.async_api import expect

from entities.capabilities.mcp import toolbox
from entities.gates import addresses
from tests.support.mcp_fleet import scripted
from tests.support.mcp_http import HttpServer, OAuthServer

SECRET = "Bearer the-right-secret"


@pytest.fixture
async def remote(monkeypatch):
    monkeypatch.setattr(toolbox, "FIRST_WAIT_SECONDS", 90)
    tools = [{"name": "search", "description": "Finds <b>things</b>.", "inputSchema": {"type": "object"}}]
    server = await HttpServer(tools, authorization=SECRET).start()
    yield server
    await server.stop()


@pytest.fixture
async def connector():
    server = await OAuthServer().start()
    yield server
    await server.stop()


async def offered(stage):
    await stage.send()
    return {tool["function"]["name"] for tool in stage.model.requests[-1]["tools"]}


async def grants(stage, id="ada"):
    return (await stage.api("GET", f"/api/entities/{id}/tools"))["grants"]


async def register(user, values):
    await user.fill(values)
    await user.press("Register")
    await expect(row := user.row(values["Name"])).to_be_visible()
    return row


async def save_tools(user):
    async with user.page.expect_response(lambda response: response.request.method == "PUT"):
        await user.press("Save tools")
    await expect(user.page.locator("[aria-busy=true]")).to_have_count(0)


async def test_an_operator_registers_tests_grants_and_removes(stage, visit, remote):
    user = await visit()
    await user.follow("Settings")
    await user.sees("No servers yet")
    web = await register(user, {"Name": "web", "URL": remote.url, "Authorization header": "Bearer wrong"})
    await expect(web.get_by_text("auth", exact=True)).to_be_visible()
    await user.press("Test", web)
    await expect(web.get_by_role("alert")).to_contain_text("401")

    await user.press("Edit", web)
    await expect(user.field("Authorization header", user.page.get_by_role("dialog"))).to_have_value("")
    await user.answer("Save", {"Authorization header": SECRET})
    await user.press("Test", web)
    await expect(web).to_contain_text("It offers 1 tool.search Finds <b>things</b>.")
    assert "right-secret" not in await user.page.content()

    await user.field("Transport").select_option("stdio")
    arguments = "\n".join(scripted(tools=["search"])["args"])
    local = await register(user, {"Name": "local", "Command": sys.executable, "Arguments": arguments})
    await user.press("Test", local)
    await expect(local).to_contain_text("It offers 1 tool")
    await expect(local.get_by_text("auth", exact=True)).to_have_count(0)
    assert await grants(stage) == []
    ungranted = await offered(stage)

    await user.follow("Fleet", "Ada", "Tools")
    await expect(user.page.get_by_role("heading", level=2)).to_have_text(
        ["Built in", "MCP servers", "Skills"]
    )
    for name in ("current_time", "fetch_url", "sandbox", "memory", "web", "local", "notes"):
        await user.field(name).check()
    await save_tools(user)
    await user.sees("Tools saved.")
    assert await offered(stage) - ungranted >= {
        *("current_time", "fetch_url", "run_command", "remember", "recall", "forget"),
        *("mcp_web_search", "mcp_local_search", "read_skill"),
    }
    assert await grants(stage, "bob") == []

    await user.follow("Settings")
    await user.press("Edit", web)
    await user.field("Clear the stored header").check()
    await user.answer("Save")
    await expect(web.get_by_text("auth", exact=True)).to_have_count(0)
    await user.press("Remove", web)
    await user.answer("Remove")
    assert {"mcp:web", "mcp:local"} & set(await grants(stage)) == {"mcp:local"}

    await user.follow("Fleet", "Ada", "Tools")
    ticked = user.page.locator("[type=checkbox]:checked:enabled")
    await expect(ticked).to_have_count(6)
    for _ in range(6):
        await ticked.first.click()
    await save_tools(user)
    assert (await grants(stage), await offered(stage)) == ([], ungranted)


async def test_an_edit_that_changes_nothing_in_the_row_clears_its_report(stage, visit, remote):
    await stage.api("POST", "/api/mcp-servers", {"name": "web", "url": remote.url, "authorization": SECRET})
    user = await visit()
    await user.page.clock.set_fixed_time(time.time())  # each new minute redraws the row
    await user.follow("Settings")
    await user.press("Test", web := user.row("web"))
    await expect(web).to_contain_text("It offers 1 tool")

    await user.press("Edit", web)
    await user.answer("Save", {"Authorization header": "Bearer wrong"})
    await expect(web).not_to_contain_text("It offers")
    await user.press("Test", web)
    await expect(web.get_by_role("alert")).to_contain_text("401")


async def test_a_press_outlasts_a_change_to_the_list(stage, visit, remote):
    await stage.api("POST", "/api/mcp-servers", {"name": "web", "url": remote.url})
    user = await visit()
    await user.follow("Settings")
    await user.button("Edit", user.row("web")).hover()
    await user.page.mouse.down()
    await stage.api("POST", "/api/mcp-servers", {"name": "wiki", "url": remote.url})
    for _ in range(2):  # by the second request, the page has dealt with a list that has both
        await user.page.wait_for_event("request", lambda request: request.url.endswith("/api/mcp-servers"))
    await user.page.mouse.up()
    await expect(user.page.get_by_role("dialog", name="Edit web")).to_be_visible()
    await expect(user.row("wiki")).to_have_count(1)


async def test_a_player_does_the_same_within_their_rights(stage, visit, remote, monkeypatch):
    await stage.api("POST", "/api/mcp-servers", {"name": "operators", "url": remote.url})
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["sandbox"]})
    user = await visit("player")
    await expect(user.page.get_by_role("link")).to_have_text(["populace", "Fleet", "Settings", "AAdaada"])
    await user.follow("Settings")
    await user.sees("No servers yet")
    await expect(user.page.get_by_role("option", name="stdio (Operator only)")).to_be_disabled()

    await user.fill({"Name": "mine", "URL": remote.url, "Authorization header": SECRET})
    await user.press("Register")
    await expect(user.page.get_by_role("alert")).to_contain_text("127.0.0.1")
    # From here on, the test's own server stands for one at a public address.
    monkeypatch.setattr(addresses, "is_public", lambda address: str(address) == "127.0.0.1")
    await user.press("Register")
    mine = user.row("mine")
    await expect(mine.get_by_text("auth", exact=True)).to_be_visible()
    await user.press("Test", mine)
    await expect(mine).to_contain_text("It offers 1 tool")

    await user.follow("Fleet", "Ada", "Tools")
    await expect(user.field("sandbox")).to_be_disabled()
    for name in ("shell", "operators"):
        await expect(user.field(name)).to_have_count(0)
    for name in ("memory", "mine", "notes"):
        await user.field(name).check()
    await save_tools(user)
    assert await grants(stage) == ["mcp:mine", "memory", "sandbox", "skill:notes"]
    assert "mcp_mine_search" in await offered(stage)

    await user.follow("Settings")
    await user.press("Remove", mine)
    await user.answer("Remove")
    await user.follow("Fleet", "Ada", "Tools")
    for name in ("memory", "notes"):
        await user.field(name).uncheck()
    await save_tools(user)
    assert await grants(stage) == ["sandbox"]

    await user.follow("Profile")
    await user.fill({"Name": "Ada Byron", "Values": "candour\n\n patience "})
    await user.press("Save")
    await expect(user.page.get_by_role("heading", level=1)).to_have_text("Ada Byron")
    assert (await stage.api("GET", "/api/entities/ada"))["declaration"]["values"] == ["candour", "patience"]
    await user.open("settings/tokens")
    await user.sees("Not for this token")


async def test_saving_keeps_narrow_grants_and_anothers_change(stage, visit):
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["entity:bob"]})
    user = await visit()
    await user.follow("Ada", "Tools")
    await user.field("memory").check()
    await save_tools(user)
    assert await grants(stage) == ["entity:bob", "memory"]

    await stage.api("PUT", "/api/entities/ada/tools", {"grants": []})
    await save_tools(user)
    await user.sees("have changed since they were read")
    assert await grants(stage) == []
    await user.press("Take theirs")
    await expect(user.field("memory")).not_to_be_checked()


async def test_a_pasted_server_is_signed_in_to(visit, connector):
    user = await visit()
    await user.follow("Settings")
    await user.press("Paste JSON")
    await user.answer("Register", {"JSON": f'{{"mcpServers": {{"tracker": {{"url": "{connector.url}"}}}}}}'})
    row = user.row("tracker")
    async with user.page.context.expect_page() as opened:
        await user.press("Sign in", row)
    tab = await opened.value
    await expect(tab.get_by_text("Signed in to tracker")).to_be_visible()
    assert await tab.evaluate("window.opener") is None
    await tab.close()
    await expect(row.get_by_text("signed in", exact=True)).to_be_visible()
    await user.press("Test", row)
    await expect(row).to_contain_text("It offers 1 tool")
    await user.press("Sign out", row)
    await expect(user.button("Sign in", row)).to_be_visible()
