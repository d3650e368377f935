"""The console acts on what was pointed at, and says only what is so."""

import re

import pytest
from playwright.async_api import expect

from cluster.scripted import Step
from entities.capabilities.execution.executor.server import serving
from populace.testing import calls, eventually
from tests.support.goals import PROVE, Coding, run

ASKING = {"grants": ["current_time"], "approval": {"enabled": True, "requires_approval": ["current_time"]}}


async def waiting(stage, count):
    async def found():
        approvals = (await stage.api("GET", "/api/approvals"))["approvals"]
        return len(approvals) == count and approvals

    return await eventually(found)


async def polled(user, path):
    for _ in range(2):  # by the second request, the page has dealt with the first one's answer
        await user.page.wait_for_event("request", lambda request: path in request.url)


async def test_nothing_moves_under_the_pointer_and_a_card_says_who_asks(stage, visit):
    await stage.declare(**ASKING)
    stage.script = lambda body: "Done." if body["messages"][-1]["role"] == "tool" else calls("current_time")
    for count, name in enumerate(("Ann", "Ben", "Cy"), 1):
        await stage.send("The time?", wait=0, person=name.lower(), name=name, conversation="desk")
        await waiting(stage, count)
    await stage.api("POST", "/api/entities/ada/pause")
    user = await visit()
    await user.follow("Approvals")
    cards = user.page.locator(".approval")
    await expect(cards.nth(1)).to_contain_text("asked by Ben (guest)")
    aim = await user.button("Approve", cards.nth(1)).bounding_box()
    await user.press("Approve", cards.first)
    await user.page.mouse.move(aim["x"] + 5, aim["y"] + 5)
    await expect(user.page.get_by_role("link", name="Approvals")).to_have_attribute("data-count", "2")
    await polled(user, "/api/approvals")
    await user.page.mouse.click(aim["x"] + 5, aim["y"] + 5)
    assert [it["person"] for it in await waiting(stage, 1)] == ["cy"]

    await cards.nth(1).get_by_role("link").click()
    await user.sees("You are reading a conversation of Ben")
    await expect(cards).to_contain_text(re.compile("asked by Ben.*approved"))
    await expect(user.button("Deny")).to_have_count(0)

    await stage.api("POST", "/api/entities/ada/resume")
    await user.field("Conversation").select_option(label="main")
    await user.say("And for me?")
    await expect(user.button("Approve")).to_be_visible()
    await user.press("Start over")
    await user.answer("Start over")
    await user.sees("Started over")

    await user.follow("Fleet")
    await user.page.locator("tr", has_text="Bob").get_by_role("link").hover()
    await stage.declare("abe")
    await user.sees("It waits until you point elsewhere")
    await expect(user.page.locator("tbody tr")).to_have_count(2)
    await user.page.mouse.move(5, 300)
    await expect(user.page.locator("tbody tr")).to_have_count(3)


async def test_features_agree_with_what_a_call_would_do(stage, visit, environ, tmp_path):
    async def statuses(*names):
        found = {it["name"]: it for it in (await stage.api("GET", "/api/features", entity="ada"))["families"]}
        return [found[name]["status"] for name in names]

    on = {
        "capabilities": {name: {"enabled": True} for name in ("computer", "notify")},
        "macos": {"enabled": True},
    }
    blender = {"blender": {"executable": "no-such-blender"}}
    await stage.declare(**on, tools={"execution": {"allow_local": True}} | blender)
    assert await statuses("spatial", "computer", "notify") == ["partly", "lacking", "unchecked"]
    await stage.declare(**on)
    assert await statuses("notify", "mcp") == ["partly", "unchecked"]

    environ["EXECUTOR_TOKEN"] = token = "the-executors-token"
    async with serving(
        tmp_path / "executor", token, environ, confined=False, host="127.0.0.1", port=0
    ) as port:
        remote = {"execution": {"base_url": f"http://127.0.0.1:{port}"}}
        await stage.declare(**on, tools=remote, mcp_servers={"broken": {"command": "false"}})
        assert await statuses("shell", "macos", "computer") == ["ready", "unchecked", "unchecked"]
        environ["EXECUTOR_TOKEN"] = "another-executors-token"
        assert await statuses("shell") == ["lacking"]
        environ["EXECUTOR_TOKEN"] = token

    user = await visit()
    await user.follow("Ada", "Servers")
    await user.press("Test", user.row("broken"))
    await expect(user.row("broken").get_by_role("alert")).to_be_visible()
    await user.follow("Features")
    for name, text in (("shell", "can't work.*does not answer"), ("mcp", "can't work.*broken")):
        await expect(user.page.get_by_role("article", name=name, exact=True)).to_contain_text(
            re.compile(text)
        )


