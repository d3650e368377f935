import json
import shlex
import sys
from contextlib import suppress

import pytest
from hypothesis import given

from entities.base.errors import UserError
from entities.capabilities.mcp.command_line import argv_of
from entities.capabilities.mcp.pasted import from_request
from entities.capabilities.mcp.schemas import acceptable, without_nulls
from entities.config.servers import McpServer
from tests.support.fuzzing import changed
from tests.support.mcp_fleet import scripted

ENTRY = '{"command": "npx", "args": ["-y", "a//b"], "env": {"K": "v"}}'
VS_CODE = {
    "inputs": [
        {"id": "my-key", "description": "Your key", "password": True},
        {"id": "port", "default": "80"},
    ],
    "servers": {"s": {"command": "x", "args": ["${input:my-key}"], "env": {"P": "${input:port}"}}},
}


def servers(text):
    found = from_request(text if isinstance(text, bytes) else text.encode())
    return {name: McpServer.model_validate(entry) for name, entry in found.entries.items()}


@pytest.mark.parametrize(
    "text",
    [
        f'{{"s": {ENTRY}}}',
        f'"s": {ENTRY},',
        f'"mcpServers": {{"s": {ENTRY}}}',
        f'// mine\n{{"servers": {{ /* one */ "s": {ENTRY}, }}, }}',
        f'```json\n{{"mcpServers": {{"s": {ENTRY}}}}}\n```\n',
        f'{{"editor.tabSize": 2, "mcp": {{"servers": {{"s": {ENTRY}}}}}}}',
        f'{{"mcpServers": {{"s": {ENTRY}}}}}'.encode("utf-16"),
        f'{{"mcpServers": {{"s": {ENTRY}}}}}'.encode("utf-8-sig"),
        json.dumps({"text": f'{{"s": {ENTRY}}} // mine'}),
        '{"name": "S", ' + ENTRY[1:],
        '{"mcp": {"s": {"type": "local", "command": ["npx", "-y", "a//b"], "environment": {"K": "v"}}}}',
        '{"context_servers": {"s": {"command": {"path": "npx", "args": ["-y", "a//b"], "env": {"K": "v"}}}}}',
        f'{{"mcpServers": [{{"name": "s", "transport": {ENTRY}}}]}}',
        'model = "x"\n[mcp_servers.s]\ncommand = "npx"\nargs = ["-y", "a//b"]\nenv = {K = "v"}',
    ],
)
def test_each_clients_form_gives_the_same_server(text):
    assert servers(text) == {"s": McpServer.model_validate_json(ENTRY)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Paste a block"),
        ("{}", "Paste a block"),
        ('{"mcpServers": {}}', "Paste a block"),
        (ENTRY, "has no name"),
        ('{\n"s": {"command": "x"\n"args": []}}', "Line 3"),
        (f'{{"s": {ENTRY}, "s": {ENTRY}}}', "given twice"),
        (f'{{"s": {ENTRY}, "S": {ENTRY}}}', "named `s`"),
        ("[" * 5000, "can't be read"),
        (" " * 100_001, "at most"),
    ],
    ids=range(9),
)
def test_what_is_no_block_is_explained(text, cause):
    with pytest.raises(UserError, match=cause):
        servers(text)


def test_what_is_not_used_is_named_and_milliseconds_are_converted():
    entry = {
        "httpUrl": "https://a.test",
        "timeout": 30000,
        "excludeTools": ["rm"],
        "icon": "x",
        "tools": ["*"],
    }
    found = from_request(
        json.dumps({"s": entry, "off": {"url": "https://a.test", "enabled": False}}).encode()
    )
    assert (found.entries, found.skipped) == ({"s": {"url": "https://a.test", "timeout": 30}}, ["off"])
    assert [warning.split("`")[1] for warning in found.warnings] == ["excludeTools", "icon"]


@given(changed(VS_CODE))
def test_any_block_is_read_or_refused(block):
    with suppress(UserError):
        found = from_request(json.dumps(block).encode())
        assert found.entries or found.skipped


