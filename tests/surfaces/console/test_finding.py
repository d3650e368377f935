"""Things can be found again, and a refusal is in plain words beside its field."""

import re

from playwright.async_api import expect

from entities.base.origin import OPERATOR, Origin
from entities.capabilities.memory import memories
from entities.catalog.apply import apply


async def refused(user, label, text):
    await expect(user.field(label)).to_have_accessible_description(re.compile(text))
    await expect(user.field(label)).to_be_focused()


async def test_the_place_is_kept_and_searches_go_on(stage, visit, folder):
    crowd = "\n---\n".join(f"{{id: npc-{number:03}, name: Villager}}" for number in range(120))
    await apply(stage.site.store, folder.write({"crowd.yaml": crowd}).bundle())

    def remember(tx):
        for text in (*(f"Felix has {number} fish." for number in range(60)), "Cats sleep."):
            memories.save(tx, "npc-090", text, Origin(OPERATOR, "operator"), shared=False, now=0)

    await stage.site.store.write(remember)
    user = await visit()
    main = user.page.locator("main")
    await user.press("Next")
    await user.sees("51–100 of 122")
    await expect(main).to_have_js_property("scrollTop", 0)
    await user.follow("npc-090")
    await user.sees("Say hello")
    await user.page.go_back()
    await expect(user.page.get_by_role("link", name="npc-090")).to_be_in_viewport()

    await user.follow("npc-090")
    await user.press("New conversation")
    await user.answer("Open", {"Name": "plans"})
    await expect(user.field("Conversation")).to_have_value(re.compile("plans"))
    await user.follow("Memory")
    rows = user.page.locator(".rows > li")
    await user.page.get_by_role("searchbox").fill("sleeping")
    await expect(rows).to_have_count(1)
    await user.page.get_by_role("searchbox").fill("fel")
    await expect(rows).to_have_count(50)
    await user.press("Older")
    await expect(rows).to_have_count(10)
    await user.follow("Chat")
    await expect(user.field("Conversation")).to_have_value(re.compile("plans"))


async def test_a_deleted_entitys_id_is_restored_or_started_afresh(stage, visit):
    await stage.declare("cy", values=["wit"])
    await stage.send("Remember me", "cy")
    user = await visit()
    for fate, values, messages in (("restore", ["wit"], 1), ("purge", [], 0)):
        await stage.api("DELETE", "/api/entities/cy")
        await user.follow("Fleet")
        await user.press("New Entity")
        await user.fill({"Name": "Cy"})
        await user.press("Create")
        await refused(user, "The deleted Entity", "its chats and memories are kept")
        await user.field("The deleted Entity").select_option(fate)
        await user.answer("Create")
        await expect(user.page.get_by_role("heading", level=1)).to_have_text("Cy")
        assert (await stage.api("GET", "/api/entities/cy/persona"))["values"] == values
        assert len(await stage.events("message", "cy")) == messages


async def test_mistakes_are_named_beside_their_fields(stage, visit):
    user = await visit()
    await user.follow("Ada", "Profile", "Edit as YAML")
    await user.fill({"Declaration": "inference: {base_url: not a url}"})
    await user.press("Save")
    await refused(user, "Declaration", "inference.base_url: expected an address")
    await user.follow("Chat")
    files = [{"name": f"{n}.txt", "mimeType": "text/plain", "buffer": b"x"} for n in range(11)]
    await user.page.locator("input[type=file]").set_input_files(files)
    await user.sees("A message may have 10 files at most.")

    await user.follow("Settings")
    await user.press("Paste JSON")
    await user.fill({"JSON": '{"mcpServers": {'})
    await user.press("Register", dialog := user.page.get_by_role("dialog"))
    await refused(user, "JSON", "(?i:line) 1")
    await user.press("Back", dialog)

    await user.follow("Tokens")
    await user.press("New token")
    for values, label, text in (
        ({"Name": "  ", "Entities": "ada"}, "Name", "more than spaces"),
        ({"Name": "Kiosk", "Entities": "ada!"}, "Entities", "an Entity.s id, in lower case"),
        ({"Entities": "ada, adda"}, "Entities", "No Entity matches adda"),
    ):
        await user.fill(values)
        await user.press("Create")
        await refused(user, label, text)
    await user.press("Create")
    link = await user.field("Sign-in link").input_value()
    await user.press("Done")
    assert (await stage.http.post("/api/tokens", json={"name": " ", "role": "guest"})).status_code == 400

    guest = await visit(None)
    await guest.open("entities/ada")
    await guest.fill({"Token": link})
    await guest.press("Sign in")
    await guest.field("Message").fill("A draft")
    await user.press("Rotate")
    await user.press("Rotate", user.page.get_by_role("dialog"))
    await guest.sees("You were signed out, because your token has expired or been revoked")
    await guest.fill({"Token": await user.field("Token").input_value()})
    await guest.press("Sign in")
    await expect(guest.field("Message")).to_have_value("A draft")
