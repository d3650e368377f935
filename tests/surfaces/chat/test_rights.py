"""A guest can't act on the host without an operator, whether now, in a routine or in a goal."""

from dataclasses import replace

import pytest

from entities.store import people
from populace.testing import calls, eventually
from tests.support.chat_platform import APPROVER, GUEST, MEMBER, OPERATOR, STRANGER
from tests.support.goals import Coding, run


@pytest.fixture
def host(tmp_path):
    tools = {"execution": {"allow_local": True, "workspace_dir": str(tmp_path / "workspace")}}
    return {"grants": ["sandbox", "automations", "code_task"], "tools": tools}


@pytest.fixture
def ran(tmp_path):
    return tmp_path / "workspace" / "ran"


@pytest.mark.on_both_stores
async def test_only_an_operator_can_approve_also_after_a_restart(stage, bots, platform, host, ran):
    await bots.start(**host)
    await platform.command("whoami")
    stage.will(run("echo once >> ran"), "It ran.")
    await platform.say("run it", GUEST)
    question = await platform.wrote("echo once >> ran", GUEST)
    copy = await platform.wrote("echo once >> ran", OPERATOR)
    approve, deny = copy.buttons.values()
    assert "Gus" in copy.text and question.buttons == copy.buttons
    for user in (GUEST, STRANGER):
        assert "Only an operator" in await platform.press(question, approve, user)
    await bots.drained()
    await stage.fleet.kill("entity/ada")
    await bots.kill()
    assert not ran.exists()

    assert "Approved by Olive." in await platform.press(copy, approve)
    await platform.wrote("It ran.", GUEST)
    await eventually(lambda: not copy.buttons)
    assert "Approved by Olive." in await platform.press(question, approve)
    assert "already approved" in await platform.press(question, deny)
    assert "gone" in await platform.press(question, "approve:nothing\0")
    assert ran.read_text() == "once\n"
    assert [event["by"] for event in await stage.events("approval_decided")] == [platform.account(OPERATOR)]


async def link(stage, account, name, role, **more):
    def write(tx):
        person = people.create(tx, name, role)
        people.link(tx, people.change(tx, person, replace(person, **more)), account)
        return person.id

    return await stage.site.store.write(write)


async def test_a_member_runs_tools_and_an_approver_decides_for_others_only(stage, bots, platform, host, ran):
    approver = await link(stage, platform.account(APPROVER), "Abraham", "member", approves=("ad*",))
    entry = {"member_user_ids": [MEMBER], "allowed_user_ids": [GUEST, APPROVER]}
    await bots.start(
        entry=entry, **host, approval={"enabled": True, "requires_approval": ["run_command:rm*"]}
    )
    about = await platform.command("whoami", APPROVER)
    assert "6, and you are a member" in about and "linked to Abraham" in about
    stage.will(run("touch ran"), "Touched.")
    await platform.say("touch it", MEMBER)
    await platform.wrote("Touched.", MEMBER)
    assert ran.exists() and await platform.command("pause", MEMBER) == "Only an operator can do that."

    stage.will(run("rm ran"), "Removed.")
    await platform.say("remove it", MEMBER)
    question, copy = await platform.wrote("rm ran", MEMBER), await platform.wrote("rm ran", APPROVER)
    assert copy.text.startswith(f"For Mia ({platform.account(MEMBER)}), in a direct chat")
    assert "Only an operator" in await platform.press(question, question.buttons["Approve"], MEMBER)
    assert "Approved by Abraham." in await platform.press(copy, copy.buttons["Approve"], APPROVER)
    await platform.wrote("Removed.", MEMBER)
    assert not ran.exists() and (await stage.events("approval_decided"))[0]["by"] == approver

    stage.will(run("rm other"))
    await platform.say("remove the other", APPROVER)
    own = await platform.wrote("rm other", APPROVER)
    assert "their own request" in await platform.press(own, own.buttons["Approve"], APPROVER)
    asked = (await stage.events("message"))[-1]
    assert (asked["person"], asked["name"], asked["role"]) == (approver, "Abraham", "member")

    await bots.declare(entry=entry | {"allowed_user_ids": [GUEST]}, **host)
    ended = await eventually(lambda: _third_end(stage))
    assert ended["status"] == "cancelled"


