"""What `deploy` finds out about a node and about the store. This process stands for the node."""

import subprocess
from pathlib import Path

import pytest

from actors import release
from cluster.deploy import checks, database
from cluster.deploy.rehearsal import rehearse
from entities.base.errors import ConfigError
from entities.base.home import Home
from entities.catalog.apply import apply
from entities.catalog.files import load
from entities.catalog.opening import open_store
from entities.runtime.placement import Node, Plan
from entities.store.connecting import connect
from tests.support.programs import need

NODES = [Node(id, id, 2**34) for id in "ab"]


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


@pytest.fixture
async def inspect(site, database_url, monkeypatch):
    monkeypatch.setenv("POPULACE_DATABASE_URL", database_url)
    monkeypatch.setenv("POPULACE_SECRET_KEY", "the key")
    monkeypatch.setenv("MODEL_KEY", "sk-1")
    expected = {
        "same": {"POPULACE_SECRET_KEY": ("the key", None)},
        "variables": {"MODEL_KEY": "ada.yaml:3"},
        "own_url": None,
        "postgres": True,
        "fleet": await site.store.read(checks.fleet_id),
    }

    def inspect(**changes):
        with checks.Note(site.home, **expected | changes) as note:
            assert Path(note).stat().st_mode & 0o077 == 0
            return checks.inspect(note, release.installed())

    return inspect


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("POPULACE_SECRET_KEY", "another", "its POPULACE_SECRET_KEY differs"),
        ("POPULACE_SECRET_KEY", "", "its POPULACE_SECRET_KEY differs"),
        ("MODEL_KEY", "", "MODEL_KEY is not set, and ada.yaml:3 needs it"),
        ("POPULACE_DATABASE_URL", "", "its POPULACE_DATABASE_URL is not set"),
        ("POPULACE_DATABASE_URL", "postgresql://me:hunter2@/db?host=/nowhere", "it can't open the store"),
    ],
)
def test_a_setting_that_differs_is_named_without_its_value(inspect, monkeypatch, name, value, problem):
    assert inspect() == []
    monkeypatch.setenv(name, value)
    (found,) = inspect()
    assert problem in found
    assert not any(secret in found for secret in ("hunter2", "the key", "another"))


def test_another_store_counts_only_if_the_home_does_not_name_its_own(
    inspect, postgres, database_url, monkeypatch
):
    monkeypatch.setenv("POPULACE_DATABASE_URL", postgres.new_database())
    assert inspect() == ["its POPULACE_DATABASE_URL leads to another store than this node's."]
    assert inspect(own_url=database_url) == []


def test_another_release_and_a_home_that_is_not_shared_are_found(tmp_path):
    note = str(tmp_path / "note")
    assert "and this is 9.9" in checks.inspect(note, "9.9")[0]
    assert f"does not share the home {tmp_path}" in checks.inspect(note, release.installed())[0]


async def test_too_few_connections_are_refused_with_the_number_that_fits(site, database_url):
    assert not database.is_pooled(database_url)
    with pytest.raises(ConfigError, match=r"may need 412 .* allows 297\. .*max_awake to 142\."):
        await site.store.read(database.check_connections, NODES, 200)
    await site.store.read(database.check_connections, NODES, 142)


async def test_a_rehearsal_leaves_nothing_and_a_schema_holds_a_fleet_of_its_own(site, database_url, tmp_path):
    (tmp_path / "ada.yaml").write_text("name: Ada\nruntime: {node_labels: {zone: c}}")
    (home := Home(tmp_path / "second")).create()
    store = connect(home.root, f"{database_url}&schema=second")
    try:
        rehearsal = await rehearse(store, home, load([Path("ada.yaml")], tmp_path), prune=False)
        assert rehearsal.changes.entities("added") == ["ada"]
        assert "no node has the labels zone=c" in next(rehearsal.unplaceable(Plan(NODES)))
        assert await store.read(lambda tx: tx.value("SELECT current_schema()")) is None

        await open_store(store, home)
        assert await store.read(checks.fleet_id) not in (None, await site.store.read(checks.fleet_id))
    finally:
        await store.close()


async def test_a_fleet_that_is_restored_as_the_manual_says_has_its_entities(
    site, database_url, postgres, tmp_path
):
    (tmp_path / "ada.yaml").write_text("name: Ada")
    bundle, dump, restored_url = (
        load([Path("ada.yaml")], tmp_path),
        tmp_path / "dump",
        postgres.new_database(),
    )
    await open_store(site.store, site.home)
    await apply(site.store, bundle)
    subprocess.run([need("pg_dump"), "--format=custom", f"--file={dump}", database_url], check=True)
    subprocess.run([need("pg_restore"), "--no-owner", f"--dbname={restored_url}", dump], check=True)
    store = connect(site.home.root, restored_url)
    try:
        rehearsal = await rehearse(store, site.home, bundle, prune=False)
        assert (rehearsal.migrations, rehearsal.changes.unchanged) == ([], 1)
        with pytest.raises(ConfigError, match="is not that fleet's home"):
            await rehearse(store, Home(tmp_path), bundle, prune=False)
    finally:
        await store.close()
