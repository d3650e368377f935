"""A broadcast to sleeping Entities, under `populace up`. It fails if any of them wakes, or does not hear it."""

import argparse
import asyncio
import time
from pathlib import Path
from statistics import median

from cluster.bench import turn
from cluster.scripted import ScriptedServer, Step

ROUNDS = 30
"""More than an Entity keeps, so the later ones also drop the oldest."""


async def run(entities: int, database_url: str | None) -> None:
    ids, seconds = [f"npc-{number}" for number in range(entities)], []
    async with ScriptedServer(lambda _: Step(text="So I heard.")) as model:
        with turn.scratch() as folder:
            declared = [turn.declaration(model.url, id) for id in ids]
            environ = {"POPULACE_DATABASE_URL": database_url} if database_url else {}
            async with turn.up(Path(folder), declared, environ) as (session, _):
                for number in range(ROUNDS):
                    body, began = (
                        {"text": f"Bridge {number} has burned.", "entities": ["npc-*"]},
                        time.perf_counter(),
                    )
                    async with session.post("/api/broadcast", json=body, raise_for_status=True) as response:
                        told = (await response.json())["told"]
                    seconds.append(time.perf_counter() - began)
                await asyncio.sleep(turn.SETTLE_SECONDS)
                async with session.get("/api/entities?limit=10000", raise_for_status=True) as response:
                    woken = sum(each["epoch"] > 0 for each in (await response.json())["entities"])
                await session.post(
                    f"/api/entities/{ids[-1]}/messages", json={"text": "Any news?", "wait": 60}
                )
    if woken or told != entities or f"Bridge {ROUNDS - 1} has burned." not in str(model.requests):
        raise RuntimeError(f"{told} were told and {woken} woke, or the last had not heard it.")
    print(f"{ROUNDS} broadcasts to {entities:,} sleepers: {median(seconds):.2f} s at the median,", end=" ")
    print(f"{max(seconds):.2f} s at most. None woke.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m cluster.bench.broadcast", description=__doc__)
    parser.add_argument("--entities", type=int, default=10_000)
    parser.add_argument("--database-url", help="an empty PostgreSQL database")
    given = parser.parse_args()
    asyncio.run(run(given.entities, given.database_url))
