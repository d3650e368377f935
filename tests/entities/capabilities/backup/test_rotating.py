import json
from pathlib import Path

import pytest

from entities.base.errors import ConfigError, UserError
from entities.base.manifests import registry
from entities.capabilities.archive.tables import every_table
from entities.capabilities.backup.rotating import NEW, OLD, rotate
from entities.capabilities.mcp import oauth_rows, registration
from entities.capabilities.mcp.endpoint import stored_values
from entities.gates import sealing
from entities.services.vault import Vault
from populace.testing import calls
from tests.support.command import Command, holding


async def keep_secrets(stage):
    await stage.declare()
    await stage.api(
        "POST", "/api/mcp-servers", {"name": "crm", "command": "true", "env": {"KEY": "first secret"}}
    )
    server = await stage.site.store.read(registration.shared, "crm")
    await stage.site.store.write(
        oauth_rows.put, Vault.of(stage.site), server, "tokens/a", "second secret", None
    )
    stage.will(calls("read_pdf", path="a.pdf", password="third secret"), "done")
    await stage.send("only looks like one: [sealed v1:AAAA]")
    return server.sealed


async def secrets_of(site):
    server, vault = await site.store.read(registration.shared, "crm"), Vault.of(site)
    body = await site.store.read(
        lambda tx: tx.value("SELECT body FROM events WHERE type = 'assistant' ORDER BY seq")
    )
    return [
        stored_values(server, vault)["env"]["KEY"],
        await site.store.read(oauth_rows.get, vault, "mcp/crm", "tokens/a", 0),
        await sealing.unseal(site, "ada", json.loads(json.loads(body)["calls"][0]["arguments"])["password"]),
    ]


ALL = ["first secret", "second secret", "third secret"]


@pytest.mark.on_both_stores
async def test_every_secret_opens_with_the_new_key_and_none_with_the_old(stage, database_url):
    sealed, home = await keep_secrets(stage), stage.site.home
    old, populace = home.read("secret_key"), Command.on(stage, database_url)
    assert "Stop the fleet" in await populace("rotate-key", code=2)
    await stage.fleet.close()

    assert "again: 3" in await populace("rotate-key")

    assert await secrets_of(stage.site) == ALL and home.read("secret_key") != old
    assert holding(sealed.lower(), home.root, database_url) == holding(old.lower(), home.root) == []
    home.write("secret_key", old)
    with pytest.raises(ConfigError):
        await secrets_of(stage.site)


async def test_a_crash_after_the_commit_locks_nothing_away(stage, monkeypatch):
    await keep_secrets(stage)
    site = stage.site
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda *_: 1 / 0)
        await rotate(site.store, site.home, {}, force=False)
    assert await secrets_of(site) == ALL
    await rotate(site.store, site.home, {}, force=False)
    assert await secrets_of(site) == ALL and not site.home.read("secret_key.next")


async def test_a_key_from_the_environment_needs_its_successor_and_must_be_the_right_one(stage, environ):
    environ[OLD] = "the first of two keys"
    await keep_secrets(stage)
    site, new = stage.site, {NEW: "the second of two keys"}
    for said, given in {"keeps no": {}, "only you": environ, "don't open": new | {OLD: "wrong"}}.items():
        with pytest.raises(UserError, match=said):
            await rotate(site.store, site.home, given, force=False)
    await rotate(site.store, site.home, environ | new, force=False)
    environ[OLD] = new[NEW]
    assert await secrets_of(site) == ALL and not site.home.read("secret_key")


async def test_each_sealed_column_has_its_purpose(site):
    known = {
        name
        for each in registry().usable.values()
        if each.has("sealed")
        for name in each.load("sealed").PURPOSES
    }
    assert {
        name for name, table in (await site.store.read(every_table)).items() if "sealed" in table.columns
    } == known
