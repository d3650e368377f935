"""People, members, approvers, trusted tools and the audit trail."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from entities.tools.tool import Arguments, tool
from populace.testing import calls, eventually, told
from tests.support.archives import apply


@tool(Arguments, on_host=True)
async def deploy(ctx, _):
    """Acts on the host."""
    return f"deployed{' unasked' * ctx.unasked}"


@pytest.fixture
def populace(stage):
    async def run(*arguments, token=stage.token):
        env = os.environ | {"POPULACE_URL": stage.url, "POPULACE_TOKEN": token}
        command = [sys.executable, "-m", "populace", *arguments]
        ran = await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    return run


async def send(stage, headers, text="hello", wait=60, **fields):
    response = await stage.http.post(
        "/api/entities/ada/messages", json={"text": text, "wait": wait} | fields, headers=headers
    )
    return response.json()


async def audit(stage, **filters):
    return (await stage.api("GET", "/api/audit", **filters))["records"][::-1]


async def test_a_person_outlives_their_tokens_and_the_trail_names_who_granted(stage, populace):
    await stage.declare(grants=["memory"])
    first = await populace("token", "create", "--person", "Ann", "--role", "member", "--entity", "ada")
    stage.will(calls("remember", text="Ann's cat is called Biscuit."))
    await populace("send", "ada", "Keep this.", token=first)
    second = await populace("token", "create", "laptop", "--person", "ann")
    old, new = (await stage.api("GET", "/api/tokens"))["tokens"]
    await populace("token", "revoke", old["id"])
    third = await populace("token", "rotate", new["id"])
    assert (
        await stage.http.get("/api/whoami", headers={"Authorization": f"Bearer {second}"})
    ).status_code == 401
    await populace("send", "ada", "What is my cat called?", "--conversation", "other", token=third)
    assert "Biscuit" in told(stage.model.requests[-1]) and "name is Ann." in str(stage.model.requests[-1])

    await populace("people", "set", "Ann", "--role", "operator")
    await stage.http.put(
        "/api/entities/ada/tools", json={"grants": ["sandbox"]}, headers={"Authorization": f"Bearer {third}"}
    )
    assert (await populace("audit", "--subject", "sandbox")).split()[-4:] == [
        "Ann",
        "grant.added",
        "sandbox",
        "ada",
    ]
    assert (await populace("people")).splitlines()[1].split()[:2] == ["Ann", "operator"]


@pytest.mark.on_both_stores
async def test_a_linked_token_brings_its_memories_and_takes_the_role(stage):
    await stage.declare(grants=["memory"])
    phone, desk = (
        await stage.headers_of("guest", name="phone"),
        await stage.headers_of("member", person="Ann"),
    )
    stage.will(calls("remember", text="Their cat is called Biscuit."))
    await send(stage, phone)
    account = (await stage.http.get("/api/whoami", headers=phone)).json()["person"]
    ann = await stage.api("POST", "/api/people/Ann/accounts", {"account": account})
    await send(stage, desk, "What is my cat called?")
    assert "Biscuit" in told(stage.model.requests[-1])
    me = (await stage.http.get("/api/whoami", headers=phone)).json()
    assert (me["person"], me["name"], me["role"]) == (ann["id"], "Ann", "member")
    for account, status in (("token:operator", 409), ("token:none", 404), ("bo", 400), ("telegram:7", 200)):
        assert (
            await stage.http.post("/api/people/Ann/accounts", json={"account": account})
        ).status_code == status
    assert "telegram:7" not in (await stage.api("DELETE", "/api/people/Ann/accounts/telegram:7"))["accounts"]
    assert (
        await stage.http.post("/api/entities/ada/messages", json={"text": "hi", "person": ann["id"]})
    ).status_code == 400


@pytest.mark.on_both_stores
async def test_a_member_uses_tools_and_approves_for_others_only(stage, give_tools):
    await stage.declare(grants=give_tools(deploy))
    ann, bo = [await stage.headers_of("member", person=name) for name in ("Ann", "Bo")]
    await stage.api("PATCH", "/api/people/Ann", {"approves": ["ad*"]})
    stage.script = lambda body: "done" if body["messages"][-1]["role"] == "tool" else calls("deploy")
    assert (await send(stage, bo))["status"] == "done"
    assert (await stage.http.get("/api/entities/ada/events", headers=ann)).json() == {"events": []}

    async def decide(headers):
        path = f"/api/approvals/{(await stage.question())['id']}"
        listed = (await stage.http.get("/api/approvals", headers=headers)).json()["approvals"]
        return len(listed), (
            await stage.http.post(path, json={"decision": "approve"}, headers=headers)
        ).status_code

    await send(stage, await stage.headers_of("guest", name="Visitor"), wait=0, name="Operator")
    assert (await stage.question()).items() >= {"name": "Visitor", "role": "guest"}.items()
    assert [await decide(bo), await decide(ann)] == [(0, 403), (1, 200)]
    (record,) = await audit(stage, action="approval")
    assert (record["author_name"], record["action"], record["after"]["tool"]) == (
        "Ann",
        "approval.approved",
        "deploy",
    )

    await stage.declare(grants=["current_time"], approval={"enabled": True, "requires_approval": ["deploy"]})
    own = await send(stage, ann, wait=0)
    assert await decide(ann) == (0, 403)
    await stage.api("PATCH", "/api/people/Ann", {"role": "guest"})
    assert (await stage.outcome(own))["status"] == "cancelled"


@pytest.mark.parametrize(
    ("approval", "result"),
    [
        ({"trusted": ["deploy"]}, "deployed unasked"),
        ({"trusted": ["current_time"], "enabled": True}, "deployed unasked"),
        ({"trusted": ["sandbox"]}, None),
        ({"trusted": ["deploy"], "enabled": True, "requires_approval": ["deploy"]}, None),
    ],
)
async def test_a_trusted_tool_runs_for_a_guest_unless_a_rule_holds_it(stage, give_tools, approval, result):
    await stage.declare(grants=give_tools(deploy), approval=approval)
    stage.will(calls("deploy"))
    await stage.send(person="ann", wait=0)

    async def outcome():
        return await stage.events("tool_result") or await stage.events("approval_asked")

    assert (await eventually(outcome))[0].get("text") == result


@pytest.mark.on_both_stores
async def test_every_change_is_on_the_trail_with_no_secret(stage, tmp_path):
    def files(secret, model):
        server = {"command": "serve", "args": ["--key", secret], "env": {"A": secret, "B": "${KEY}"}}
        inference = {"base_url": f"https://me:{secret}@example.com/{secret}?k={secret}", "model": model}
        ada = {"inference": inference | {"headers": {"X": f"${{KEY:-{secret}}}"}}, "grants": ["mcp:tools"]}
        return {"default.yaml": {"mcp_servers": {"tools": server}}, "ada.yaml": ada}

    await apply(stage, tmp_path / "fleet", files("hunter-one", "small"))
    await apply(stage, tmp_path / "fleet", files("hunter-two", "large"))
    secret = (await stage.headers_of("guest"))["Authorization"].split()[1]
    assert (
        await stage.http.put("/api/entities/ada/tools", json={"grants": ["memory", "nothing"]})
    ).status_code == 400
    records = await audit(stage)
    actions = [each["action"] for each in records if not each["action"].startswith("defaults")]
    assert actions == [
        *("server.added", "entity.declared", "grant.added", "server.changed", "entity.changed"),
        *("person.created", "token.created"),
    ]
    (changed,) = await audit(stage, action="entity.changed")
    assert (changed["before"]["inference.model"], changed["after"]["inference.model"]) == ("small", "large")
    assert (
        "hunter" not in json.dumps(records)
        and secret not in json.dumps(records)
        and "${KEY}" in json.dumps(records)
    )

    await stage.api("DELETE", "/api/entities/ada", purge=True)
    left = await audit(stage, entity="ada", action="entity")
    assert left[-1]["action"] == "entity.purged" and not any(each["after"] for each in left)
