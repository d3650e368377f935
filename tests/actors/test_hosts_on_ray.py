import asyncio
import os
import signal
from pathlib import Path

import pytest

import configs
from cluster.scripted import Step
from populace.testing import eventually
from tests.support.ray_fleet import RayFleet

pytestmark = pytest.mark.ray
TOWN = configs.folder() / "town"


async def test_the_town_lives_in_hosts_and_outlives_one_and_the_supervisor(tmp_path):
    ids = [f"baker-{number}" for number in range(1, 101)]
    async with RayFleet(tmp_path, defaults={"runtime": {"isolation": "shared", "max_hosts": 2}}) as fleet:
        for name in ("entities", "templates"):
            (tmp_path / "files" / name).symlink_to(TOWN / name)
        applied = await fleet.run("populace", "apply", "files")
        assert applied.returncode == 0, applied.stderr
        assert (await fleet.api("GET", "/api/entities"))["total"] == 1000
        assert {each["status"] for each in await asyncio.gather(*(fleet.send(to=id) for id in ids))} == {
            "done"
        }
        running = await fleet.actors()
        assert sorted(running) == ["host/head/0", "host/head/1", "supervisor", "surface/bridge/head"]
        first = await fleet.api("GET", "/api/entities/baker-1")
        assert first["pid"] == running[first["host"]]
        assert first["host"] in (await fleet.run("populace", "status", "baker-1")).stdout
        assert first["host"] in (await fleet.run("populace", "why", "baker-1")).stdout
        logs = Path(fleet.env["RAY_TMPDIR"]).glob(f"ray/session_latest/logs/worker-*-{first['pid']}.err")
        assert "[entity/baker-1] " in next(logs).read_text()

        fleet.script = Step(text="in good time", chunks=3, pace=0.5)
        sent = await asyncio.gather(*(fleet.send(to=id, wait=0) for id in ids))
        os.kill(first["pid"], signal.SIGKILL)
        for id, message in zip(ids, sent, strict=True):
            assert (await fleet.outcome(message, id))["reply"] == "in good time"
        assert len(await fleet.events("turn_ended", "baker-1")) == 2

        fleet.script = "again"
        epoch = (await fleet.api("GET", "/api/entities/baker-1"))["epoch"]
        os.kill(running["supervisor"], signal.SIGKILL)
        assert (
            (await fleet.send(to="guard-1"))["reply"] == (await fleet.send(to="baker-1"))["reply"] == "again"
        )
        assert (await fleet.api("GET", "/api/entities/baker-1"))["epoch"] == epoch

        await fleet.api("PUT", "/api/entities/baker-1/tools", {"grants": ["files"]})
        assert "read_file" in str(await fleet.api("GET", "/api/entities/baker-1/registry"))

        async def has_its_own():
            return "entity/baker-1" in await fleet.actors()

        await eventually(has_its_own)
