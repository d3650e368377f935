from zipfile import ZipFile

from playwright.async_api import expect

from populace.testing import calls


async def test_a_recording_is_read_saved_previewed_and_resumed(stage, visit):
    user = await visit()
    await user.open("entities/ada/recordings")
    await user.sees("No recordings")

    await stage.declare("cy", session_recorder={"enabled": True}, grants=["current_time"])
    stage.will(calls("current_time"), "It is <b>late</b>.")
    await stage.send("What time is it? My password: swordfish", "cy")
    for turn in range(16):
        await stage.send(f"And now, {turn}?", "cy")
    await user.open("entities/cy/recordings")
    await user.press("End and save")
    await expect(user.row("Recording 1")).to_contain_text("recordings/session-")
    async with user.page.expect_download() as download:
        await user.press("Download ZIP")
    assert "events.jsonl" in ZipFile(await (await download.value).path()).namelist()

    await user.follow("Recording 1", "Timeline")
    await user.press("More events")
    await expect(user.page.get_by_text("turn.ended", exact=True)).to_have_count(17)
    await user.follow("Snapshots")
    await user.row("What time is it?").get_by_role("link", name="Preview").click()
    await user.sees("Nothing is run")
    await user.sees("It is <b>late</b>.")
    await user.sees("My password: [redacted]")

    await user.press("Resume from here")
    await user.answer("Resume", {"Name": "second try"})
    await user.sees("My password: swordfish")
    await expect(user.page.locator(".log .fold")).to_contain_text("done")
    await user.say("Go on")
    await user.sees("heard: Go on")
    assert "And now" not in str(stage.model.requests[-1]) and "swordfish" in str(stage.model.requests[-1])
