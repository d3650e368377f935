import json

import pytest

from entities.capabilities.archive.secrets import KnownSecrets, Scrubber
from tests.support.archives import entries, exported, imported, manifest


async def test_no_secret_is_anywhere_in_an_archive(stage, other, environ):
    environ.update(T="named-value-1", MODEL="scripted")
    env = {"T": "${T}", "GH_TOKEN": "literal-value-2", "NODE_ENV": "production"}
    inference = stage.inference | {"model": "${MODEL}"}
    await stage.declare(
        grants=["memory", "journal", "sandbox"],
        inference=inference,
        tools={"execution": {"allow_local": True, "env": env}},
    )
    (workspace := stage.site.home.folder("ada") / "workspace").joinpath(".ssh").mkdir(parents=True)
    files = {
        ".env": '\ufeffDB_PASSWORD="dotenv-value-3"\r\nPGPASSWORD=postgres\r\n',
        ".env.example": "DB_PASSWORD=",
        ".ssh/config": "unknown-value-4",
        "deploy.pem": "-----BEGIN RSA PRIVATE KEY-----\nunknown-value-4",
        "dump.txt": "x" * (2**20 - 5) + "named-value-1",
        "client.py": f"TOKEN = {stage.token!r}",
        "README": "postgres, production, scripted",
    }
    for name, text in files.items():
        (workspace / name).write_text(text)
    assert "dotenv-value-3" in (await stage.use("read_file", path=".env"))["text"]
    await stage.use("remember", text="the token is literal-value-2")
    await stage.use("write_journal", content="Today I saw literal-value-2.")

    archive = await exported(stage)
    everything = b"".join(entries(archive).values()).decode()
    for secret in ("named-value-1", "literal-value-2", "dotenv-value-3", "unknown-value-4", stage.token):
        assert secret not in everything
    declared = manifest(archive)["blueprint"]["declaration"]["tools"]["execution"]["env"]
    assert declared == env | {"GH_TOKEN": "${ADA_GH_TOKEN}"}

    notes = "\n".join((await imported(other, archive))["notes"])
    assert "not set here: ADA_GH_TOKEN, MODEL" in notes and "workspace/dump.txt" in notes
    there = other.site.home.folder("ada")
    assert sorted(path.name for path in (there / "workspace").iterdir()) == [".env.example", "README"]
    assert "Today I saw [redacted]." in (there / "journal.md").read_text()
    assert len(await other.events()) == len(await stage.events())


@pytest.mark.parametrize(
    ("server", "scrubbed"),
    [
        ({"headers": {"Authorization": "Bearer abc", "Accept": "*/*"}}, "Bearer ${ADA_AUTHORIZATION}"),
        ({"headers": {"X-Mine": "abc"}}, "${ADA_X_MINE}"),
        ({"url": "https://me:abc@host/mcp"}, "https://me:${ADA_PASSWORD}@host/mcp"),
        ({"url": "https://host/mcp?page=1&apiKey=abc"}, "?page=1&apiKey=${ADA_APIKEY}"),
        ({"url": f"https://host/s/abc{'1x' * 12}/mcp"}, "https://host/s/${ADA_KEY}/mcp"),
        ({"args": ["--token", "abc", "serve"]}, '"${ADA_TOKEN}", "serve"'),
        ({"args": ["--api-key=abc", "serve"]}, '"--api-key=${ADA_API_KEY}", "serve"'),
        ({"args": ["--header", "Authorization: Bearer abc"]}, "Authorization: Bearer ${ADA_AUTHORIZATION}"),
        ({"args": ["postgresql://me:abc@db/shop"]}, "postgresql://me:${ADA_PASSWORD}@db/shop"),
        ({"env": {"A": "${MY_TOKEN:-abc}", "B": "${PORT:-80}"}}, '"${MY_TOKEN}", "B": "${PORT:-80}"'),
        ({"env": {"X": "ghp_abc456789012345"}}, "${ADA_X}"),
        ({"env": {"SECRET": "abc", "secret": "abcd"}}, '"${ADA_SECRET}", "secret": "${ADA_SECRET_2}"'),
    ],
)
def test_a_spelled_out_secret_becomes_a_placeholder(server, scrubbed):
    text = json.dumps(Scrubber("ada", KnownSecrets())({"mcp_servers": {"s": server}}))
    assert scrubbed in text and "abc" not in text


def test_the_rest_of_a_declaration_is_left_alone():
    declaration = {
        "personality": {"backstory": "password: swordfish"},
        "inference": {"model": "meta_llama_3_1_8b_instruct_q4_k_m", "api_key_env": "MY_KEY"},
        "cognition": {"max_context_tokens": 1000},
        "approval": {"requires_approval": ["run_command:git push*"]},
        "mcp_servers": {
            "s": {
                "args": ["-y", "@modelcontextprotocol/server-everything", "--no-auth", "--port", "80"],
                "env": {"TOKEN": "${T}", "USE_AUTH": "true", "KEYBOARD": "us", "PATH": "/opt/python3.11/bin"},
                "headers": {"Authorization": "Bearer ${T}"},
            }
        },
    }
    assert Scrubber("ada", KnownSecrets())(declaration) == declaration
