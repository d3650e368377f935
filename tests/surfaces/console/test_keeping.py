"""The console loses nothing that someone typed or said."""

import asyncio
import json
import re
import shlex

from playwright.async_api import expect

from cluster.scripted import Step
from entities.api import sockets
from entities.catalog.apply import apply
from populace.testing import eventually
from tests.support.console import furnish
from tests.support.mcp_fleet import scripted
from tests.support.world import create, open_world


async def test_a_profile_keeps_what_is_inherited_typed_or_saved_by_another(stage, visit, folder):
    template = "{personality: {backstory: A guard.}, values: [duty], boundaries: [No bribes]}"
    files = {"templates/guard.yaml": template, "ada.yaml": "{name: Ada, extends: guard}"}
    await apply(stage.site.store, folder.write(files).bundle())
    user, player = await visit(), await visit("player")
    for each in (user, player):
        await each.follow("Ada", "Profile")
        await expect(each.field("Backstory")).to_have_value("A guard.")

    await user.fill({"Boundaries": "No bribes\nNo naps"})
    await user.follow("Edit as YAML")
    await user.sees("What you typed in the form is kept there")
    await user.fill({"Declaration": "name: Typed"})
    await user.follow("Tools")
    await user.field("memory").check()
    await user.follow("Profile", "Edit as YAML")
    await expect(user.field("Declaration")).to_have_value("name: Typed")
    await user.press("Discard")
    await expect(user.field("Declaration")).to_have_value(re.compile("extends: guard"))
    await user.follow("Tools")
    await user.page.reload()
    await expect(user.field("memory")).to_be_checked()

    await player.fill({"Boundaries": "No bribes\nNo songs", "Values": "duty\nwit"})
    await player.press("Save")
    await player.sees("Saved.")
    await user.follow("Profile")
    await user.press("Save")
    await user.sees("Someone has changed the boundaries")
    await expect(user.field("Their version")).to_contain_text("No songs")
    await user.press("Save mine over it")
    await user.sees("Saved.")
    assert (await stage.api("GET", "/api/entities/ada"))["declaration"] == {
        "id": "ada",
        "name": "Ada",
        "extends": "guard",
        "values": ["duty", "wit"],
        "boundaries": ["No bribes", "No naps"],
    }

    await user.follow("Revisions")
    await expect(user.row("Revision 3")).to_contain_text("by player")
    await user.press("Roll back", user.row("Revision 2"))
    await user.answer("Roll back")
    await expect(user.row("Revision 5")).to_contain_text("in force")
    assert (await stage.api("GET", "/api/entities/ada/persona"))["boundaries"] == ["No bribes"]

    await user.follow("Fleet")
    await user.press("New Entity")
    await user.page.keyboard.type("Half a name")
    await user.page.keyboard.press("Escape")
    await user.sees("Press Escape again")


async def test_stopping_a_lost_answer_and_a_slow_sign_in_lose_no_words(stage, visit, monkeypatch):
    user = await visit()
    await user.follow("Ada")
    stage.will(Step(text="First half, and the last one", chunks=2, hold=asyncio.Event()))
    await user.say("Go on")
    await expect(user.page.locator(".theirs")).to_contain_text("First half")
    await user.press("Stop")
    await user.sees("Stopped")
    await stage.api("POST", "/api/entities/ada/pause")
    await user.say("Never mind")
    await user.press("Stop")
    await user.sees("Ada did not get this")
    await user.page.reload()
    words = ["Go on", "First half, an", "Never mindAda did not get this"]
    await expect(user.page.locator(".message")).to_have_text(words)
    await stage.api("POST", "/api/entities/ada/resume")

    sent = []

    async def lose(route):
        sent.append(route.request.post_data_json)
        await route.abort()

    await user.page.route("**/messages", lose, times=1)
    await user.field("Message").fill("Only once")
    await user.page.keyboard.press("Enter")
    await user.sees("The fleet does not answer")
    await user.page.reload()
    await expect(user.field("Message")).to_have_value("Only once")
    await stage.api("POST", "/api/entities/ada/messages", sent[0] | {"wait": 60})  # it did arrive, late
    await user.field("Message").press("Enter")
    await expect(user.field("Message")).to_have_value("")
    assert [it["text"] for it in await stage.events("message")] == ["Go on", "Only once"]
    assert "First half," in str(stage.model.requests[-1]) and "Never mind" not in str(
        stage.model.requests[-1]
    )

    await user.field("Message").fill("A draft")
    with monkeypatch.context() as busy:
        busy.setattr(sockets, "SIGN_IN_SECONDS", 1e-9)
        await user.page.reload()
        await user.sees("Reconnecting")
    await stage.send("From elsewhere")
    await user.sees("heard: From elsewhere")
    await expect(user.field("Message")).to_have_value("A draft")


