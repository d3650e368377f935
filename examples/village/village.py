"""A text village. Start the fleet with `populace up examples/village`, then run this file."""

import argparse
import asyncio
import sys
from collections import Counter
from contextlib import aclosing
from itertools import cycle
from typing import Literal

from pydantic import BaseModel

from populace import AsyncClient, caller

TRADES = {"baker": "bread", "fisher": "trout", "smith": "knife", "farmer": "apple", "weaver": "scarf"}
HELP = "Type `baker-0 Can I have some bread?` to talk, `news TEXT` to tell everyone, `bag`, or `quit`."

goods: dict[str, Counter[str]] = {}
"""What each villager and the traveller carry. The game owns this, and no model does."""
handed_over: set[str] = set()


class Line(BaseModel):
    say: str
    mood: Literal["friendly", "wary", "afraid", "sad"]


def give_item(item: str) -> str:
    """Hand the traveller one of the things that you carry."""
    who = caller()  # from the fleet, so no villager can give away another's things
    theirs, item = goods[who.entity], item.lower()
    if who.call_id not in handed_over:
        if not theirs[item]:
            raise ValueError(f"You have no {item}. You carry: {', '.join(+theirs) or 'nothing'}.")
        handed_over.add(who.call_id)
        theirs[item] -= 1
        goods[who.person][item] += 1
    return f"The traveller has your {item} now."


async def settle(fleet: AsyncClient, count: int) -> None:
    goods["traveller"] = Counter()
    for number, (trade, item) in zip(range(count), cycle(TRADES.items()), strict=False):
        backstory = f"You are a {trade}, and you carry: {item}."
        await fleet.put(
            id := f"{trade}-{number}", {"extends": "villager", "personality": {"backstory": backstory}}
        )
        goods[id] = Counter({item: 2})


async def overhear(fleet: AsyncClient) -> None:
    """One stream has what anyone says unprompted, such as the crier at dawn."""
    async for heard in fleet.listen(types=["notice"]):
        print(f"(You hear {heard['entity']}: {heard['event']['text']})")


async def announce(fleet: AsyncClient, news: str) -> None:
    told = await fleet.broadcast(news)  # wakes nobody
    print(f"{told['told']} villagers have heard it.")
    asked = await fleet.broadcast(f"Call this out: {news}", "crier", reply=True, conversation="square")
    async with aclosing(
        fleet.listen("crier", types=["turn_ended"], conversation="square", after=asked["cursor"])
    ) as ends:
        cried = (await anext(ends))["event"]
    print(f"The crier: {cried['reply'] or cried['error'] or '(says nothing)'}")


async def talk(fleet: AsyncClient, villager: str, text: str) -> None:
    answer = await fleet.send(villager, text, person="traveller", output=Line, tools=[give_item])
    print(f"{villager} ({answer.data.mood}): {answer.data.say}" if answer.data else answer.error)


async def play(count: int) -> None:
    async with AsyncClient() as fleet:
        await settle(fleet, count)
        print(f"{count} villagers live here. {HELP}", flush=True)
        listening = asyncio.create_task(overhear(fleet))
        while (typed := await asyncio.to_thread(sys.stdin.readline)) and typed.strip() != "quit":
            word, _, text = typed.strip().partition(" ")
            if word == "bag":
                print(f"You carry: {dict(goods['traveller'])}")
            elif word == "news" and text:
                await announce(fleet, text)
            elif word in goods and word != "traveller" and text:
                await talk(fleet, word, text)
            else:
                print(HELP)
        listening.cancel()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--villagers", type=int, default=300)
    asyncio.run(play(parser.parse_args().villagers))
