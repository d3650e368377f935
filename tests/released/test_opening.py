"""What each release stored opens whole. `fill.py` wrote the data, running on that release."""

import json
import re
import shutil
from pathlib import Path

import psycopg
import pytest

from cluster.in_process import Clock, LocalFleet
from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.catalog.opening import open_store
from entities.services.site import Services
from entities.store.connecting import connect
from tests.support import archives
from tests.support.stage import Stage

ADA = "/api/entities/ada"


@pytest.fixture(params=["af4f6c3"])
def data(request, tmp_path, database_url):
    name = "postgres" if database_url else "sqlite"
    shutil.unpack_archive(Path(__file__).parent / request.param / f"{name}.tar.xz", tmp_path / "old")
    return tmp_path / "old"


@pytest.fixture
async def opened(data, database_url, environ):
    if database_url:
        with psycopg.connect(database_url) as connection:
            connection.execute(re.sub(r"(?m)^\\.*", "", (data / "dump.sql").read_text()))
    home, fleet = Home(data / "home"), LocalFleet()
    await open_store(store := connect(home.root, database_url), home)
    await store.write(lambda tx: tx.run("DELETE FROM surfaces"))
    fleet.site = Services(home, store, Secrets(environ), fleet, environ, Clock())
    async with Stage(fleet.site) as stage:
        yield stage
    await store.close()


async def holds_everything(stage, seen):
    events = await stage.events()
    assert [{key: event[key] for key in old} for event, old in zip(events, seen["events"])] == seen["events"]  # noqa: B905
    for path, text in {
        "memories": "Heron",
        "reminders": "tea",
        "routines": "Read it",
        "world": "Plans",
        "recordings": '"number": 1',
    }.items():
        assert text in json.dumps(await stage.api("GET", f"{ADA}/{path}")), path
    assert (await stage.api("GET", f"/code-tasks/{seen['goal']}"))["objective"] == "Fix the parser."
    (sent,) = [event for event in events if event.get("files")]
    file = await stage.http.get(f"{ADA}/events/{sent['seq']}/files/{sent['files'][0]['id']}")
    assert file.content == b"the contract"
    assert archives.entries((await stage.http.get(f"{ADA}/recordings/1/zip")).content)


@pytest.mark.on_both_stores
async def test_a_home_and_its_store_open_whole(opened, data, tmp_path):
    stage, seen = opened, json.loads((data / "seen.json").read_text())
    await holds_everything(stage, seen)
    assert "contract.txt" in (await stage.http.get(f"{ADA}/events", headers=seen["guest"])).text
    assert '"has_auth": true' in json.dumps(await stage.api("GET", "/api/mcp-servers"))

    await archives.apply(stage, tmp_path / "fleet", {"default.yaml": {"inference": stage.inference}})
    assert (await stage.use("read_file", path="note.txt"))["text"].endswith(
        "kept"
    )  # `allow_local` granted this
    assert "A calm day." in (await stage.use("read_journal"))["text"]
    assert "use set_reminder" in json.dumps(stage.model.requests[-1])
    assert "Heron" in (await stage.use("recall", query="boat"))["text"]
    assert (await stage.use_json("ar_world", command="undo"))["applied"]
    await stage.declare("gone", restore=True)
    assert (await stage.events("message", "gone"))[0]["text"] == "last words"


async def test_an_export_is_imported_whole(stage, data):
    await archives.imported(stage, (data / "export.zip").read_bytes())
    await holds_everything(stage, json.loads((data / "seen.json").read_text()))
    assert "sandbox" in (await stage.api("GET", f"{ADA}/tools"))["grants"]
