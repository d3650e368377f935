import asyncio
import json
import os
import subprocess
import sys
from zipfile import ZipFile

import pytest

from entities.catalog.apply import apply
from entities.catalog.files import load
from entities.store import schema
from tests.support.ray_fleet import RayFleet


@pytest.fixture
def populace(tmp_path, environ):
    async def run(*arguments, **variables):
        done = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-m", "populace", *arguments],
            env=environ | {name: str(value) for name, value in variables.items()},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stderr if done.returncode else done.stdout

    return run


@pytest.mark.ray
async def test_from_a_stopped_fleet_on_sqlite_to_a_running_one_on_postgres_and_on(
    stage, populace, postgres, tmp_path
):
    await stage.declare(grants=["memory"])
    await stage.use("remember", text="Ada likes tea")
    code, output = await populace("export", "ada", POPULACE_HOME=await signed(stage.site))
    assert (code, output.split(" (")[0]) == (0, "Exported ada to ada.populace.zip")
    assert (tmp_path / "ada.populace.zip").stat().st_mode & 0o777 == 0o600

    (folder := tmp_path / "cluster").mkdir()
    async with RayFleet(folder, env={"POPULACE_DATABASE_URL": postgres.new_database()}) as fleet:
        there = {"POPULACE_HOME": fleet.home}
        code, output = await populace("import", "ada.populace.zip", "--json", **there)
        assert code == 0, output
        assert json.loads(output)["rows"]["memories"] == 1
        code, output = await populace("import", "ada.populace.zip", **there)
        assert code == 2 and "--replace" in output
        assert (await fleet.send("still there?"))["reply"] == "heard: still there?"
        assert (await populace("export", "ada", "-o", "again.zip", **there))[0] == 0
        events = len(await fleet.events())

    code, output = await populace("import", "again.zip", POPULACE_HOME=tmp_path / "new")
    assert code == 0 and "not running" in output and f"events: {events}," in output


async def test_a_stopped_fleet_exported_from_another_folder_masks_its_own_secrets(stage, populace, tmp_path):
    (folder := tmp_path / "fleet").mkdir()
    (folder / ".env").write_text("T=named-value-1")
    bo = {"grants": ["memory"], "inference": stage.inference, "tools": {"execution": {"env": {"T": "${T}"}}}}
    (folder / "bo.yaml").write_text(json.dumps(bo | {"name": "Bo"}))
    await apply(stage.site.store, load([folder], tmp_path))
    await stage.use("remember", to="bo", text="the token is named-value-1")
    assert (await populace("export", "bo", POPULACE_HOME=await signed(stage.site)))[0] == 0
    with ZipFile(tmp_path / "bo.populace.zip") as archive:
        everything = b"".join(map(archive.read, archive.namelist()))
    assert b"the token is" in everything and b"named-value-1" not in everything


async def signed(site):
    await site.store.write(schema.sign_home, site.home)
    return site.home.root


async def test_mistakes_get_a_message_and_leave_nothing(populace, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for said, arguments in {
        "--force": ("export", "ada", "notes.txt"),
        "No fleet was started": ("export", "ada"),
        "not a whole archive": ("import", "notes.txt"),
        "Can't read": ("import", "absent.zip"),
    }.items():
        code, output = await populace(*arguments, POPULACE_HOME=tmp_path / "home")
        assert code == 2 and said in output
    assert sorted(os.listdir(tmp_path)) == ["notes.txt", "user"]