async def test_a_world_tells_all_that_was_done_and_alters_no_text(stage, environ, visitor):
    world, hold = await open_world(stage, environ, tools={"spatial": {"show_seconds": 0}}), asyncio.Event()
    await world.apply(
        create("lamp", [-0.8, 1, 0], kind="control", control={"type": "toggle", "label": "Lamp"}),
        create("bell", [0.8, 1, 0], kind="control", control={"type": "button", "label": "Bell"}),
    )
    viewer = await world.view(user := await visitor())
    await viewer.read("viewer.avatar.say = (text) => (stage.said = text), 0")
    stage.will(Step(text="In C# 2*3 is 6, see `a[0]`", chunks=2, hold=hold))
    await user.say("Slowly")
    await user.press("Contents")
    for is_on in (True, False, True):
        await user.field("Lamp").click()
        await world.until("lamp", lambda lamp: bool(lamp["control"]["value"]) == is_on)  # noqa: B023
        await viewer.until(f"Boolean(things.get('lamp').data.control.value) === {json.dumps(is_on)}")
    await user.press("Contents")
    await user.page.mouse.click(*await viewer.point_at("bell"))
    await user.sees("2 actions still to be told")
    stage.script = lambda _: ""
    hold.set()

    async def heard():
        texts = " ".join(it["text"] for it in await stage.events("message"))
        return "Bell" in texts and re.findall(r"\) (on|off)\.|(pressed)", texts)

    assert list(map("".join, await eventually(heard))) == ["on", "off", "on", "pressed"]
    assert await viewer.until("stage.said") == "In C# 2*3 is 6, see a[0]"

    await world.apply(create("far", [5, 1, 0]))  # the click did not take the camera over
    await viewer.until("viewer.camera.position.z > 6")


async def test_editing_one_variable_of_a_server_keeps_the_others(stage, visit):
    user = await visit()
    await user.follow("Settings")
    server = scripted(tools=["greet"])
    await user.field("Transport").select_option("stdio")
    await user.fill(
        {
            "Name": "local",
            "Command": shlex.join([server["command"], *server["args"]]),
            "Environment": "A=1\nB=2\nC=hidden",
        }
    )
    assert "hidden" not in await user.page.evaluate("JSON.stringify(sessionStorage)")
    await user.press("Register")
    await user.press("Edit", user.row("local"))
    await user.field("Remove B").check()
    await user.answer("Save", {"Environment": "A=new"})
    await user.press("Test")
    await user.sees("It offers 1 tool")

    asks = {"type": "promptString", "id": "key", "description": "Its key", "password": True}
    pasted = {"inputs": [asks], "servers": {"pasted": server | {"env": {"KEY": "${input:key}"}}}}
    await user.press("Paste JSON")
    await user.fill({"JSON": json.dumps(pasted)})
    await user.press("Register", user.page.get_by_role("dialog"))
    await user.answer("Register", {"Its key": "hidden"})
    listed = (await stage.api("GET", "/api/mcp-servers"))["servers"]
    assert [sorted(it["env_names"]) for it in listed] == [["A", "C"], ["KEY"]]


async def test_taking_theirs_keeps_my_other_edits_and_a_page_that_was_left_takes_no_input(stage, visit):
    user, other = await visit(), await visit()
    for each, values in ((user, {"Backstory": "Mine.", "Values": "wit"}), (other, {"Backstory": "Theirs."})):
        await each.follow("Ada", "Profile")
        await each.fill(values)
    await other.press("Save")
    await other.sees("Saved.")
    await user.press("Save")
    await user.press("Take theirs")
    await user.press("Save")
    await user.sees("Saved.")
    persona = await stage.api("GET", "/api/entities/ada/persona")
    assert (persona["backstory"], persona["values"]) == ("Theirs.", ["wit"])

    await user.arrive("entities/ada/chat", "Start over")
    await user.field("Message").focus()
    await user.page.route("**/api/entities/bob", lambda route: None)
    await user.open("entities/bob/chat")
    await expect(user.page.locator("main textarea")).not_to_be_focused()


async def test_no_dialog_overwrites_anothers_change_unasked(stage, visit, tmp_path):
    await furnish(stage, tmp_path)
    user, other = await visit(), await visit()
    for path, row, label in (
        ("entities/ada/routines", "News", "What to do"),
        ("entities/ada/routines", "Stretch", "Message"),
        ("entities/ada/memory", "Felix", "Text"),
        ("settings/people", "approves for", "Name"),
        ("settings/servers", "/mcp", "URL"),
    ):
        for each in (user, other):
            await each.arrive(path, row)
            await each.press("Edit", each.row(row))
        start = f"{stage.model.url}/" if label == "URL" else ""
        await other.answer("Save", {label: f"{start}theirs"})
        await user.fill({label: f"{start}mine"}, dialog := user.page.get_by_role("dialog"))
        await user.press("Save", dialog)
        await user.sees(f"Someone has changed this to “{start}theirs”")
        await user.answer("Save")
        await expect(user.row(f"{start}mine").first).to_be_visible()
