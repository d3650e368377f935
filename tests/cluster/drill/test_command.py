import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest

from populace.testing import eventually
from tests.support.processes import is_alive

DRILL = [sys.executable, "-m", "populace", "drill"]


@pytest.fixture
def where(tmp_path):
    (tmp_path / "user").mkdir()
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("POPULACE_", "RAY_"))
    }
    return {"cwd": tmp_path, "env": inherited | {"HOME": str(tmp_path / "user")}, "text": True}


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--max-awake=0", "--max-awake"),
        ("--rate=nan", "--rate"),
        ("--remove=public", "drill_"),
        ("--out=a/b", "--out"),
    ],
)
def test_a_bad_option_is_refused_before_anything_starts(where, option, named):
    (where["cwd"] / "a").touch()
    ran = subprocess.run([*DRILL, option], capture_output=True, **where)
    assert ran.returncode == 2 and named in ran.stderr and "Starting" not in ran.stderr


@pytest.mark.ray
@pytest.mark.timeout(600)
def test_it_kills_each_kind_of_actor_on_a_private_ray_and_reports(where):
    (where["cwd"] / "tmp").mkdir()
    (where["cwd"] / ".env").touch()  # which no deployment would copy
    where["env"]["TMPDIR"] = str(where["cwd"] / "tmp")
    options = ["--entities=3", "--shared=1", "--messages=20", "--rate=4", "--faults=10", "--json"]
    ran = subprocess.run([*DRILL, *options], capture_output=True, **where)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    report = json.loads(ran.stdout)
    assert report["answered"] == 20 and report["peak_memory_mib"] > 50 and report["wakes"] > 3
    assert report["recovery_seconds"].keys() == {
        "entity",
        "host",
        "frozen host",
        "bridge",
        "supervisor",
        "mcp",
    }
    assert sorted(path.suffix for path in where["cwd"].glob("drill_*")) == [".html", ".json"]
    assert not (where["cwd"] / "user" / ".populace").exists()


@pytest.mark.ray
async def test_ctrl_c_leaves_no_process_folder_or_schema(where, postgres):
    def tables():
        with psycopg.connect(url) as database:
            sql = "SELECT DISTINCT schemaname FROM pg_tables WHERE schemaname !~ '^(pg_|information_)'"
            return [schema for (schema,) in database.execute(sql)]

    url = where["env"]["POPULACE_DATABASE_URL"] = postgres.new_database()
    log = where["cwd"] / "log"
    with log.open("w") as output:
        drill = subprocess.Popen([*DRILL, "--entities=1", "--rate=1", "--tools=0"], stderr=output, **where)
    try:
        await eventually(lambda: re.search(r", [1-9]\d* answered", log.read_text()) or drill.poll(), 240)
        assert tables() == re.findall(r"Starting (drill_\w+)", log.read_text())
        started = psutil.Process(drill.pid).children(recursive=True)
        folder = Path(started[0].environ()["RAY_TMPDIR"])
        assert (folder / "home").is_dir()
    finally:
        drill.send_signal(signal.SIGINT)
        code = await asyncio.to_thread(drill.wait, 120)
    assert code == 130 and "Traceback" not in log.read_text()
    assert tables() == [] and not folder.exists()
    await eventually(lambda: not any(map(is_alive, started)))
