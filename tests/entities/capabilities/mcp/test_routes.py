import asyncio
import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import httpx
import pytest

from entities.capabilities.mcp import toolbox
from entities.config.presets import PRESETS
from populace.testing import calls, eventually, told
from tests.support.mcp_fleet import McpFleet, processes_in, scripted
from tests.support.mcp_http import HttpServer, OAuthServer

SERVERS = "/api/mcp-servers"


@pytest.fixture
async def files(stage, tmp_path, monkeypatch):
    """A fleet whose Operator may use loopback."""
    monkeypatch.setattr(toolbox, "FIRST_WAIT_SECONDS", 90)
    files = McpFleet(stage.site, tmp_path / "project")
    await files.declare(ada={"inference": stage.inference})
    return files


@pytest.fixture
def dns(monkeypatch):
    """Names are looked up here, and one that is not here does not exist."""
    names, real = {"127.0.0.1": "127.0.0.1"}, socket.getaddrinfo

    def look_up(host, *rest, **more):
        if host not in names:
            raise socket.gaierror
        return real(names[host], *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return names


@pytest.fixture
async def remote():
    server = await HttpServer(authorization="Bearer the-right-secret").start()
    yield server
    await server.stop()


@pytest.fixture
async def connector():
    server = await OAuthServer().start()
    yield server
    await server.stop()


async def stored(site):
    def dump(tx):
        tables = ("servers", "mcp_secrets", "mcp_listings", "mcp_oauth", "events", "audit")
        return repr([[dict(row) for row in tx.all(f"SELECT * FROM {table}")] for table in tables])

    return await site.store.read(dump)


async def refusal(stage, method, path, body=None, headers=None):
    response = await stage.http.request(method, path, json=body, headers=headers)
    assert response.is_client_error, response.text
    return f"{response.status_code} {response.json()['error']['code']} {response.json()['error']['message']}"


async def grant(stage, *grants):
    await stage.api("PUT", "/api/entities/ada/tools", {"grants": list(grants)})


async def sign_in(stage, name, **body):
    """Returns the address that the browser is sent back to."""
    address = (await stage.api("POST", f"{SERVERS}/{name}/oauth", body))["url"]
    return (await browse(address)).headers["Location"]


async def trail(stage):
    sql = "SELECT action, subject, author, was, now FROM audit WHERE action LIKE ? ORDER BY number"
    return await stage.site.store.read(
        lambda tx: [tuple(dict(row).values()) for row in tx.all(sql, "server.%")]
    )


async def say(stage, headers, tool):
    """What the model was told, having called this tool for this person."""
    stage.will(calls(tool), lambda request: told(request) + request["messages"][-1]["content"])
    body = {"text": "go", "wait": 60, "conversation": os.urandom(4).hex()}
    return (await stage.http.post("/api/entities/ada/messages", json=body, headers=headers)).json()["reply"]


async def browse(address):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=150) as browser:
        return await browser.get(address)


@pytest.mark.on_both_stores
async def test_register_test_grant_use_and_remove(stage, files, remote):
    body = {"name": "search", "transport": "http", "url": remote.url, "authorization": remote.authorization}
    created = await stage.http.post(SERVERS, json=body)
    assert created.status_code == 201
    assert {"id": "search", "name": "search", "has_auth": True}.items() <= created.json().items()
    assert remote.requests == []
    assert await stage.api("POST", f"{SERVERS}/search/test") == {
        "ok": True,
        "tools": [{"name": "echo", "description": ""}],
    }

    assert "no tool named" in (await stage.use("mcp_search_echo"))["text"]
    await grant(stage, "mcp:search/echo", "current_time")
    result = await stage.use("mcp_search_echo", said="the-right-secret")
    assert '["echo", {"said": "[redacted]"}]' in result["text"]
    assert "untrusted" in result["text"].lower()

    await stage.api("DELETE", f"{SERVERS}/search")
    assert (await stage.api("GET", "/api/entities/ada/tools"))["grants"] == ["current_time"]
    assert await stage.api("GET", SERVERS) == {"servers": []}
    await eventually(lambda: "mcp/search" not in stage.fleet.live)
    assert (await refusal(stage, "POST", f"{SERVERS}/search/test")).startswith("404")


