"""Routines on sleeping Entities, all due in the same minute, while a person talks to an Entity that is awake.

Each run is one turn with a model that answers at once, and is checked to have happened exactly once.
"""

import argparse
import asyncio
import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import aiohttp

from cluster.bench import turn
from cluster.scripted import ScriptedServer, Step, words

SET_UP = "Set up your routines."
FAR_OFF = "every 300 days"
SET_UP_AT_ONCE = 4
SECONDS_TO_MOVE_ONE = 0.025
TALK_EVERY_SECONDS = 0.5
TIMEOUT_SECONDS = 1200


class Script:
    def __init__(self, each: int) -> None:
        self.each = each
        self.runs: Counter[str] = Counter()

    def __call__(self, body: dict[str, Any]) -> Step:
        text = words(body["messages"][-1])
        if text == SET_UP:
            made = (
                {"name": f"r{n}", "description": "Report.", "schedule": FAR_OFF} for n in range(self.each)
            )
            return Step(calls=[("create_automation", arguments) for arguments in made])
        if text.startswith("[Your routine"):
            self.runs[text] += 1
            return Step(text="Nothing new.")
        return turn.script(body)


async def api(session: aiohttp.ClientSession, method: str, path: str, body: Any = None) -> Any:
    async with session.request(method, f"/api/entities/{path}", json=body, raise_for_status=True) as response:
        return await response.json()


async def set_up(session: aiohttp.ClientSession, ids: list[str]) -> float:
    """Return when the routines are due."""
    paths: list[str] = []

    async def prepare(id: str) -> None:
        await api(session, "PUT", f"{id}/tools", {"grants": ["automations"]})
        await api(session, "POST", f"{id}/messages", {"text": SET_UP, "wait": 120})
        await api(session, "POST", f"{id}/sleep")
        made = (await api(session, "GET", f"{id}/routines"))["routines"]
        paths.extend(f"{id}/routines/{each['id']}" for each in made)

    for first in range(0, len(ids), SET_UP_AT_ONCE):
        await asyncio.gather(*map(prepare, ids[first : first + SET_UP_AT_ONCE]))
    due = ((time.time() + turn.SETTLE_SECONDS + SECONDS_TO_MOVE_ONE * len(paths)) // 60 + 1) * 60
    at = datetime.fromtimestamp(due, UTC)
    for path in paths:
        if (await api(session, "PATCH", path, {"schedule": f"{at.minute} {at.hour} * * *"}))[
            "next_at"
        ] != due:
            raise RuntimeError("The minute passed before all routines were moved to it.")
    return due


async def last_delivery(session: aiohttp.ClientSession, id: str, count: int) -> float:
    while True:
        events = (await api(session, "GET", f"{id}/events?limit=10000&conversation=main"))["events"]
        times: list[float] = [event["at"] for event in events if event["type"] == "notice"]
        if len(times) > count:
            raise RuntimeError(f"{id} delivered {len(times)} results of {count} routines.")
        if len(times) == count:
            return max(times)
        await asyncio.sleep(TALK_EVERY_SECONDS)


async def run(entities: int, each: int) -> None:
    ids, script, total = [f"e{number}" for number in range(entities)], Script(each), entities * each
    async with (
        ScriptedServer(script, record=False) as model,
        turn.fleet(model.url, ["one", *ids]) as session,
        asyncio.timeout(TIMEOUT_SECONDS),
    ):
        due = await set_up(session, ids)
        await turn.turn(session, "one")
        await asyncio.sleep(due - time.time())
        answers = []
        while len(script.runs) < total:
            answers.append(await turn.turn(session, "one"))
            await asyncio.sleep(TALK_EVERY_SECONDS)
        finished = max([await last_delivery(session, id, each) for id in ids])
    if set(script.runs.values()) != {1}:
        raise RuntimeError("A routine ran more than once.")
    print(
        f"{total} routines on {entities} sleeping Entities: each ran and delivered once, in {finished - due:.1f} s"
    )
    turn.show("a person's turn meanwhile", answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=100)
    parser.add_argument("--each", type=int, default=10, help="Routines on each Entity, at most 50.")
    arguments = parser.parse_args()
    asyncio.run(run(arguments.entities, arguments.each))


if __name__ == "__main__":
    main()
