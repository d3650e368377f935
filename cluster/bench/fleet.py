"""What a fleet's size costs under `populace up`: Entities declared, awake at once, and woken in a crowd."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from cluster.bench import turn
from cluster.drill.figures import MIB, lines
from cluster.scripted import ScriptedServer

PER_FILE = 1000
POPULACE = (sys.executable, "-m", "populace")


class Load(NamedTuple):
    processes: int
    mib: float
    """Private memory."""
    cpu_percent: float
    """Of one core."""


def _cpu_seconds() -> dict[psutil.Process, float]:
    used = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            used[process] = sum(process.cpu_times()[:2])
    return used


async def at_rest(seconds: float) -> Load:
    """Of everything that this process has started, Ray included."""
    await asyncio.sleep(turn.SETTLE_SECONDS)
    before = _cpu_seconds()
    await asyncio.sleep(seconds)
    after, memory = _cpu_seconds(), 0
    for process in after:
        with suppress(psutil.Error):
            memory += process.memory_full_info().uss
    cpu = sum(used - before.get(process, 0) for process, used in after.items())
    return Load(len(after), memory / MIB, 100 * cpu / seconds)


def write_entities(folder: Path, count: int) -> None:
    for first in range(0, count, PER_FILE):
        entities = (
            f"id: npc{n}\nname: Villager {n}\npersonality: {{backstory: Lives at {n}.}}\ngrants: [current_time]\n"
            for n in range(first, min(first + PER_FILE, count))
        )
        (folder / f"from{first}.yaml").write_text("---\n".join(entities), encoding="utf-8")


async def declared(model_url: str, count: int, idle_seconds: float) -> None:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        write_entities(Path(folder), count)
        async with turn.fleet(model_url, ["one"]) as session:
            url = (await session.get("/health")).url.origin()
            token = session.headers["Authorization"].removeprefix("Bearer ")
            before, began = await at_rest(idle_seconds), time.perf_counter()
            await asyncio.to_thread(
                subprocess.run,
                [*POPULACE, "apply", folder],
                env=os.environ | {"POPULACE_URL": str(url), "POPULACE_TOKEN": token},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            seconds, after = time.perf_counter() - began, await at_rest(idle_seconds)
            if (total := (await (await session.get("/api/entities?limit=1")).json())["total"]) != count + 1:
                raise RuntimeError(f"the fleet has {total} Entities")
    print(
        f"{count:,} declared: applied in {seconds:.1f} s, {after.processes - before.processes:+} processes, "
        f"{after.mib - before.mib:+.0f} MiB, idle CPU from {before.cpu_percent:.1f}% to {after.cpu_percent:.1f}%",
        flush=True,
    )


async def awake(model_url: str, count: int, idle_seconds: float) -> None:
    ids = [f"e{number}" for number in range(count)]
    async with turn.fleet(model_url, ids) as session:
        defaults = {"kind": "defaults", "path": "default.yaml", "text": f"runtime: {{max_awake: {count}}}"}
        (await session.post("/api/apply", json={"base_dir": "/", "files": [defaults]})).raise_for_status()
        before, began = await at_rest(idle_seconds), time.perf_counter()
        for first in range(0, count, 10):  # ten at a time, so that no turn outwaits its request
            await asyncio.gather(*(turn.turn(session, id) for id in ids[first : first + 10]))
        seconds, after = time.perf_counter() - began, await at_rest(idle_seconds)
        listed = (await (await session.get("/api/entities?limit=10000")).json())["entities"]
    print(
        f"{len({entity['pid'] for entity in listed if entity['state'] == 'awake'})} of {count} awake at once: "
        f"answered in {seconds:.1f} s, {(after.mib - before.mib) / count:.0f} MiB each, {after.mib:.0f} MiB in all, "
        f"idle CPU from {before.cpu_percent:.1f}% to {after.cpu_percent:.1f}%",
        flush=True,
    )


def sleepers(count: int, places: int) -> None:
    plan = {"entities": count, "messages": count, "max-awake": places, "rate": 0, "skew": 0, "tools": 0}
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        options = [f"--{name}={value}" for name, value in plan.items()]
        drill = [*POPULACE, "drill", "--local", "--json", "--timeout=900", f"--out={folder}", *options]
        report = json.loads(subprocess.run(drill, stdout=subprocess.PIPE, check=False).stdout)
    print(f"{count} sleepers messaged at once, with max_awake {places}:", *lines(report), sep="\n  ")
    if not report["passed"]:
        sys.exit(1)


async def run(options: argparse.Namespace) -> None:
    async with ScriptedServer(turn.script, record=False) as model:
        for count in filter(None, options.declared):
            await declared(model.url, count, options.idle_seconds)
        if options.awake:
            await awake(model.url, options.awake, options.idle_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} A size of 0 leaves that measure out.")
    parser.add_argument("--declared", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--awake", type=int, default=100)
    parser.add_argument("--sleepers", type=int, default=300)
    parser.add_argument("--max-awake", type=int, default=30, help="For the sleepers.")
    parser.add_argument("--idle-seconds", type=float, default=15)
    options = parser.parse_args()
    asyncio.run(run(options))
    if options.sleepers:
        sleepers(options.sleepers, options.max_awake)


if __name__ == "__main__":
    main()