async def _third_end(stage):
    return next(iter((await stage.events("turn_ended"))[2:]), None)


async def test_the_operator_of_another_entity_on_the_bot_cannot_approve(stage, bots, platform, host):
    await bots.start(**host)
    await bots.declare("bea", {"chats": [platform.place(platform.group)], "operator_user_ids": [GUEST]})
    stage.will(run("true"))
    await platform.say("run it", GUEST)
    question = await platform.wrote("must approve", GUEST)
    assert "Only an operator" in await platform.press(question, question.buttons["Approve"], GUEST)


async def test_a_question_shows_all_that_would_run(stage, bots, platform, host):
    await bots.start(**host, approval={"enabled": True})
    stage.will(run("echo ```\n[safe](http://a.example) \u202e" + "x" * 5000 + " end"), "Not run.")
    await platform.say("run it")
    last = await eventually(lambda: next((one for one in platform.sent if one.buttons), None))
    shown = "".join(platform.texts())
    assert (
        r"\u0060\n[safe](http://a.example) \u202e" in shown
        and shown.count("x") >= 5000
        and "end" in last.text
    )
    await platform.press(last, last.buttons["Deny"])
    await platform.wrote("Not run.")
    assert "denied" in (await stage.events("tool_result"))[0]["text"]


async def test_a_guests_routine_asks_and_reports_in_its_thread(stage, bots, platform, host, ran):
    await bots.start(**host)
    place = (platform.group, platform.topic)
    routine = calls("create_automation", name="Sweep", description="Sweep up.", schedule="every day at 9am")
    stage.will(routine, "Set.")
    await platform.say("sweep daily", GUEST, *place)
    await platform.wrote("Set.", *place)
    assert "Sweep" in await platform.command("routines", GUEST, *place)
    stage.will(run("touch ran"), "Swept.")
    due = await stage.site.store.read(lambda tx: tx.value("SELECT due_at FROM inbox WHERE kind = 'timer'"))
    stage.skip(due - stage.site.clock() + 1)
    question = await platform.wrote("touch ran", *place)
    assert not ran.exists()
    await platform.press(question, question.buttons["Approve"])
    await platform.wrote("Swept.", *place)
    await bots.drained()
    assert ran.exists() and platform.texts(*place).count("Swept.") == 1


async def test_a_guests_goal_waits_for_an_operator(stage, bots, platform, host, ran):
    Coding(stage, ran.parent).phases[1] = [run("touch ran")]
    await bots.start(**host, approval={"enabled": True, "requires_approval": ["run_command:touch*"]})
    place = (platform.group, platform.topic)
    stage.will(calls("code_task_session", objective="Touch it."))
    await platform.say("start a goal", GUEST, *place)
    question = await platform.wrote("Touch it.", *place)
    assert await platform.command("goals", OPERATOR, *place) == "There are no goals."
    await platform.press(question, question.buttons["Approve"])
    question = await platform.wrote("touch ran", *place)
    assert not ran.exists()
    await platform.press(question, question.buttons["Approve"])
    await eventually(ran.exists)


async def test_no_client_of_the_bridge_passes_for_a_user_of_a_chat(stage, bots, platform, host):
    await bots.start(**host)
    person = platform.account(OPERATOR)
    refused = await stage.http.post("/api/entities/ada/messages", json={"text": "hi", "person": person})
    assert refused.status_code == 400
    headers = await stage.headers_of("player")
    refused = await stage.http.post(
        "/api/entities/ada/messages", json={"text": "hi", "person": person}, headers=headers
    )
    assert refused.status_code == 403
    assert (await stage.http.get("/api/bots", headers=headers)).status_code == 403
