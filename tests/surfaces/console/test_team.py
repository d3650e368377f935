"""People, members, the audit trail and spend."""

import csv
import re

from playwright.async_api import expect

from populace.testing import calls


async def test_a_member_is_made_approves_and_is_erased(stage, visit):
    await stage.declare(
        grants=["current_time"], approval={"enabled": True, "requires_approval": ["current_time"]}
    )
    user = await visit()
    await user.follow("Settings", "People")
    await user.press("New person")
    await user.answer("Create", {"Name": "Mia", "Approves for": "ada"})
    await user.press("Link", mia := user.row("Mia"))
    await user.answer("Link", {"Account": "telegram:7"})
    await user.press("New token", mia)
    await user.fill({"Name": "Laptop", "Entities": "ada"})
    await user.press("Create")
    link = await user.field("Sign-in link").input_value()
    await user.press("Done")
    await expect(mia).to_contain_text(re.compile("member.*approves for ada.*telegram:7.*Laptop"))

    member = await visit(None)
    await member.page.goto(link)
    await expect(member.field("Sections").get_by_role("link")).to_have_text(["Fleet", "Approvals", "Goals"])
    stage.will(calls("current_time"), "It is late.")
    asked = await stage.send("The time?", wait=0, person="ann")
    await member.follow("Approvals")
    await member.press("Approve")
    assert (await stage.outcome(asked))["reply"] == "It is late."
    await member.follow("Fleet", "Ada")
    await member.say("Hello")
    await member.sees("heard: Hello")

    await user.follow("Audit trail")
    await user.fill({"By": "Mia"})
    await user.press("Show")
    await expect(user.page.locator(".rows > li")).to_have_text([re.compile("approval.*by Mia")])
    await user.follow("Fleet", "Ada")
    await user.field("Conversation").select_option(label="Mia · main")
    await user.sees("heard: Hello")

    await user.follow("Settings", "People")
    await user.press("Unlink telegram:7")
    await user.answer("Unlink")
    async with user.page.expect_download() as started:
        await user.press("Export", mia)
    assert (await started.value).suggested_filename == "Mia.zip"
    await user.press("Erase", mia)
    await user.answer("Erase", {"Type their name": "Mia"})
    await expect(mia).to_have_count(0)
    assert [it["person"] for it in await stage.events("message")] == ["ann"]


async def test_spend_is_a_table_a_chart_and_a_csv(stage, visit):
    await stage.send(person="ann", name='=Ann, "A"')
    await stage.send(to="bob")
    user = await visit()
    await user.follow("Spend")
    await expect(user.page.locator("tbody tr")).to_have_count(2)
    await expect(user.page.locator(".chart i")).to_have_count(30)
    await user.field("Group by").select_option("entity,person")
    await user.fill({"Entity": "ada"})
    await user.press("Show")
    await expect(user.page.locator("tbody tr")).to_have_text([re.compile('ada=Ann, "A"1')])
    async with user.page.expect_download() as started:
        await user.press("Download CSV")
    (row,) = csv.DictReader((await (await started.value).path()).read_text("utf-8-sig").splitlines())
    tokens = (await stage.api("GET", "/api/spend"))["entities"]["ada"]["tokens"]
    assert [row[key] for key in ("entity", "person", "name", "tokens")] == [
        "ada",
        "ann",
        '\'=Ann, "A"',
        str(tokens),
    ]
