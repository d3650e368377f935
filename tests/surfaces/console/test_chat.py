import asyncio
from base64 import b64decode

from playwright.async_api import expect

from cluster.scripted import Step
from populace.testing import calls

PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


async def chatting(visit, role="operator"):
    user = await visit(role)
    await user.follow("Ada")
    return user


async def test_a_reload_or_a_new_bridge_in_mid_reply_loses_nothing(stage, visit):
    user, hold = await chatting(visit, "player"), asyncio.Event()
    stage.will(Step(text="**First** half, and the last one", chunks=2, hold=hold))
    await user.say("Tell me")
    replies = user.page.locator(".theirs")
    await expect(replies.locator("strong")).to_have_text("First")
    await user.say("And then?")
    await user.field("Message").fill("not sent yet")

    await user.page.reload()
    await expect(replies).to_have_text(["First half,"])
    await expect(user.page.locator(".mine")).to_have_text(["Tell me", "And then?Queued"])
    await expect(user.field("Message")).to_have_value("not sent yet")

    settings = f'{{"host": "127.0.0.1", "port": {stage.url.rpartition(":")[2]}}}'
    await stage.site.store.write(lambda tx: tx.run("UPDATE surfaces SET settings = ?", settings))
    async with user.page.expect_websocket() as reconnected:
        await stage.fleet.kill("surface/bridge/head")
    await reconnected.value
    await expect(user.page.get_by_text("Reconnecting")).to_have_count(0)
    await expect(replies).to_have_text(["First half,"])

    hold.set()
    whole = ["Tell me", "First half, and the last one", "And then?", "heard: And then?"]
    await expect(user.page.locator(".message")).to_contain_text(whole[:3])
    await expect(user.page.locator(".message")).to_have_count(4)
    await expect(user.button("Stop")).to_be_hidden()


async def test_stopping_failing_and_conversations(stage, visit):
    user = await chatting(visit)
    stage.will(Step(text="On and on", chunks=2, hold=asyncio.Event()), Step(status=401, error="Bad key"))
    await user.say("Go on")
    await expect(user.page.locator(".theirs")).to_contain_text("On")
    await user.press("Stop")
    await user.sees("Stopped")
    assert (await stage.events("turn_ended"))[0]["status"] == "cancelled"
    await user.say("Again")
    await expect(user.page.get_by_role("alert")).to_contain_text("Bad key")

    await stage.send("A stranger's question", person="seven")
    await user.press("New conversation")
    await user.answer("Open", {"Name": "a/b & c?"})
    await user.sees("Say hello to Ada")
    await user.say("Elsewhere")
    await expect(user.page.locator(".theirs")).to_contain_text("Elsewhere")
    assert (await stage.events("message"))[-1]["conversation"] == "a/b & c?"
    await user.press("Start over")
    await user.answer("Start over")
    await user.sees("Started over")
    await user.field("Conversation").select_option(label="seven · main")
    await expect(user.page.locator(".mine")).to_have_text(["A stranger's question"])
    await expect(user.field("Message")).to_have_count(0)


async def test_calls_unfold_and_only_an_operator_approves(stage, visit):
    await stage.declare(
        grants=["current_time"], approval={"enabled": True, "requires_approval": ["current_time"]}
    )
    operator = await chatting(visit)
    stage.will(calls("current_time"), "It is late.")
    await operator.say("The time?")
    await operator.page.reload()
    await operator.press("Approve")
    await operator.sees("It is late.")
    result = operator.page.get_by_text((await stage.events("tool_result"))[0]["text"])
    await expect(result).to_be_hidden()
    await operator.page.locator("summary", has_text="current_time").press("Enter")
    await expect(result).to_be_visible()

    guest = await chatting(visit, "guest")
    stage.will(calls("current_time"), "I may not look.")
    await guest.say("And now?")
    await guest.sees("waiting for approval")
    await expect(guest.button("Approve")).to_have_count(0)
    await expect(guest.page.locator(".mine")).to_have_text(["And now?"])
    await expect(operator.page.get_by_role("link", name="Approvals")).to_have_attribute("data-count", "1")
    await operator.follow("Approvals")
    await operator.press("Deny")
    await guest.sees("I may not look.")
    await expect(guest.page.locator(".approval")).to_contain_text(["denied"])


async def test_files_go_up_and_come_back(stage, visit):
    user = await chatting(visit)
    chooser = user.page.locator("input[type=file]")
    await chooser.set_input_files({"name": "big.bin", "mimeType": "text/plain", "buffer": bytes(20_000_001)})
    await user.sees("may have 20.0 MB in all")
    await chooser.set_input_files([
        {"name": "page.html", "mimeType": "text/html", "buffer": b"<h1>Plans</h1>"},
        {"name": "dot.png", "mimeType": "image/png", "buffer": PIXEL},
    ])  # fmt: skip
    stage.will("Got them.")
    await user.say("Look")
    await user.sees("Got them.")
    assert all(part in str(stage.model.requests[-1]) for part in ("<h1>Plans</h1>", "data:image/png"))
    await expect(user.page.locator(".mine img")).to_have_js_property("naturalWidth", 1)
    async with user.page.expect_download() as started:
        await user.page.get_by_role("button", name="page.html").click()
    download = await started.value
    assert (download.suggested_filename, (await download.path()).read_bytes()) == (
        "page.html",
        b"<h1>Plans</h1>",
    )


async def test_text_stays_text(stage, visit):
    markup = "<img src=x onerror=document.title=1><script>document.title=1</script>"
    await stage.declare(name=markup)
    user = await visit()
    await user.follow("onerror")
    links = f"[run](javascript:document.title=1) [here](#token=x) ![chart]({stage.model.url}/chart.png)"
    stage.will(Step(calls=[("no_such_tool", {"text": markup})]), f"{markup}\n\n{links}")
    await user.say(markup)
    await expect(user.page.locator(".theirs")).to_contain_text(markup)
    await expect(user.page.locator(".theirs a")).to_have_text(["Image: chart"])
    await expect(user.page.locator("main :is(img, script)")).to_have_count(0)
    attempt = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    assert await user.page.evaluate(attempt) == "TypeError"


async def test_a_long_conversation_opens_at_its_end_and_unrolls(stage, visit):
    for number in range(12):
        await stage.send(f"Message {number}")
    user = await visit()
    await user.open("entities/ada/chat?events=27")
    mine = user.page.locator(".mine")
    await expect(mine).to_have_count(9)
    await expect(user.page.locator(".theirs p").last).to_be_in_viewport()
    await user.press("Show earlier messages")
    await expect(mine).to_have_count(12)
    await expect(mine.nth(3)).to_be_in_viewport()
