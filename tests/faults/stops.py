"""Stops `populace up` with SIGTERM again and again, under load: `python -m tests.faults.stops TIMES [SEED]`.

Each stop comes at another moment, and one in five while the fleet starts. It must end within a minute and leave no
process. In the end, each message that was accepted must have been answered.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

from cluster.scripted import Step
from populace.testing import eventually
from tests.support.ray_fleet import RayFleet

ENTITIES = {"ada": "actor", "bo": "actor", "cy": "shared", "di": "shared"}


async def talk(fleet, to, accepted):
    with suppress(httpx.HTTPError):
        while True:
            sent = await fleet.http.post(f"/api/entities/{to}/messages", json={"text": "Hello", "wait": 1})
            if sent.is_success:
                accepted.append((to, sent.json()["id"]))
            await asyncio.sleep(0.2)


async def stop_once(fleet, chance, accepted):
    """The seconds that it took."""
    if chance.random() < 0.2:
        starting = asyncio.create_task(fleet.start())
        await asyncio.sleep(chance.uniform(0.05, 6))
        load = [starting]
    else:
        await fleet.start()
        load = [asyncio.create_task(talk(fleet, to, accepted)) for to in ENTITIES]
        await asyncio.sleep(chance.uniform(0, 3))
    began = time.monotonic()
    fleet.process.terminate()
    try:
        await eventually(lambda: fleet.process.poll() is not None and not fleet.processes(), 60)
    except BaseException:
        print(fleet.log.read_text(), fleet.processes())
        raise
    for task in load:
        task.cancel()
    await asyncio.gather(*load, return_exceptions=True)
    return time.monotonic() - began


async def main(times, seed=0):
    accepted, seconds, chance = [], [], random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        async with RayFleet(Path(folder)) as fleet:
            fleet.script = lambda _: Step(text="one two three", chunks=3, pace=0.1)
            for id, isolation in ENTITIES.items():
                await fleet.declare(id, runtime={"isolation": isolation})
            await fleet.stop()
            for number in range(1, times + 1):
                seconds.append(await stop_once(fleet, chance, accepted))
                print(f"{number}: {seconds[-1]:.1f} s, exit code {fleet.process.returncode}", flush=True)
                if fleet.process.returncode:
                    print(fleet.log.read_text(), flush=True)
            await fleet.start()
            for to, id in accepted:
                assert (await fleet.api("GET", f"/api/entities/{to}/messages/{id}?wait=60"))[
                    "status"
                ] == "done"
    print(
        f"{len(accepted)} messages. A stop took {statistics.median(seconds):.1f} s, and {max(seconds):.1f} at most."
    )


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
