import pytest
from pydantic import ValidationError

from entities.config.servers import McpServer

HARNESS = """
    deployment: {mode: local}
    inference: {provider: "", base_url: "", api_key_env: NGRAM_INFERENCE_GATEWAY_TOKEN, model: "", pass_num_ctx: true}
    ollama: {base_url: "http://127.0.0.1:11500", retry_attempts: 2}
    models: {reflex: small, deliberate: large}
    cognition: {thinking_mode: false, deliberate_max_tokens: 900, tool_continuation_rounds: 7}
    soma: {bars: {variables: [{name: rest}]}}
    tools: {shell: {enabled: true}, weather: {enabled: true}, execution: {base_url: "", require_railway: false}}
"""


def test_an_ngram_folder_loads_with_one_warning_a_file(folder):
    rook = """
        name: Rook
        created: 2026-01-02T03:04:05Z
        personality: {core_traits: {humor: 0.2}, voice: {profanity: false, quirks: [hums]}}
        cognition: {deliberate_model: own, deliberate_max_tokens: null, tool_continuation_rounds: 0}
        drives: {curiosity_topics: [chess]}
    """
    report = folder.check(
        {"default.yaml": HARNESS, "entities/rook.example.yaml": rook, "pawn.yaml": "name: Pawn"}
    )
    rook, pawn = (report.entities[id].declaration() for id in ("rook", "pawn"))
    assert {key: value for key, value in pawn["inference"].items() if isinstance(value, str)} == {
        "provider": "ollama",
        "base_url": "http://127.0.0.1:11500/v1",
        "model": "large",
    }
    assert (rook["inference"]["model"], rook["personality"]["voice"]["quirks"]) == ("own", ["hums"])
    assert (rook["cognition"]["max_steps"], rook["cognition"]["max_output_tokens"]) == (7, 900)
    harness, entity = (warning for warning in report.warnings if "no use for" in warning)
    assert harness.startswith("default.yaml") and "tools.weather" in harness and "deliberate" not in harness
    assert entity.endswith("no use for created, personality.voice.profanity, drives")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("inference: {provider: ''}", ("auto", None, None)),
        ("inference: {provider: local, api_key_env: UNSET}", ("ollama", None, None)),
        (
            "inference: {provider: custom, base_url: 'http://h/api', api_key_env: K}",
            ("openai", "http://h/api", "K"),
        ),
        (
            "deployment: {mode: hybrid_railway}\ninference: {base_url: 'http://h/'}",
            ("openai", "http://h/v1", None),
        ),
        ("inference: {provider: openai, api_key_env: NGRAM_INFERENCE_GATEWAY_TOKEN}", ("openai", None, None)),
        (
            "inference: {provider: openrouter}",
            ("openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        ),
        ("model: {provider: ollama, host: 'http://h:11434'}", ("ollama", "http://h:11434/v1", None)),
        ("model: {provider: anthropic, host: 'http://h:11434', api_key: '${K}'}", ("anthropic", None, "K")),
    ],
)
def test_where_their_model_runs(folder, text, expected):
    inference = folder.ada(text)["inference"]
    assert (inference["provider"], inference["base_url"], inference["api_key_env"]) == expected


def test_a_hosted_ngram_is_in_the_cloud(folder):
    assert folder.ada("deployment: {mode: hybrid_railway}\ninference: {provider: openai}")["deployment"] == {
        "mode": "cloud"
    }


def test_aethons_blocks(folder):
    ada = folder.ada("""
        model: {model_id: m, temperature: 0, max_tokens: 64}
        approval: {enabled: true, requires_approval: [shell, file_write, manage_specialists]}
        security: {workspace_only: true, blocked_commands: [sudo]}
        paths: {workspace: ~/w}
    """)
    assert (ada["inference"]["model"], ada["cognition"]["temperature"]) == ("m", 0)
    assert ada["approval"]["requires_approval"] == [
        "shell",
        "write_file",
        "append_file",
        "edit_file",
        "apply_patch",
    ]
    assert ada["security"]["blocked_commands"] == ["sudo"]


def test_a_value_that_was_moved_keeps_its_line(folder):
    assert folder.error({"ada.yaml": "name: A\nmodel:\n  temperature: hot"}).startswith("ada.yaml:3: ")


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"command": "npx", "autoApprove": [], "disabled": False}, "stdio"),
        ({"type": "stdio", "command": "npx", "url": None}, "stdio"),
        ({"url": "https://h/mcp"}, "http"),
        ({"serverUrl": "https://h/sse/?key=1"}, "sse"),
        ({"type": "streamable-http", "url": "https://h/sse"}, "http"),
        ({"type": "streamableHttp", "transport": "HTTP", "url": "https://h"}, "http"),
    ],
)
def test_a_pasted_server(entry, transport):
    assert McpServer.model_validate(entry).transport == transport


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "needs a `command` or a `url`"),
        ({"type": "sse", "command": "x"}, "needs a `url`"),
        ({"command": "x", "url": "https://h"}, "not both"),
        ({"url": "h/mcp"}, "must start with http"),
        ({"command": "x", "disabled": True}, "marked `disabled`"),
    ],
)
def test_a_server_that_cannot_work(entry, message):
    with pytest.raises(ValidationError, match=message):
        McpServer.model_validate(entry)


@pytest.mark.parametrize("around", ['name: Ada\n"mcpServers": %s', 'mcp_servers: {"mcpServers": %s}'])
def test_a_pasted_block(folder, around):
    block = """{
    \t"GitHub": {"command": "gh", "args": ["-p", 80], "env": {"ON": true, "T": "${env:T}"}},
    \t"old": {"url": "https://h", "disabled": true}
    }"""
    ada = folder.ada((around % block).encode())
    assert ada["grants"] == ["mcp:github"]
    server = ada["mcp_servers"]["github"]
    assert (server["args"], server["env"]) == (["-p", "80"], {"ON": "true", "T": "${T}"})


def test_a_pasted_server_gets_the_name_that_the_registry_would_give_it(folder):
    assert folder.ada('{"mcpServers": {"My Server": {"command": "x"}}}')["grants"] == ["mcp:my-server"]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ('// mine\n{\n"mcpServers": {}\n}', "not //"),
        ('{\n// mine\n"mcpServers": {}\n}', "not //"),
        ('{"name": "\\ud83d\\ude00"}', "Type the character itself"),
    ],
)
def test_json_that_is_not_yaml_is_explained(folder, text, hint):
    assert hint in folder.error({"ada.yaml": text})
