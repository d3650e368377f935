"""The bots that the supervisor is told to run follow the declarations. Nothing here starts one."""

import pytest

from entities.base.errors import ConfigError, NotOperator
from entities.capabilities.chats import presences
from entities.capabilities.chats.settings import Presence
from entities.catalog import entities
from entities.catalog.apply import apply
from tests.support.folders import Folder


def on_bot(**entry):
    return {
        "presence": {
            "platforms": [{"type": "telegram", "token_env": "BOT", "allowed_user_ids": [7], **entry}]
        }
    }


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "fleet")


@pytest.fixture
def bots(site):
    return lambda: site.store.read(lambda tx: tx.column("SELECT name FROM surfaces ORDER BY name"))


@pytest.fixture
def put(site):
    return lambda id, body, role="operator": site.store.write(entities.put, id, body, base_dir="/", role=role)


@pytest.mark.on_both_stores
async def test_bots_follow_files_and_templates(site, folder, bots, monkeypatch):
    loaded, load = [], presences.load_declaration
    monkeypatch.setattr(presences, "load_declaration", lambda tx, id: loaded.append(id) or load(tx, id))
    await site.store.write(lambda tx: tx.run("INSERT INTO surfaces VALUES ('surface/bridge/head', '{}')"))
    files = {
        "templates/base.yaml": "presence: {platforms: [{type: Discord}]}",
        "templates/heir.yaml": "extends: base",
        "ada.yaml": "extends: heir",
        "bea.yaml": str(on_bot()),
        "crowd.yaml": "\n---\n".join(f"id: e{number}" for number in range(50)),
    }
    await apply(site.store, folder.write(files).bundle(), dry_run=True)
    assert await bots() == ["surface/bridge/head"]
    await apply(site.store, folder.bundle())
    assert await bots() == ["surface/bridge/head", "surface/discord/DISCORD_TOKEN", "surface/telegram/BOT"]
    assert loaded == ["ada", "bea"]

    await apply(site.store, folder.write({"templates/base.yaml": "values: [calm]"}).bundle())
    assert await bots() == ["surface/bridge/head", "surface/telegram/BOT"]
    await apply(site.store, folder.bundle("ada.yaml"), prune=True)
    assert await bots() == ["surface/bridge/head"]


@pytest.mark.on_both_stores
async def test_a_bot_stays_until_its_last_entity_goes(site, put, bots):
    await put("ada", on_bot())
    await put("bea", on_bot(chats=[-100, " -200 / 9"]))
    with pytest.raises(ConfigError, match="bea and cal both answer in chat -200/9"):
        await put("cal", on_bot(chats=["-200/9"]))
    with pytest.raises(ConfigError, match="same `base_url`"):
        await put("cal", on_bot(chats=[1], base_url="http://127.0.0.1:1"))
    with pytest.raises(NotOperator):
        await put("ada", on_bot(operator_user_ids=[8]), "player")
    await site.store.write(entities.delete, "ada")
    assert await bots() == ["surface/telegram/BOT"]
    await site.store.write(entities.delete, "bea", purge=True)
    assert await bots() == []


def test_ngrams_presence_loads(folder):
    text = """
        presence:
          tool_activity: true
          daemon: {heartbeat_interval: 120}
          platforms:
            - type: cli
            - {type: telegram, token_env: T, operator_user_ids: ["7"], allowed_user_ids: null, poll_timeout: 20}
            - {type: discord, channels: [general]}
    """
    report = folder.check({"ada.yaml": text, "default.yaml": "presence: {typing_speed_base: 30}"})
    assert Presence(**report.entities["ada"].declaration()["presence"]).bots[0].role_of(7) == "operator"
    warnings = "\n".join(report.warnings)
    assert all(word in warnings for word in ("poll_timeout", "discord bot admits nobody", "T is not set"))


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        (
            {"ada.yaml": on_bot(), "bea.yaml": on_bot()},
            "bea.yaml:1: presence: ada and bea both answer in every chat",
        ),
        ({"ada.yaml": on_bot(token_env="4242:AAsecret")}, "the name of a variable"),
        ({"ada.yaml": on_bot(chats=["#general"])}, "each is an id"),
        ({"ada.yaml": on_bot(allowed_user_ids=["@olive"])}, "whole number"),
        ({"ada.yaml": on_bot(type="slack", allowed_user_ids=["@olive"])}, "member ID"),
        ({"ada.yaml": on_bot(type="slack", allowed_user_ids=["U7"], chats=["#general"])}, "C012AB3CD"),
        ({"ada.yaml": on_bot(base_url="localhost:8081")}, "http://"),
    ],
)
def test_check_names_a_mistake(folder, files, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        folder.check({name: str(body) for name, body in files.items()})
    assert "AAsecret" not in str(raised.value)
