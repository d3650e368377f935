import json
import os
import stat
from zipfile import ZipInfo

import pytest

from entities.capabilities.archive import mover
from populace.testing import eventually
from tests.support.archives import altered, entries, exported, manifest, refused


def link(name):
    entry = ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.fixture
async def archive(stage):
    """Afterwards the Entity must be as it was, though each test asks to replace it."""
    await stage.declare()
    await stage.send("one")
    archive = await exported(stage)
    await stage.send("two")
    (folder := stage.site.home.folder("ada")).mkdir(parents=True, exist_ok=True)
    (folder / "kept.txt").touch()
    before = await stage.events()
    yield archive
    assert await stage.events() == before and (folder / "kept.txt").exists()
    assert (await stage.send("three"))["status"] == "done"
    await eventually(lambda: not os.listdir(stage.site.home.root / "moving"))


async def test_nothing_lands_outside_the_folder(stage, archive, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for changes in (
        {"files/../../../../outside/a": ""},
        {f"files/{outside}/a": ""},
        {link("files/a"): str(outside)},
        {link("files/a"): "../new"},
        {link("files/a/b"): "../..", "files/a/c": ""},
        {link("files/a"): ".", link("files/b"): "a/.."},
        {link("files/a/up"): "..", link("files/a/up/b"): ".."},
        {link("files/a"): "b", "files/a/c": "", "files/b/": ""},
        {"files/a": "", "files/a/b": ""},
        {"files/" + "a" * 300: ""},
        {link("files/a"): ""},
    ):
        assert (await refused(stage, altered(archive, changes), replace=True)).startswith(
            "400 In the archive"
        )
    assert "entity" in await refused(stage, altered(archive, entity="../outside"))
    assert not os.listdir(outside)


async def test_what_is_no_whole_archive_of_this_release_is_refused(stage, archive):
    known = manifest(archive)
    broken = known["blueprint"] | {"declaration": {"cognition": {"max_steps": "many"}}}
    for reason, given in (
        ("not a whole archive", b""),
        ("not a whole archive", archive[: len(archive) // 2]),
        ("not a whole archive", archive[10:]),
        ("damaged", altered(archive, {"manifest.json": "[" * 100_000})),
        ("newer populace", altered(archive, format=2, blueprint=None)),
        ("newer populace", altered(archive, migrations=[*known["migrations"], 999])),
        ("413 The archive unpacks", altered(archive, {"files/zeros": bytes(70 * 2**20)})),
        ("does not fit", altered(archive, tables={"tokens": {"columns": ["id"], "rows": 1}})),
        ("does not fit", altered(archive, tables={"events": {"columns": ['seq") --'], "rows": 1}})),
        ("cognition.max_steps", altered(archive, blueprint=broken)),
    ):
        assert reason in await refused(stage, given, replace=True)


@pytest.mark.on_both_stores
async def test_bad_rows_undo_the_whole_import(stage, archive):
    first, *rest = entries(archive)["tables/events.jsonl"].decode().splitlines(keepends=True)
    for reason, line in (
        ("events is damaged", ""),
        ("events is damaged", first.replace("entity/ada", "entity/bob")),
        ("events is damaged", json.dumps(["entity/ada", "one", *json.loads(first)[2:]]) + "\n"),
        ("store refused", rest[0]),
    ):
        changed = altered(archive, {"tables/events.jsonl": "".join([*rest, line])})
        assert reason in await refused(stage, changed, replace=True)


async def test_an_import_gives_way_before_sqlite_would_take_it_for_frozen(stage, archive, monkeypatch):
    monkeypatch.setattr(mover, "SQLITE_SECONDS", 0)
    assert "Stop the fleet" in await refused(stage, archive, replace=True)