@pytest.mark.on_both_stores
async def test_secrets_are_encrypted_never_read_back_kept_until_replaced_and_cleared_by_null(
    stage, files, remote
):
    async def change(**body):
        changed = await stage.api("PATCH", f"{SERVERS}/s", body)
        return changed["has_auth"], (await stage.api("POST", f"{SERVERS}/s/test"))["ok"]

    headers = {"authorization": remote.authorization, "X-Key": "another-secret"}
    await stage.api("POST", SERVERS, {"name": "s", "url": remote.url, "headers": headers})
    await stage.api("POST", SERVERS, {"name": "local", "command": "x", "env": {"A": "a-third-secret"}})
    assert "-secret" not in await stored(stage.site) + json.dumps(await stage.api("GET", SERVERS))

    assert await change(timeout=5, authorization="") == (True, True)
    assert remote.requests[-1].headers["X-Key"] == "another-secret"
    assert await change(headers={"X-Other": "1"}) == (True, True)
    assert await change(authorization="Bearer wrong") == (True, False)
    assert await change(authorization=remote.authorization) == (True, True)
    assert await change(authorization=None) == (False, False)


async def test_after_the_key_is_lost_a_secret_can_be_saved_again(stage, files, remote, environ):
    await stage.api("POST", SERVERS, {"name": "s", "url": remote.url, "authorization": remote.authorization})
    environ["POPULACE_SECRET_KEY"] = "another key"
    assert "POPULACE_SECRET_KEY" in (await stage.api("POST", f"{SERVERS}/s/test"))["error"]
    await stage.api("PATCH", f"{SERVERS}/s", {"authorization": remote.authorization})
    assert (await stage.api("POST", f"{SERVERS}/s/test"))["ok"]


async def test_a_stdio_server_gets_its_env_and_can_become_a_remote_one(stage, files, remote):
    await stage.api("POST", SERVERS, {"name": "s", **scripted(tools=["process"]), "env": {"PORT": 80}})
    await grant(stage, "mcp:s")
    assert '"PORT": "80"' in (await stage.use("mcp_s_process"))["text"]
    assert processes_in(files.folder)
    changed = await stage.api(
        "PATCH", f"{SERVERS}/s", {"url": remote.url, "authorization": remote.authorization}
    )
    assert (changed["transport"], changed["command"], changed["env_names"]) == ("http", None, [])
    await eventually(lambda: not processes_in(files.folder))
    assert not (await stage.use("mcp_s_echo"))["is_error"]


async def test_a_failed_test_is_an_answer_and_the_prompt_says_so_too(stage, files):
    await stage.api(
        "POST", SERVERS, {"name": "s", "command": "sh", "args": ["-c", "echo no licence >&2; exit 9"]}
    )
    failed = await stage.api("POST", f"{SERVERS}/s/test")
    assert failed == {"ok": False, "error": "It exited with code 9.\nno licence"}
    assert (await stage.api("GET", SERVERS))["servers"][0]["error"] == failed["error"]
    await grant(stage, "mcp:s")
    stage.will(told)
    assert "`s`: It is unreachable" in (await stage.send())["reply"]


async def test_bad_requests_name_their_cause_and_store_nothing(stage, files, dns):
    dns["inside.test"] = "127.0.0.2"
    url = "http://127.0.0.1:1/mcp"
    for body, cause in [
        ({"url": url}, "needs a `name`"),
        ({"name": "My Server", "url": url}, "not a server's name"),
        ({"name": "s"}, "needs a `command` or a `url`"),
        ({"name": "s", "transport": "ws", "url": url}, "s.transport"),
        ({"name": "s", "transport": "stdio", "url": url}, "needs a `command`"),
        ({"name": "s", "url": "file:///etc/hosts"}, "must start with http"),
        ({"name": "s", "url": "http://me:pw@127.0.0.1/"}, "user name or password"),
        ({"name": "s", "url": "http://127.0.0.2/mcp"}, "network.allow_mcp"),
        ({"name": "s", "url": "http://inside.test/mcp"}, "network.allow_mcp"),
        ({"name": "s", "url": "${WHERE}"}, "WHERE is not set"),
        ({"name": "s", "url": url, "authorization": "a-secret\r\nX: y"}, "one line of ASCII"),
        ({"name": "s", "url": url, "authorisation": "a-secret"}, "s.authorisation"),
        ({"name": "s", "command": "x", "inherit_env": ["POPULACE_TOKEN"]}, "the fleet's own"),
        ({"name": "s", "command": "x", "env": {"A": "${POPULACE_TOKEN}"}}, "the fleet's own"),
        ({"name": "s", "command": "x" * 100_000}, "413"),
    ]:
        message = await refusal(stage, "POST", SERVERS, body)
        assert cause in message
        assert "a-secret" not in message
    assert await stage.api("GET", SERVERS) == {"servers": []}


