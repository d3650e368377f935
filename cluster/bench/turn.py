"""Turn time, wake time and memory of one Entity under `populace up`, through the bridge.

A turn is a message, a streamed call to `current_time` and a reply of 40 chunks, from a model that answers at once.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
import psutil

from cluster.scripted import ScriptedServer, Step

REPLY = "word " * 40
SETTLE_SECONDS = 3.0
"""Long enough for Ray to start a spare worker."""


def script(body: dict[str, Any]) -> Step:
    if body["messages"][-1]["role"] == "tool":
        return Step(text=REPLY, chunks=40)
    return Step(calls=[("current_time", {})])


@asynccontextmanager
async def fleet(model_url: str, ids: list[str], **environ: str) -> AsyncIterator[aiohttp.ClientSession]:
    """A throwaway fleet of these Entities, and a session with its bridge."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        inference = {"provider": "openai", "base_url": model_url, "model": "scripted"}
        entities = (json.dumps({"id": id, "grants": ["current_time"], "inference": inference}) for id in ids)
        (file := Path(folder, "entities.yaml")).write_text("\n---\n".join(entities), encoding="utf-8")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("POPULACE_")}
        up = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "populace", "up", file, "--port", "0", "--no-dashboard"),
            env=inherited | {"POPULACE_HOME": f"{folder}/home", "RAY_TMPDIR": folder} | environ,
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            assert up.stdout
            await up.stdout.readuntil(b"The fleet is up")
            url, token = (
                Path(folder, "home", name).read_text(encoding="utf-8").strip() for name in ("url", "token")
            )
            async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"}) as session:
                await asyncio.sleep(SETTLE_SECONDS)
                yield session
        finally:
            if up.returncode is None:
                up.terminate()
            await up.wait()


async def turn(session: aiohttp.ClientSession, id: str) -> float:
    """Seconds from sending a message to its checked reply."""
    began = time.perf_counter()
    async with session.post(
        f"/api/entities/{id}/messages", json={"text": "What time is it?", "wait": 120}
    ) as response:
        answer = await response.json()
    if answer.get("reply") != REPLY:
        raise RuntimeError(f"wrong reply: {answer}")
    return time.perf_counter() - began


async def wakes(session: aiohttp.ClientSession, count: int) -> list[float]:
    times = []
    for _ in range(count):
        (await session.post("/api/entities/one/sleep")).release()
        await asyncio.sleep(SETTLE_SECONDS)
        times.append(await turn(session, "one"))
    return times


def show(measure: str, seconds: list[float]) -> None:
    low, middle, high = (1000 * value for value in (min(seconds), median(seconds), max(seconds)))
    print(f"{measure:34} {middle:7.1f} ms   ({low:.1f} to {high:.1f}, n={len(seconds)})", flush=True)


async def run(wake_count: int, crowd: int) -> None:
    many = [f"e{number}" for number in range(crowd)]
    async with ScriptedServer(script, record=False) as model:
        async with fleet(model.url, ["one", *many]) as session:
            await turn(session, "one")
            await asyncio.sleep(SETTLE_SECONDS)
            times = [await turn(session, "one") for _ in range(204)]
            show("warm turn, turns 2 to 21", times[:20])
            show("warm turn, around turn 200", times[-10:])
            pid = (await (await session.get("/api/entities/one")).json())["pid"]
            print(
                f"{'private memory, after 205 turns':34} {psutil.Process(pid).memory_full_info().uss / 2**20:7.1f} MiB"
            )
            show("asleep to reply, on a spare worker", await wakes(session, wake_count))

            async def talk(id: str, turns: int) -> None:
                for _ in range(turns):
                    await turn(session, id)

            await asyncio.gather(*(talk(id, 1) for id in many))
            await asyncio.sleep(SETTLE_SECONDS)
            began = time.perf_counter()
            await asyncio.gather(*(talk(id, 20) for id in many))
            print(
                f"{f'{crowd} Entities at once':34} {20 * crowd / (time.perf_counter() - began):7.1f} turns/s",
                flush=True,
            )
        async with fleet(model.url, ["one"], POPULACE_SPARE_WORKERS="0") as session:
            await wakes(session, 3)  # uses up the workers that Ray starts with
            show("asleep to reply, cold", await wakes(session, wake_count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wakes", type=int, default=7)
    parser.add_argument("--entities", type=int, default=32)
    arguments = parser.parse_args()
    asyncio.run(run(arguments.wakes, arguments.entities))


if __name__ == "__main__":
    main()
