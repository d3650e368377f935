"""Rights end with their grant, and nothing spends without a bound."""

import json

import pytest

from entities.capabilities.mcp.connection import Connection
from entities.capabilities.web import child
from populace.testing import calls, eventually
from tests.support.mcp_fleet import scripted
from tests.support.workbench import need_sandbox

LOCAL = {"execution": {"allow_local": True}}


async def routines(stage):
    return (await stage.api("GET", "/api/entities/ada/routines"))["routines"]


@pytest.mark.on_both_stores
@pytest.mark.parametrize("how", ["revoked", "expired"])
async def test_a_tokens_end_is_the_end_of_its_routines_and_approvals(stage, caller, how):
    approval = {"enabled": True, "requires_approval": ["run_command"], "timeout_seconds": 3000}
    await stage.declare(grants=["automations", "shell"], tools=LOCAL, approval=approval)
    leaver = await caller("operator", expires_in=600)
    await leaver.use("create_automation", name="N", description="d", schedule="daily")
    stage.will(calls("run_command", command="touch ran"))
    await leaver.say(wait=0)
    question = await stage.question()
    if how == "revoked":
        await stage.api("DELETE", f"/api/tokens/{await leaver.id()}")
    else:
        stage.skip(601)

    async def is_off():
        return not (await routines(stage))[0]["enabled"]

    await eventually(is_off, 20)
    await stage.http.post(f"/api/approvals/{question['id']}", json={"decision": "approve"})
    await eventually(lambda: stage.events("turn_ended", after=(question.get("seq") or 6)))
    assert (await stage.events("turn_ended"))[-1]["status"] == "cancelled"
    assert not (stage.site.home.folder("ada") / "workspace" / "ran").exists()


@pytest.mark.parametrize("trusted", [{}, {"trusted": True}])
async def test_a_guests_call_to_a_stdio_server_asks_unless_it_is_trusted(stage, caller, trusted):
    stage.fleet.kinds["mcp"] = Connection
    await stage.declare(mcp_servers={"s": scripted() | trusted})
    stage.will(calls("mcp_s_echo"), "done")
    await (await caller()).say(wait=0)

    async def first():
        return [event for event in await stage.events() if event["type"] in ("approval_asked", "tool_result")]

    event = (await eventually(first))[0]
    assert event["type"] == ("tool_result" if trusted else "approval_asked") and not event.get("is_error")


async def test_only_grants_grants(stage):
    await stage.declare(tools=LOCAL | {"search_web": {"enabled": True}})
    assert (await stage.api("GET", "/api/entities/ada/tools"))["grants"] == []
    await stage.declare(grants=["spatial"], tools=LOCAL)
    refused = await stage.use("ar_blender", command="execute", payload={"project_id": "a", "source": "1"})
    assert "needs the grant `code`" in refused["text"]


async def test_a_secret_stays_with_the_origin_that_it_was_given_for(stage):
    await stage.api(
        "POST", "/api/mcp-servers", {"name": "s", "url": "https://a.example/1", "authorization": "Bearer k"}
    )
    for url, is_kept in (("https://a.example/2", True), ("https://b.example/2", False)):
        assert (await stage.api("PATCH", "/api/mcp-servers/s", {"url": url}))["has_auth"] == is_kept


def test_an_entity_that_names_another_server_does_not_inherit_the_key():
    from entities.config.merging import merge

    below = {"inference": {"base_url": "https://a.example/v1", "api_key_env": "k"}}
    assert "api_key_env" in merge([below, {"inference": {"model": "m"}}])["inference"]
    assert (
        "api_key_env" not in merge([below, {"inference": {"base_url": "https://b.example/v1"}}])["inference"]
    )


def test_a_deployment_listens_on_loopback_unless_asked():
    from cluster.deploy.listening import Listening

    assert Listening().host == "127.0.0.1"


async def test_a_parser_cannot_read_the_home(site, tmp_path):
    need_sandbox(site.environ)
    site.home.token(site.environ)
    assert (token := site.home.root / "token").exists()
    (script := tmp_path / "parser.py").write_text(
        "import os\nfrom entities.capabilities.web.child import serve\nserve(lambda path, _: os.path.exists(path))"
    )
    assert await child.run(str(script), str(token)) is False


async def test_a_guest_has_few_routines_and_none_that_runs_often(stage, caller):
    await stage.declare(grants=["automations"])
    guest = await caller()
    assert "more often" in await guest.use(
        "create_automation", name="a", description="d", schedule="* * * * *"
    )
    for number in range(6):
        said = await guest.use("create_automation", name=f"n{number}", description="d", schedule="daily")
    assert "max_per_person" in said and len(await routines(stage)) == 5
    await stage.use("create_automation", name="own", description="d", schedule="* * * * *")
    assert len(await routines(stage)) == 6


@pytest.mark.on_both_stores
async def test_a_persons_day_is_capped_and_nobody_elses(stage, caller):
    await stage.declare(budget={"person_daily_tokens": 1})
    ann, bob = await caller(), await caller()
    ended = [(await who.say()).json() for who in (ann, ann, bob)]
    assert [each["status"] for each in ended] == ["done", "failed", "done"]
    assert "person_daily_tokens" in ended[1]["error"]
    assert [(await stage.send())["status"] for _ in range(2)] == ["done", "done"]
    stage.skip(86_400)
    assert (await ann.say()).json()["status"] == "done"


async def test_background_work_is_capped_and_the_operator_is_still_answered(stage):
    await stage.declare(grants=["automations"], budget={"background_daily_tokens": 1})
    await stage.use("create_automation", name="N", description="the chore", schedule="* * * * *")
    stage.skip(86_400 - stage.site.clock() % 86_400 + 5)
    await eventually(lambda: stage.events("notice"))
    for _ in range(3):
        stage.skip(61)
        assert (await stage.send())["status"] == "done"
    assert sum("the chore" in json.dumps(each["messages"][-1]) for each in stage.model.requests[2:]) == 1


@pytest.mark.parametrize(
    "call", [calls("use_github", query="{ viewer { login } }"), calls("jsonrpc", endpoint="node", method="m")]
)
async def test_a_guest_does_not_borrow_the_operators_credential_unasked(stage, caller, environ, call):
    environ["GITHUB_TOKEN"] = "a-private-token"
    service = {"url": "http://127.0.0.1:1/", "token_env": "GITHUB_TOKEN"}
    capabilities = {"github": service, "jsonrpc": {"endpoints": {"node": service}}}
    await stage.declare(grants=["github", "jsonrpc"], capabilities=capabilities)
    stage.will(call)
    await (await caller()).say(wait=0)
    assert "credential" in (await stage.question())["reason"]


async def test_memories_stop_coming_up_when_the_grant_goes(stage):
    await stage.declare(grants=["memory"])
    await stage.use("remember", text="The boat is Heron.")
    await stage.declare()
    await stage.send("the boat?", conversation="other")
    assert "Heron" not in json.dumps(stage.model.requests[-1])