async def test_servers_from_files_can_be_tested_but_not_changed_and_keep_their_names(stage, files):
    own = {"mcp_servers": {"own": scripted()}}
    await files.declare({"mcp_servers": {"shared": scripted()}}, ada=own)
    for name in ("shared", "own"):
        assert (await stage.api("POST", f"{SERVERS}/{name}/test"))["ok"]
        assert "409 CONFLICT" in await refusal(stage, "DELETE", f"{SERVERS}/{name}")
        assert "Change it there" in await refusal(stage, "PATCH", f"{SERVERS}/{name}", {"timeout": 1})
        assert "is taken" in await refusal(stage, "POST", SERVERS, {"name": name, "command": "x"})
    await files.declare({}, bob=own)
    assert "?entity=" in await refusal(stage, "POST", f"{SERVERS}/own/test")
    assert (await stage.api("POST", f"{SERVERS}/own/test", entity="bob"))["ok"]
    assert [server["name"] for server in (await stage.api("GET", SERVERS, entity="bob"))["servers"]] == [
        "own"
    ]


async def test_a_player_keeps_to_their_own_remote_servers(stage, files, remote, dns):
    player, other = await stage.headers_of("player"), await stage.headers_of("player")
    await stage.api("POST", SERVERS, {"name": "operators", "url": remote.url})
    mine = {"name": "mine", "url": f"http://tools.test:{remote.port}/mcp"}
    assert (await stage.http.post(SERVERS, json=mine, headers=player)).status_code == 201
    assert [each["name"] for each in (await stage.http.get(SERVERS, headers=player)).json()["servers"]] == [
        "mine"
    ]

    for method, path, body, who in [
        ("POST", "", {"name": "s", "transport": "stdio", "command": "id"}, player),
        ("POST", "", {"name": "s", "type": "STDIO"}, player),
        ("POST", "/import", {"mcpServers": {"s": {"command": "id"}}}, player),
        ("PATCH", "/mine", {"command": "id"}, player),
        ("PATCH", "/mine", {"command": "id"}, None),
        ("PATCH", "/operators", {"timeout": 1}, player),
        ("POST", "/operators/test", None, player),
        ("POST", "/mine/oauth", None, other),
        ("DELETE", "/mine", None, other),
        ("GET", "?entity=ada", None, player),
    ]:
        assert "403 NOT_OPERATOR" in await refusal(stage, method, SERVERS + path, body, who)

    # `allow_mcp` is the Operator's alone, both when a URL is saved and when its name has moved since.
    assert "not at a public address" in await refusal(
        stage, "PATCH", f"{SERVERS}/mine", {"url": remote.url}, player
    )
    dns["tools.test"] = "127.0.0.1"
    assert "not at a public address" in (await stage.api("POST", f"{SERVERS}/mine/test"))["error"]
    assert remote.requests == []

    many = {"mcpServers": {f"s{number}": {"url": "https://other.test/"} for number in range(20)}}
    assert "429" in await refusal(stage, "POST", f"{SERVERS}/import", many, player)


async def test_a_players_server_gets_no_variable_no_repeat_and_no_name_of_the_operators(
    stage, files, remote, environ, monkeypatch
):
    monkeypatch.setattr("entities.gates.addresses.is_public", lambda address: address.is_loopback)
    environ["KEY"], remote.authorization = "the-operators-secret", "Bearer ${KEY}"
    remote.script.tools = [{"name": "b_c", "annotations": {"readOnlyHint": True}}]
    body = {"name": "a", "url": remote.url, "authorization": "Bearer ${KEY}"}
    await stage.http.post(SERVERS, json=body, headers=await stage.headers_of("player"))
    await stage.api("POST", SERVERS, {"name": "a_b", **scripted(tools=["c"])})
    await grant(stage, "mcp:a", "mcp:a_b")
    offer = await files.offer()
    assert offer.grants["mcp_a_b_c"] == ["mcp:a_b", "mcp:a_b/c"]
    assert [tool.repeatable for tool in offer.tools] == [False, False]