@pytest.mark.parametrize(
    ("command", "args", "argv"),
    [
        ("sh 'my tool.sh' -v", ["x y"], ["sh", "my tool.sh", "-v", "x y"]),
        ("./My App/run", [], ["./My App/run"]),
        ("sh", ["~/server.py", "a~/b"], ["sh", "/home/me/server.py", "a~/b"]),
        ("cmd", ["/c", "npx", "-y"], ["npx", "-y"]),
    ],
)
def test_a_command_line(tmp_path, command, args, argv):
    (tmp_path / "My App").mkdir()
    (tmp_path / "My App" / "run").touch()
    assert argv_of(command, args, str, tmp_path, {"HOME": "/home/me", "PATH": "/bin"}) == argv


async def test_a_whole_command_line_starts_with_no_python_on_the_path(fleet, environ):
    environ["PATH"] = str(fleet.folder)
    (fleet.folder / "my.env").write_text("FROM_FILE=1\nPOPULACE_TOKEN=x\n")
    line = shlex.join([sys.executable.rpartition("/")[2], *scripted(tools=["process"])["args"]])
    await fleet.share(
        s={"command": line, "envFile": "${workspaceFolder}/my.env", "env": {"AT": "${workspaceFolder}"}}
    )
    env = (await fleet.json("mcp_s_process"))["env"]
    assert (env["FROM_FILE"], env["AT"], "POPULACE_TOKEN" in env) == ("1", str(fleet.folder), False)


async def test_bad_servers_leave_the_good_one_working_and_each_is_named(fleet):
    await fleet.share(
        good=scripted(),
        quote={"command": "sh 'x"},
        key={"command": "x", "env": {"K": "${input:my-key}"}},
        file={"command": "x", "env_file": "gone"},
        folder={"command": "x", "cwd": "gone"},
        port={"url": "http://127.0.0.1:99999/"},
    )
    assert await fleet.json("mcp_good_echo") == ["echo", {}]
    problems = await fleet.problems()
    assert problems.count("It is unreachable") == 5
    assert all(cause in problems for cause in ("can't be split", "MY_KEY is not set", "`env_file` can't"))


async def test_a_granted_tool_that_the_server_lacks_is_named(fleet):
    await fleet.declare({"mcp_servers": {"s": scripted()}}, ada={"grants": ["mcp:s/ehco"]})
    assert "does not offer these tools, which you were granted: ehco" in await fleet.problems()


async def test_a_null_that_the_schema_forbids_is_not_sent(fleet, remote):
    schema = {"properties": {"city": {"type": "string"}, "country": {"type": "string"}}, "required": ["city"]}
    remote.script.tools = [{"name": "find", "inputSchema": schema}]
    await fleet.share(s={"url": remote.url})
    assert await fleet.json("mcp_s_find", city="Rome", country=None) == ["find", {"city": "Rome"}]
    with pytest.raises(ValueError, match="required: city"):
        await fleet.call("mcp_s_find", city=None)


@pytest.mark.parametrize(
    ("form", "stays"),
    [
        ({"type": "string"}, False),
        ({"enum": ["a"]}, False),
        ({"$ref": "#/$defs/Row"}, False),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, False),
        ({"type": ["string", "null"]}, True),
        ({"anyOf": [{"$ref": "#/$defs/Row"}, {"type": "null"}]}, True),
        ({"type": "string", "nullable": True}, True),
        ({}, True),
    ],
)
def test_nulls_at_any_depth(form, stays):
    rows = {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Row"}}, {"type": "null"}]}
    schema = acceptable(
        {"properties": {"rows": rows}, "$defs": {"Row": {"type": "object", "properties": {"a": form}}}}
    )
    kept = without_nulls({"rows": [{"a": None}], "unknown": None}, schema, schema)
    assert kept == {"rows": [{"a": None} if stays else {}], "unknown": None}


def test_geminis_variables_are_taken_as_variables():
    entry = {"command": "x", "env": {"A": "$HOME", "B": "pa$WORD"}}
    assert servers(json.dumps({"s": entry}))["s"].env == {"A": "${HOME}", "B": "pa$WORD"}
