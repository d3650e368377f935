import re

from playwright.async_api import expect

from entities.catalog.apply import apply
from tests.support.goals import PROVE, Coding, run, until_exists, write


async def test_signing_in_and_out_and_tokens(stage, visit):
    operator = await visit()
    assert operator.page.url == f"{stage.url}/#/fleet"
    await operator.follow("Settings", "Tokens")
    await operator.press("New token")
    await operator.field("Role").select_option("player")
    await operator.fill({"Name": "Kiosk", "Entities": "Bob, a*"})
    await operator.press("Create")
    token = await operator.field("Token").input_value()
    await operator.press("Done")
    await expect(operator.row("Kiosk")).to_contain_text("bob, a*")

    user = await visit(None)
    await user.open("entities/bob")
    await user.fill({"Token": "wrong"})
    await user.press("Sign in")
    await user.sees("That token is not valid")
    await user.fill({"Token": f" {token} "})
    await user.page.keyboard.press("Enter")
    await user.sees("Say hello to Bob")
    await operator.press("Revoke")
    await operator.answer("Revoke")
    await expect(user.button("Sign in")).to_be_visible()

    await operator.page.goto(f"{stage.url}/#token=stale")
    await operator.sees("That token is not valid")
    await operator.sees("Every Entity, awake or asleep")
    assert await operator.page.context.cookies() == []
    assert not [url for url in operator.requests if stage.token in url]
    await operator.press("Sign out")
    await expect(operator.button("Sign in")).to_be_visible()
    assert await operator.page.evaluate("localStorage.length") == 0


async def test_ten_thousand_entities_come_a_page_at_a_time(stage, visit, folder):
    crowd = "\n---\n".join(f"{{id: npc-{number:04}, name: Villager {number}}}" for number in range(9998))
    await apply(stage.site.store, folder.write({"crowd.yaml": crowd}).bundle())
    await stage.send()
    await stage.api("POST", "/api/entities/bob/pause")
    user = await visit()
    rows = user.page.locator("tbody tr")
    await user.sees("1–50 of 10,000")
    await expect(rows).to_have_count(50)
    await expect(rows.nth(0)).to_contain_text(re.compile(r"Ada.*awake.*\d.? tokens"))
    await expect(rows.nth(1)).to_contain_text("It is paused.")
    await user.press("Next")
    await expect(rows.first).to_contain_text("npc-0048")
    await user.press("Previous")
    await expect(rows.first).to_contain_text("Ada")
    await user.page.get_by_role("searchbox").fill("villager 999")
    await expect(rows).to_have_count(9)
    await user.page.get_by_role("searchbox").fill("%")
    await user.sees("No match")

    await user.page.route("**/api/**", lambda route: route.abort())
    await user.page.get_by_role("searchbox").fill("ada")
    await user.sees("The fleet does not answer")
    await user.page.unroute("**/api/**")
    await user.page.get_by_role("searchbox").fill("bob")
    await expect(rows).to_have_count(1)
    await expect(user.page.get_by_text("does not answer")).to_have_count(0)


async def test_creating_editing_pausing_and_deleting_an_entity(stage, visit):
    user = await visit()
    await user.press("New Entity")
    await user.fill({"Name": "Ada"})
    await user.press("Create")
    await user.sees("already an Entity")
    await user.answer("Create", {"Name": "Zoë Park", "Backstory": "A baker: 🥖\nUp early."})
    await user.follow("Profile", "Edit as YAML")
    text = await user.field("Declaration").input_value()
    await user.fill({"Declaration": f"{text}grnts: [memory]"})
    await user.press("Save")
    await user.sees("Did you mean grants?")
    await user.fill({"Declaration": f"{text}grants: [memory]"})
    await user.press("Save")
    await user.sees("Saved.")
    assert (await stage.api("GET", "/api/entities/zoe-park"))["declaration"] == {
        "id": "zoe-park",
        "name": "Zoë Park",
        "personality": {"backstory": "A baker: 🥖\nUp early."},
        "grants": ["memory"],
    }
    await user.press("Pause")
    await user.sees("It is paused.")
    await user.press("Resume")
    await expect(user.button("Pause")).to_be_visible()
    await user.press("Delete")
    await user.answer("Delete")
    await user.sees("2 Entities")
    await user.open("entities/zoe-park")
    await user.sees("Not found")