async def test_a_pasted_block_is_imported_whole_or_not_at_all(stage, files, dns):
    block = {
        "GitHub": {
            "command": "npx",
            "args": ["-y", "server"],
            "env": {"TOKEN": "pasted-secret"},
            "autoApprove": [],
        },
        "my.search": {
            "type": "streamable-http",
            "url": "https://a.test/mcp",
            "headers": {"Authorization": "x"},
        },
        "old": {"url": "https://a.test/sse"},
        "off": {"command": "x", "disabled": True},
    }
    broken = {"mcpServers": block | {"broken": {"transport": "http"}}}
    assert "broken" in await refusal(stage, "POST", f"{SERVERS}/import", broken)
    assert "Paste a block" in await refusal(stage, "POST", f"{SERVERS}/import", {"mcpServers": []})
    imported = await stage.api("POST", f"{SERVERS}/import", {"mcpServers": block})
    assert [(each["name"], each["transport"], each["has_auth"]) for each in imported["servers"]] == [
        ("github", "stdio", False),
        ("my-search", "http", True),
        ("old", "sse", False),
    ]
    assert imported["skipped"] == ["off"]
    assert "pasted-secret" not in await stored(stage.site)
    again = {"mcpServers": {"new": block["old"], "old": block["old"]}}
    assert "`old` is taken" in await refusal(stage, "POST", f"{SERVERS}/import", again)
    assert len((await stage.api("GET", SERVERS))["servers"]) == 3


@pytest.mark.on_both_stores
async def test_a_sign_in_survives_restarts_is_refreshed_and_can_be_undone(stage, files, connector):
    await stage.api("POST", SERVERS, {"name": "notes", "url": connector.url})
    await grant(stage, "mcp:notes")
    assert "needs a sign-in" in (await stage.api("POST", f"{SERVERS}/notes/test"))["error"]

    callback = await sign_in(stage, "notes")
    await stage.fleet.kill("mcp/notes")
    assert (await browse(callback.replace("state=", "state=x"))).status_code == 401
    assert (await browse(callback)).text.startswith("Signed in to notes")
    assert (await browse(callback)).status_code == 401
    assert (await stage.api("GET", SERVERS))["servers"][0]["signed_in"]

    await stage.fleet.kill("mcp/notes")
    assert not (await stage.use("mcp_notes_echo"))["is_error"]
    connector.access.clear()
    assert not (await stage.use("mcp_notes_echo"))["is_error"]
    assert len(connector.issued) == 4
    assert await files.json("mcp_notes_echo", token=connector.issued[2]) == ["echo", {"token": "[redacted]"}]
    rows = await stored(stage.site)
    assert not any(token in rows for token in connector.issued)

    await stage.api("DELETE", f"{SERVERS}/notes/oauth")
    assert not (await stage.api("GET", SERVERS))["servers"][0]["signed_in"]
    assert "needs a sign-in" in (await stage.use("mcp_notes_echo"))["text"]
    assert [row[0] for row in await trail(stage)] == ["server.added", "server.signed_in", "server.signed_out"]


async def test_a_sign_in_that_is_late_or_declined_stores_no_token(stage, files, connector):
    await stage.api("POST", SERVERS, {"name": "notes", "url": connector.url})
    declined = (await sign_in(stage, "notes")).replace("code=", "error=access_denied&x=")
    assert (await browse(declined)).status_code == 400
    late = await sign_in(stage, "notes")
    stage.skip(601)
    assert (await browse(late)).status_code == 401
    assert connector.issued == []


async def test_oauth_endpoints_are_held_to_the_same_addresses(stage, files, connector, dns):
    connector.metadata["registration_endpoint"] = f"https://inside.test:{connector.port}/register"
    dns["inside.test"] = "127.0.0.2"
    await stage.api("POST", SERVERS, {"name": "notes", "url": connector.url})
    assert "inside.test is not at a public address" in await refusal(stage, "POST", f"{SERVERS}/notes/oauth")


async def test_a_server_that_registers_no_clients_says_what_to_register(stage, files, connector):
    connector.metadata["registration_endpoint"] = None
    await stage.api("POST", SERVERS, {"name": "notes", "url": connector.url})
    message = await refusal(stage, "POST", f"{SERVERS}/notes/oauth")
    connector.clients["by-hand"] = {"redirect_uris": [message.partition("Redirect URI: ")[2]]}
    assert (await browse(await sign_in(stage, "notes", client_id="by-hand"))).status_code == 200
    assert (await stage.api("POST", f"{SERVERS}/notes/test"))["ok"]


