import pytest

from entities.base.errors import ConfigError, NotFound, NotOperator, TooLarge
from entities.base.origin import Origin
from entities.catalog import entities, grants
from entities.store import actors, inbox
from entities.store.declarations import load_declaration, revision

pytestmark = pytest.mark.on_both_stores

ADA = {
    "name": "Ada",
    "values": ["care"],
    "grants": ["shell"],
    "mcp_servers": {"h": {"command": "x", "env": {"T": "${T}"}}},
}


@pytest.fixture
def put(store):
    return lambda document, role="operator", id="ada", base_dir="/a": store.write(
        entities.put, id, document, base_dir=base_dir, role=role
    )


async def test_what_was_read_can_be_put_back(put, store):
    assert await put(ADA) is True
    document, before = await store.read(entities.document, "ada"), await store.read(revision, "ada")
    assert document == {"id": "ada", **ADA}
    assert await store.read(grants.granted, "ada") == ["mcp:h", "shell"]
    for role in ("operator", "player"):
        assert await put(document, role, base_dir="/b") is False
    assert await store.read(revision, "ada") == before


async def test_it_can_be_put_back_after_its_server_was_removed(put, store, register):
    await register("find")
    await put({"grants": ["mcp:find"]})
    await store.write(grants.drop_server, "find")
    await put(await store.read(entities.document, "ada"))
    assert await store.read(grants.granted, "ada") == []


async def test_a_player_changes_the_persona_and_nothing_else(put, store):
    await put(ADA)
    await put({"name": "${POPULACE_TOKEN}", "personality": {"backstory": "New."}}, "player")
    changed = {"id": "ada", "name": "${POPULACE_TOKEN}", "personality": {"backstory": "New."}}
    assert await store.read(entities.document, "ada") == ADA | changed
    for key, value in {"grants": [], "extends": "t", "mcpServers": {}, "model": {"host": "h"}}.items():
        with pytest.raises(NotOperator, match=key):
            await put({"name": "X", key: value}, "player")
    with pytest.raises(NotOperator):
        await put({"name": "X"}, "guest")
    with pytest.raises(NotOperator):
        await put({"name": "X"}, "player", id="new")
    assert await store.read(entities.document, "ada") == ADA | changed


async def test_a_bad_declaration_is_refused(put, store):
    deep = {}
    for _ in range(500):
        deep = {"a": deep}
    for document, message in [
        ([], "a JSON object"),
        ({"id": "bob"}, "must be ada"),
        ({"nme": "A"}, "Did you mean `name`"),
        ({"grants": ["nothing"]}, "not a grant"),
        ({"name": "a\0"}, "NUL"),
        ({"values": ["\ud800"]}, "surrogate"),
        ({"cognition": {"temperature": float("nan")}}, "temperature"),
        ({"values": deep}, "nested more than"),
    ]:
        with pytest.raises(ConfigError, match=message):
            await put(document)
    with pytest.raises(ConfigError, match="not an id"):
        await put({}, id="../a\0")
    with pytest.raises(TooLarge):
        await put({"values": ["x" * 2**20]})
    with pytest.raises(NotFound):
        await store.read(entities.document, "ada")


async def test_a_declaration_is_measured_in_utf_8_and_its_grants_are_counted(put, monkeypatch):
    assert await put({"values": ["語" * 300_000]})
    with pytest.raises(TooLarge, match="1 MiB"):
        await put({"values": ["語" * 350_000]})
    monkeypatch.setattr(grants, "MAX_GRANTS", 1)
    await put({"grants": ["shell"]})
    with pytest.raises(TooLarge, match="grants at most"):
        await put({"grants": ["shell", "memory"]})


async def test_deleting_keeps_the_data_and_purging_does_not(put, store):
    def messages(tx):
        return tx.column("SELECT cancelling FROM inbox")

    await put(ADA)
    await store.write(
        inbox.enqueue, "entity/ada", "m", "message", {"text": "hi"}, Origin("p", "guest"), now=1
    )
    await store.write(entities.delete, "ada", purge=False)
    assert (await store.read(load_declaration, "ada"), await store.read(messages)) == (None, [1])
    with pytest.raises(NotFound):
        await store.write(entities.delete, "ada", purge=False)

    epoch = (await store.read(actors.find, "entity/ada"))["epoch"]
    await store.write(entities.delete, "ada", purge=True)
    assert await store.read(messages) == []
    assert (await store.read(actors.find, "entity/ada"))["epoch"] > epoch
    with pytest.raises(NotFound):
        await store.write(entities.delete, "ada", purge=True)