async def test_a_goal_is_followed_cancelled_and_resumed(stage, visit, tmp_path):
    coding = Coding(stage, tmp_path / "workspace")
    await coding.declare()
    coding.phases[1] = [write("hello.txt", "<b>hello</b>\n"), run(until_exists("go")), *PROVE]
    user = await visit()
    await user.follow("Ada", "Profile", "Goals")
    await user.press("New goal")
    await user.answer(
        "Start", {"Objective": "Write a greeting.", "Minutes at most": "9", "Phases at most": "7"}
    )
    await user.sees("Running run_command")
    await user.press("Steer")
    await user.answer("Steer", {"Instructions": "Keep it short."})
    await user.sees("Keep it short.")
    await user.press("Cancel goal")
    await user.answer("Cancel the goal")
    (coding.workspace / "go").touch()
    await user.press("Resume goal")
    await user.answer("Resume")
    await expect(user.page.locator(".card [role=status] .badge")).to_have_text("complete")
    (goal,) = (await stage.api("GET", "/code-tasks"))["tasks"]
    goal = await coding.get(goal["task_id"])
    assert goal["remaining_seconds"] < 600 and goal["phase_allowance"] == 7
    await expect(user.page.locator(".diff .added", has_text="hello")).to_have_text("+<b>hello</b>")
    await expect(user.page.locator(".phases li").last).to_contain_text("verify")
    proof = user.page.locator("details", has_text="proves it")
    await proof.locator("summary").click()
    await expect(proof.locator("pre").last).to_contain_text("proof")
    await user.open("goals")
    await expect(user.row("Write a greeting.")).to_contain_text("complete")


async def test_memories_routines_and_reminders_are_edited_and_deleted(stage, visit):
    await stage.declare(grants=["memory", "automations", "reminders"])
    for text in ("The cat is called Tom.", "Tea at four."):
        await stage.use("remember", text=text)
    await stage.use("create_automation", name="News", description="Sum up the news.", schedule="0 8 1 1 *")
    await stage.use("set_reminder", message="Stretch", when="in 30 days")
    user = await visit()
    await user.follow("Ada", "Memory")
    await user.press("Edit", user.row("cat"))
    await user.answer("Save", {"Text": "The cat is called Tim."})
    await user.press("Forget", user.row("Tea"))
    await user.answer("Forget")
    await expect(user.page.locator(".rows .text")).to_have_text(["The cat is called Tim."])
    await user.page.get_by_role("searchbox").fill("zebra")
    await user.sees("No match")

    await user.follow("Routines")
    await user.press("Edit", user.row("News"))
    await user.answer("Save", {"Schedule": "0 9 2 2 *"})
    await user.press("Turn off")
    await expect(user.row("News")).to_contain_text(re.compile(r"off.*0 9 2 2 \*"))
    await user.press("Edit", user.row("Stretch"))
    await user.answer("Save", {"Message": "Stretch twice"})
    for name in ("News", "Stretch twice"):
        await user.press("Delete", user.row(name))
        await user.answer("Delete")
    await user.sees("No routines")
    await user.sees("No reminders")


async def test_features_say_what_is_lacking(stage, visit, environ):
    await stage.declare(inference=stage.inference | {"api_key_env": "ADA_KEY"})
    user = await visit()
    await user.follow("Features")
    await expect(user.page.get_by_role("article", name="model")).to_contain_text("configured")
    await expect(user.page.get_by_role("article", name="ambient")).to_contain_text("ambient.enabled: true")
    await user.open("entities/ada/features")
    await expect(user.page.get_by_role("article", name="model")).to_contain_text(
        re.compile("can't work.*ADA_KEY")
    )


async def test_on_a_phone_nothing_is_wider_than_the_screen_and_the_theme_is_kept(stage, visit):
    await stage.declare(name="W" * 200)
    stage.will(f"```\n{'x' * 500}\n```\n\n{'|cell' * 40}|\n{'|-' * 40}|")
    await stage.send("y" * 500)
    user = await visit(viewport={"width": 360, "height": 740}, color_scheme="dark")
    for path, part in (
        ("fleet", ".fleet"),
        ("entities/ada/tools", ".choices"),
        ("entities/ada", ".markdown th"),
    ):
        await user.open(path)
        await expect(user.page.locator(part).first).to_be_attached()
        assert await user.page.locator("main").evaluate("main => main.scrollWidth") == 360
    await user.press("Switch theme")
    await user.page.reload()
    await expect(user.page.locator("body")).to_have_css("background-color", "rgb(248, 248, 250)")