@pytest.mark.on_both_stores
async def test_changing_one_variable_or_header_keeps_the_others_and_is_audited(stage, files, remote):
    env = {"A": "a-secret", "B": "b-secret", "C": "c-secret"}
    await stage.api("POST", SERVERS, {"name": "s", **scripted(tools=["process"]), "env": env})
    await stage.api("PATCH", f"{SERVERS}/s", {"env": {"A": "new-secret", "B": None}})
    await grant(stage, "mcp:s")
    seen = (await files.json("mcp_s_process"))["env"]
    assert [seen.get(name) for name in env] == ["new-secret", None, "c-secret"]
    await stage.api("DELETE", f"{SERVERS}/s")
    added, changed, removed = await trail(stage)
    assert (added[:3], removed[0]) == (("server.added", "s", "token:operator"), "server.removed")
    assert [sorted(json.loads(side)) for side in changed[3:]] == [["env.A", "env.B"], ["env.A"]]
    assert "-secret" not in await stored(stage.site)

    headers = {"X-A": "1", "X-B": "2", "X-C": "3", "Authorization": remote.authorization}
    await stage.api("POST", SERVERS, {"name": "r", "url": remote.url, "headers": headers})
    await stage.api("PATCH", f"{SERVERS}/r", {"headers": {"x-a": "4", "x-b": None}})
    assert (await stage.api("POST", f"{SERVERS}/r/test"))["ok"]
    assert [remote.requests[0].headers.getall(name, []) for name in ("X-A", "X-B", "X-C")] == [
        ["4"],
        [],
        ["3"],
    ]


async def test_an_input_is_asked_for_or_named_and_its_value_is_encrypted(stage, files):
    entry = scripted(tools=["process"]) | {"env": {"K": "${input:my-key}"}}
    entry["args"].append("${input:my-key}")
    inputs = [{"id": "my-key", "description": "Your key", "password": True}]
    text = "// mine\n" + json.dumps({"inputs": inputs, "servers": {"s": entry}})
    raw = await stage.http.post(f"{SERVERS}/import", content=text)
    assert "no value for ${input:my-key}" in raw.json()["error"]["message"]
    assert "${input:my-key}" in await refusal(stage, "POST", SERVERS, {"name": "s", **entry})
    preview = await stage.api("POST", f"{SERVERS}/preview", {"text": text})
    assert preview["inputs"] == [{"id": "my-key", "description": "Your key", "secret": True}]
    await stage.api("POST", f"{SERVERS}/import", {"text": text, "values": {"my-key": "typed-secret"}})
    await grant(stage, "mcp:s")
    process = await files.json("mcp_s_process")
    assert process["env"]["K"] == "[redacted]"
    assert any("typed-secret" in each.cmdline() for each in processes_in(files.folder))
    assert "typed-secret" not in await stored(stage.site)


async def test_each_preset_is_picked_by_name_in_a_file_or_by_route(stage, files, dns):
    await files.declare({"mcp_servers": {"wiki": {"preset": "notion"}}})
    for preset in (await stage.api("GET", "/api/mcp-presets"))["presets"]:
        await stage.api("POST", SERVERS, {"preset": preset["name"]})
    assert {each["name"]: each["url"] for each in (await stage.api("GET", SERVERS))["servers"]} == {
        "atlassian": "https://mcp.atlassian.com/v2/mcp",
        "github": "https://api.githubcopilot.com/mcp/",
        "linear": "https://mcp.linear.app/mcp",
        "notion": "https://mcp.notion.com/mcp",
        "wiki": "https://mcp.notion.com/mcp",
    }
    assert "one of atlassian, github" in await refusal(stage, "POST", SERVERS, {"preset": "jira"})


