"""What a fleet's size costs under `populace up`: Entities declared, awake at once, and woken in a crowd."""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil

from cluster.bench import model as bench_model
from cluster.bench import turn
from cluster.drill.figures import MIB, lines
from cluster.scripted import ScriptedServer
from entities.catalog.grants import announce_change
from entities.store.connecting import connect
from entities.store.database import Tx

PER_FILE = 1000
COPIES_AT_ONCE = 20_000
SAMPLES = 50
CHURNING = 10_000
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


async def scale(model_url: str, counts: Sequence[int]) -> None:
    """One fleet grows through these sizes. Its Entities are added straight to the store, as copies of one."""
    with turn.scratch() as folder:
        first = turn.declaration(model_url, "npc0") | {"runtime": {"isolation": "shared"}}
        async with turn.up(Path(folder), [first], {}) as (session, _):
            await turn.turn(session, "npc0")
            store, have = connect(Path(folder, "home"), None), 1
            for count in sorted(counts):
                for start in range(have, count, COPIES_AT_ONCE):
                    await store.write(_copy_first, range(start, min(start + COPIES_AT_ONCE, count)))
                ids = [f"npc{number}" for number in random.Random(0).sample(range(have, count), SAMPLES)]
                have = count
                await asyncio.sleep(turn.SETTLE_SECONDS)
                turn.show(f"{count:,}: a wake", [await turn.turn(session, id) for id in ids])
                turn.show(f"{count:,}: a turn", [await turn.turn(session, id) for id in ids])
                turn.show(f"{count:,}: the Fleet page", [await _fleet_page(session) for _ in range(SAMPLES)])
            await store.close()


def _copy_first(tx: Tx, numbers: range) -> None:
    columns = "name, declaration, source, base_dir, declared_grants"
    ids = [(f"npc{number}",) for number in numbers]
    tx.many(f"INSERT INTO entities (id, {columns}) SELECT ?, {columns} FROM entities WHERE id = 'npc0'", ids)
    tx.many("INSERT INTO grants SELECT ?, name FROM grants WHERE entity = 'npc0'", ids)
    announce_change(tx, [])


async def _fleet_page(session: aiohttp.ClientSession) -> float:
    """The two requests that it makes."""
    began = time.perf_counter()
    listed = await (await session.get("/api/entities?limit=51", raise_for_status=True)).json()
    ids = ",".join(entity["id"] for entity in listed["entities"][:50])
    await (await session.get(f"/api/overview?entities={ids}", raise_for_status=True)).read()
    return time.perf_counter() - began


async def churn(model_url: str, wakes: int) -> None:
    """Each turn is a wake and a sleep. It prints the larger host's private memory."""
    ids = [f"e{number}" for number in range(CHURNING)]
    runtime = {"runtime": {"isolation": "shared", "sleep_after_seconds": 0}}
    with turn.scratch() as folder:
        async with turn.up(Path(folder), (turn.declaration(model_url, id) | runtime for id in ids), {}) as (
            session,
            _,
        ):
            mib: list[float] = []
            for tenth in range(10):
                waiting = iter(range(tenth * wakes // 10, (tenth + 1) * wakes // 10))

                async def ask(numbers: Iterator[int]) -> None:
                    for number in numbers:
                        await turn.turn(session, ids[number % len(ids)])

                await asyncio.gather(*(ask(waiting) for _ in range(64)))
                hosts = [each for each in _cpu_seconds() if "".join(each.cmdline()).startswith("ray::Host")]
                mib.append(max(host.memory_full_info().uss for host in hosts) / MIB)
                print(
                    f"{(tenth + 1) * wakes // 10:,} wakes in {len(hosts)} hosts: {mib[-1]:.1f} MiB",
                    flush=True,
                )
            listed = (await (await session.get("/api/entities?limit=10000")).json())["entities"]
    print(
        f"{sum(entity['epoch'] for entity in listed):,} activations; the last over the second: {mib[-1] / mib[1]:.2f}"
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
    async with bench_model.process() as (url, _):
        if counts := [*filter(None, options.scale)]:
            await scale(url, counts)
        if options.churn:
            await churn(url, options.churn)


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} A size of 0 leaves that measure out.")
    parser.add_argument("--declared", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--scale", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--churn", type=int, default=100_000, help="Wakes and sleeps in shared hosts.")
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
