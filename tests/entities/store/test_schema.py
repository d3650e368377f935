import pytest

from entities.base.errors import ConfigError
from entities.base.home import Home
from entities.store import schema
from entities.store.connecting import connect

pytestmark = pytest.mark.on_both_stores


def applied(tx):
    return tx.column("SELECT number FROM migrations ORDER BY number")


async def test_preparing_again_changes_nothing(site):
    fleet = await site.store.read(lambda tx: tx.all("SELECT * FROM fleet"))
    await site.store.write(schema.prepare, site.home)
    assert await site.store.read(lambda tx: tx.all("SELECT * FROM fleet")) == fleet
    assert await site.store.read(applied) == sorted(schema.migrations("sqlite"))


async def test_a_store_from_a_newer_release_is_refused_untouched(site):
    await site.store.write(lambda tx: tx.run("UPDATE migrations SET number = 999 WHERE number = 1"))
    before = await site.store.read(applied)
    with pytest.raises(ConfigError, match="newer populace"):
        await site.store.write(schema.prepare, site.home)
    assert await site.store.read(applied) == before


async def test_a_migration_that_fails_leaves_nothing_behind(site, monkeypatch):
    every = schema.migrations
    broken = every("sqlite") | {900: "CREATE TABLE half (a INTEGER);\nINSERT INTO nowhere VALUES (1);"}
    monkeypatch.setattr(schema, "migrations", lambda dialect, *own: every(dialect, *own) if own else broken)
    with pytest.raises(Exception, match="nowhere"):
        await site.store.write(schema.prepare, site.home)
    broken[900] = "CREATE TABLE half (a INTEGER);"
    await site.store.write(schema.prepare, site.home)
    assert (await site.store.read(applied))[-1] == 900


async def test_a_store_and_a_home_refuse_another(site, tmp_path):
    await site.store.write(schema.sign_home, site.home)
    (other := Home(tmp_path / "other")).create()
    with pytest.raises(ConfigError, match="not that fleet's home"):
        await site.store.write(schema.prepare, other)
    empty = connect(other.root, None)
    with pytest.raises(ConfigError, match="its store is empty"):
        await empty.write(schema.prepare, site.home)
    await empty.close()