async def test_the_grants_shown_are_those_in_force(stage, visit):
    async def grants():
        return (await stage.api("GET", "/api/entities/ada/tools"))["grants"]

    await stage.declare(grants=["memory"])
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": ["entity:bob", "sandbox"]})
    user = await visit()
    await user.follow("Ada", "Tools")
    await expect(user.field("shell")).to_be_checked()
    await user.sees("given by sandbox")
    await user.field("entity:bob").uncheck()
    await user.field("browser").check()
    await user.press("Save tools")
    await user.sees("of no use yet: browser")
    assert await grants() == ["browser", "sandbox"]
    await expect(user.page.get_by_text("Not saved yet")).to_be_hidden()
    await expect(user.field("entity:bob")).not_to_be_checked()

    await user.follow("Profile", "Edit as YAML")
    text = await user.field("Declaration").input_value()
    assert "grants:\n- browser\n- sandbox\n" in text
    await user.fill({"Declaration": f"{text}tools.browser.enabled: true"})
    await user.press("Save")
    await expect(user.field("Declaration")).to_have_value(re.compile("tools:\n  browser:\n    enabled: true"))
    assert await grants() == ["browser", "sandbox"]
    await user.fill({"Declaration": "grants: []"})
    await user.press("Save")
    await expect(user.page.get_by_text("Not saved yet")).to_be_hidden()
    assert await grants() == []


async def test_routines_and_calls_are_shown_as_they_stand(stage, visit):
    user = await visit()
    await user.follow("Ada", "Routines")
    await user.press("New routine")
    await user.fill({"Name": "News", "What to do": "Sum it up.", "Schedule": "whenever"})
    await user.press("Create")
    await expect(user.field("Schedule")).to_have_attribute("aria-invalid", "true")
    await user.answer("Create", {"Schedule": "0 8 2 2 *"})
    await user.press("New reminder")
    await user.answer("Create", {"Message": "rename __init__.py *now*", "When": "in 10 minutes"})
    await expect(user.row("__init__")).to_contain_text("for you")

    await stage.api("POST", "/api/entities/ada/pause")
    stage.will(Step(status=401, error="Bad key"))
    await user.press("Run now")
    await user.sees("runs once Ada is resumed")
    await user.page.mouse.move(0, 0)
    await stage.api("POST", "/api/entities/ada/resume")
    await user.sees("last run failed")
    assert (await stage.api("GET", "/api/entities/ada/why"))["reasons"] == []
    stage.skip(601)
    await user.follow("Chat")
    await user.sees("rename __init__.py *now*")
    await expect(user.page.get_by_role("option")).to_have_text(["main", "the routine News"])

    stage.will(calls("open_door"))
    await stage.send("Let me in", wait=0, tools=[{"type": "function", "function": {"name": "open_door"}}])
    await user.sees("waiting for the caller")
    await user.press("Stop")
    await expect(user.page.locator("summary")).to_contain_text("outcome unknown")


async def test_a_goals_page_shows_its_proof_and_diff_as_they_are(stage, visit, tmp_path):
    coding = Coding(stage, tmp_path / "workspace")
    (coding.workspace / "q.sql").write_text("-- old comment\nselect 1;\n")
    await coding.declare()
    wait = "until [ -e ../go ]; do sleep 0.1; done"
    coding.phases[1] = [run(wait), run("printf '++ new\\nselect 1;\\n' > q.sql; seq 200"), *PROVE]
    id = await coding.start("Tidy the query.", check_command="cat q.sql")
    user = await visit()
    await user.open(f"entities/ada/goals/{id}")
    await expect(user.page.locator(".heading .badge")).to_have_text("at work on a goal")
    (tmp_path / "go").touch()
    await coding.stopped(id)
    await stage.api("DELETE", "/api/entities/ada")

    await user.open("goals")
    await user.follow("Tidy the query.")
    await user.sees("was deleted")
    await expect(user.page.locator("summary", has_text="proves it")).to_contain_text("cat q.sql")
    await expect(user.page.locator(".diff .removed")).to_have_text(["--- old comment"])
    await expect(user.page.locator(".diff .added").last).to_have_text("+++ new")
    receipt = user.page.locator("details", has_text="seq 200")
    await receipt.locator("summary").click()
    result = receipt.locator("pre").last
    assert "199\n200" in await result.inner_text()
    await result.evaluate("node => { node.scrollTop = 500; node.isOld = true }")
    await user.page.evaluate(
        "Date.now = ((now) => () => now() + 60_000)(Date.now)"
    )  # each new minute redraws
    await expect(result).not_to_have_js_property("isOld", True)
    await expect(result).to_have_js_property("scrollTop", 500)


@pytest.mark.on_both_stores
async def test_a_search_ignores_case_and_accents_in_any_script(stage):
    for id, name in {"a": "Émile", "b": "Борис", "c": "Emilia 100%", "d": "Straße"}.items():
        await stage.declare(id, name=name)

    async def found(search, **paging):
        listing = await stage.api("GET", "/api/entities", search=search, **paging)
        return "".join(it["id"] for it in listing["entities"]), listing["total"]

    for search, ids in {"émile": "a", "борис": "b", "EMIL": "ac", "%": "c", "strasse": "d"}.items():
        assert await found(search) == (ids, len(ids))
    assert (await found("emil", limit=1), await found("emil", after="a")) == (("a", 2), ("c", 2))