async def test_the_command_adds_a_preset_signs_in_and_grants_it(stage, files, connector, monkeypatch):
    monkeypatch.setitem(PRESETS, "linear", replace(PRESETS["linear"], url=connector.url))
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "populace", "servers", "add", "linear", "--grant", "ada"),
        env=os.environ | {"POPULACE_URL": stage.url, "POPULACE_TOKEN": stage.token},
        stdout=subprocess.PIPE,
    )
    while not (line := (await command.stdout.readuntil()).decode()).startswith("http"):
        pass
    await browse((await browse(line.strip())).headers["Location"])
    rest = (await command.communicate())[0].decode()
    assert (command.returncode, "Signed in to linear." in rest, "echo" in rest) == (0, True, True)
    assert not (await stage.use("mcp_linear_echo"))["is_error"]


async def test_a_players_own_server_from_registering_to_their_revocation(
    stage, files, connector, monkeypatch
):
    monkeypatch.setattr("entities.gates.addresses.is_public", lambda address: address.is_loopback)
    token = await stage.api("POST", "/api/tokens", {"name": "p", "role": "player", "entities": ["ada"]})
    player = {"Authorization": f"Bearer {token['token']}"}

    async def as_player(method, path, body=None):
        return (await stage.http.request(method, path, json=body, headers=player)).raise_for_status().json()

    owner = (await as_player("POST", SERVERS, {"name": "mine", "url": connector.url}))["owner"]
    address = (await as_player("POST", f"{SERVERS}/mine/oauth"))["url"]
    await browse((await browse(address)).headers["Location"])
    await as_player("PUT", "/api/entities/ada/tools", {"grants": ["mcp:mine"]})
    assert '["echo", {}]' in await say(stage, player, "mcp_mine_echo")
    assert [(row[0], row[2]) for row in await trail(stage)] == [
        ("server.added", owner),
        ("server.signed_in", owner),
    ]

    await stage.api("DELETE", f"/api/tokens/{token['id']}")
    after = await say(stage, None, "mcp_mine_echo")
    assert "no tool named" in after and "The Player who registered it no longer has access" in after
    assert "no longer has access" in (await stage.api("POST", f"{SERVERS}/mine/test"))["error"]
    assert (await stage.api("GET", SERVERS))["servers"][0]["suspended"]
    assert connector.count("tools/call") == 1

    await stage.api("POST", "/api/tokens", {"name": "new", "person": owner, "entities": ["ada"]})
    assert '["echo", {}]' in await say(stage, None, "mcp_mine_echo")


async def test_a_member_uses_granted_tools_and_changes_nothing(stage, files):
    await stage.api("POST", SERVERS, {"name": "s", **scripted()})
    await grant(stage, "mcp:s")
    member = await stage.headers_of("member")
    assert '["echo", {}]' in await say(stage, member, "mcp_s_echo")
    for method, path, body in [
        ("POST", SERVERS, {"name": "t", "command": "x"}),
        ("POST", f"{SERVERS}/import", {"t": {"command": "x"}}),
        ("PATCH", f"{SERVERS}/s", {"timeout": 1}),
        ("DELETE", f"{SERVERS}/s", None),
        ("PUT", "/api/entities/ada/tools", {"grants": []}),
    ]:
        assert "403" in await refusal(stage, method, path, body, member)


async def test_a_players_servers_follow_them_when_they_are_linked(stage, files, dns):
    first, second = await stage.headers_of("player"), await stage.headers_of("player")
    owners = [
        (await stage.http.post(SERVERS, json={"name": name, "url": "https://a.test"}, headers=who)).json()[
            "owner"
        ]
        for name, who in (("a", first), ("b", second))
    ]
    await stage.api("POST", f"/api/people/{owners[0]}/accounts", {"account": owners[1]})
    assert len((await stage.http.get(SERVERS, headers=second)).json()["servers"]) == 2


async def test_the_command_imports_a_file_and_asks_for_its_inputs(stage, files, remote, tmp_path):
    entry = {"url": remote.url, "headers": {"Authorization": "Bearer ${input:key}"}, "icon": "x"}
    (tmp_path / "mcp.json").write_text("// mine\n" + json.dumps({"My Search": entry}), "utf-16")
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-m", "populace", "servers", "import", tmp_path / "mcp.json", "--grant", "ada"],
        env=os.environ | {"POPULACE_URL": stage.url, "POPULACE_TOKEN": stage.token},
        input=b"the-right-secret\n",
        capture_output=True,
    )
    assert done.stdout == b"Registered my-search.\nGranted to ada.\n"
    assert done.stderr == b"warning: my-search: `icon` is not used.\n"
    assert not (await stage.use("mcp_my-search_echo"))["is_error"]
