import asyncio
import itertools
import json
import os
import zipfile

import pytest

from cluster.in_process import local_fleet
from entities.base.errors import Conflict, UserError
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.capabilities.backup.restoring import restore
from entities.capabilities.backup.taking import take
from entities.store import schema
from entities.store.connecting import connect
from populace.testing import eventually
from tests.support.command import Command
from tests.support.stage import Stage


@pytest.mark.on_both_stores
async def test_a_backup_under_load_restores_on_the_other_store_with_every_acknowledged_message(
    stage, database_url, postgres, tmp_path, environ
):
    await stage.declare(grants=["memory", "journal"])
    await stage.declare("bo")
    await stage.use("remember", text="北京 is where Zoë lives")
    await stage.use("write_journal", content="dear diary")
    guest = await stage.headers_of("guest")
    (workspace := stage.site.home.folder("ada") / "workspace").mkdir()
    (workspace / os.fsdecode(b"run \xff%41.sh")).touch(0o750)
    (workspace / "python").symlink_to("/usr/bin/python3")
    acknowledged = []

    async def load(to):
        for number in itertools.count():
            await stage.send(f"{to} {number}", to, wait=0, conversation=f"c{number % 8}")
            acknowledged.append((to, f"{to} {number}"))
            await asyncio.sleep(0.02)

    loads = [asyncio.ensure_future(load(to)) for to in ("ada", "bo")]
    await eventually(lambda: len(acknowledged) > 30)
    at_start = list(acknowledged)
    assert "Entities: 2" in await Command.on(stage, database_url)("backup", "fleet.zip")
    assert len(acknowledged) > len(at_start) and not any(each.done() for each in loads)
    for each in loads:
        each.cancel()
    assert (tmp_path / "fleet.zip").stat().st_mode & 0o777 == 0o600

    home, url = Home(tmp_path / "new"), None if database_url else postgres.new_database() + "&schema=own"
    await Command(home.root, url)("restore", "fleet.zip")
    with pytest.raises(Conflict, match="not empty"):
        restore(home, {}, tmp_path / "fleet.zip")
    if url:
        with pytest.raises(Conflict, match="database"):
            restore(Home(tmp_path / "third"), {"POPULACE_DATABASE_URL": url}, tmp_path / "fleet.zip")
        assert os.listdir(tmp_path / "third") == []
    assert not home.read("url")
    async with local_fleet(home, Secrets(environ), environ, url) as fleet, Stage(fleet.site) as restored:
        await eventually(
            lambda: restored.site.store.read(
                lambda tx: not tx.one("SELECT 1 FROM inbox WHERE due_at IS NOT NULL")
            )
        )
        replies = [
            (to, event["reply"]) for to in ("ada", "bo") for event in await restored.events("turn_ended", to)
        ]
        assert all(replies.count((to, f"heard: {text}")) == 1 for to, text in at_start)
        assert (await restored.send("and on"))["reply"] == "heard: and on"
        assert (await restored.api("GET", "/api/entities/ada/memories", search="北京"))["memories"]
        assert (
            await restored.http.get("/api/entities/ada", headers=guest)
        ).is_success and restored.token == stage.token
        rows = await restored.site.store.read(
            lambda tx: tx.column("SELECT base_dir FROM entities ORDER BY id")
        )
        assert rows == [str(home.folder(id)) for id in ("ada", "bo")]
        actions = await restored.site.store.read(
            lambda tx: tx.column("SELECT action FROM audit ORDER BY number")
        )
        assert actions[-2:] == ["fleet.backed_up", "fleet.restored"]
    assert "dear diary" in (home.folder("ada") / "journal.md").read_text()
    assert (home.folder("ada") / "workspace" / os.fsdecode(b"run \xff%41.sh")).stat().st_mode & 0o777 == 0o750
    assert os.readlink(home.folder("ada") / "workspace/python") == "/usr/bin/python3"
    assert (home.root / "token").stat().st_mode & 0o777 == 0o600


async def test_a_fleet_of_an_older_release_is_backed_up_untouched_and_restored_into_this_one(
    tmp_path, monkeypatch
):
    (home := Home(tmp_path / "old")).create()
    store, every = connect(home.root, None), schema.migrations
    with monkeypatch.context() as patch:
        patch.setattr(
            schema, "migrations", lambda dialect, *own: {} if own else dict(list(every(dialect).items())[:18])
        )
        await store.write(schema.prepare, home)
    await store.write(schema.sign_home, home)
    await store.write(
        lambda tx: tx.script(
            "INSERT INTO entities (id, name, declaration, source, base_dir) VALUES ('ada', 'Ada', '{}', 'api', '/');\n"
            "INSERT INTO spend VALUES ('ada', 1, 'm', 1, 2, 3, 4, 0, 0, 0.5);"
        )
    )

    take(store, home, {}, tmp_path / "fleet.zip")
    restore(Home(tmp_path / "new"), {}, tmp_path / "fleet.zip")

    new = connect(tmp_path / "new", None)
    assert await store.read(schema.pending) and not await new.read(schema.pending)
    assert await new.read(lambda tx: tx.all("SELECT person, usd FROM spend")) == [{"person": "", "usd": 0.5}]
    await asyncio.gather(store.close(), new.close())


async def test_a_damaged_backup_restores_nothing(stage, tmp_path):
    await stage.declare()
    await stage.send()
    assert "in the home" in await Command.on(stage)("backup", "home/b.zip", code=2)
    await stage.fleet.close()
    take(stage.site.store, stage.site.home, {}, tmp_path / "fleet.zip")
    with zipfile.ZipFile(tmp_path / "fleet.zip") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    newer = json.dumps(json.loads(entries["backup.json"]) | {"migrations": [999]})
    for said, change in (
        ("not a whole backup", {"tables/events.jsonl": b""}),
        ("not a whole backup", {"home/../outside": b""}),
        ("newer populace", {"backup.json": newer}),
    ):
        with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
            for name, data in (entries | change).items():
                archive.writestr(name, data)
        with pytest.raises(UserError, match=said):
            restore(Home(tmp_path / "new"), {}, tmp_path / "bad.zip")
        assert os.listdir(tmp_path / "new") == [] and not (tmp_path / "outside").exists()
