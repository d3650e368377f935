"""A throwaway fleet under `populace up`, and one checked, streamed turn through its bridge."""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
import psutil

from cluster.bench.work import CHUNKS, Failed, Question, Timing, check
from cluster.scripted import MODEL, Step

SETTLE_SECONDS = 3.0
"""Long enough for Ray to start a spare worker."""
STOP_SECONDS = 60.0


def script(body: dict[str, Any]) -> Step:
    """What `turn` expects of a `ScriptedServer`."""
    if body["messages"][-1]["role"] == "tool":
        return Step(text=Question().reply, chunks=CHUNKS)
    return Step(calls=[(Question().tool, {})])


def declaration(model_url: str, id: str) -> dict[str, Any]:
    inference = {"provider": "openai", "base_url": model_url, "model": MODEL}
    return {"id": id, "grants": ["current_time"], "inference": inference}


def scratch() -> tempfile.TemporaryDirectory[str]:
    """Its name is short, since Ray puts sockets there."""
    return tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True)


@asynccontextmanager
async def up(
    folder: Path, entities: Iterable[Mapping[str, Any]], environ: Mapping[str, str]
) -> AsyncIterator[tuple[aiohttp.ClientSession, int]]:
    """A session with the bridge of a fleet whose home is `folder/home`, and the process id of its `up`."""
    (file := folder / "entities.yaml").write_text("\n---\n".join(map(json.dumps, entities)), encoding="utf-8")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("POPULACE_")}
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "populace", "up", file, "--port", "0", "--no-dashboard"),
        env={**inherited, "POPULACE_HOME": f"{folder}/home", "RAY_TMPDIR": str(folder), **environ},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert child.stdout
        try:
            await child.stdout.readuntil(b"The fleet is up")
        except asyncio.IncompleteReadError:
            raise Failed("`populace up` ended before the fleet was up") from None
        url, token = (
            (folder / "home" / name).read_text(encoding="utf-8").strip() for name in ("url", "token")
        )
        headers, unlimited = {"Authorization": f"Bearer {token}"}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(url, headers=headers, connector=unlimited) as session:
            await asyncio.sleep(SETTLE_SECONDS)
            yield session, child.pid
    finally:
        await _stop(child)


async def _stop(child: asyncio.subprocess.Process) -> None:
    with suppress(psutil.NoSuchProcess, ProcessLookupError):
        started = [psutil.Process(child.pid), *psutil.Process(child.pid).children(recursive=True)]
        child.terminate()
        with suppress(TimeoutError):
            await asyncio.wait_for(child.wait(), STOP_SECONDS)
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    await child.wait()


@asynccontextmanager
async def fleet(model_url: str, ids: list[str], **environ: str) -> AsyncIterator[aiohttp.ClientSession]:
    """A throwaway fleet of these Entities, and a session with its bridge."""
    with scratch() as folder:
        async with up(Path(folder), (declaration(model_url, id) for id in ids), environ) as (session, _):
            yield session


async def ask(session: aiohttp.ClientSession, id: str, question: Question) -> Timing:
    body = {"model": id, "stream": True, "messages": [{"role": "user", "content": question.text}]}
    began, first, reply = time.perf_counter(), 0.0, ""
    async with session.post(
        "/v1/chat/completions", json=body, headers={"X-Populace-Conversation": "main"}
    ) as response:
        if response.status != 200:
            raise Failed(f"the bridge answered {response.status}: {await response.text()}")
        async for line in response.content:
            if line.startswith(b"data: {"):
                if "error" in (chunk := json.loads(line[6:])):
                    raise Failed(f"turn {question.number} of {id} failed: {chunk['error']['message']}")
                if text := chunk["choices"][0]["delta"].get("content"):
                    first, reply = first or time.perf_counter(), reply + text
    timing = Timing(time.perf_counter() - began, first - began)
    check(question, reply)
    return timing


async def turn(session: aiohttp.ClientSession, id: str) -> float:
    """Seconds from sending a message to its checked reply."""
    return (await ask(session, id, Question())).seconds


def show(measure: str, seconds: list[float]) -> None:
    low, middle, high = (1000 * value for value in (min(seconds), median(seconds), max(seconds)))
    print(f"{measure:34} {middle:7.1f} ms   ({low:.1f} to {high:.1f}, n={len(seconds)})", flush=True)
