"""`recall` over 100,000 memories, and loading an Entity with 1,000 and with 100,000 past events.

It runs on SQLite. With `--database-url`, which must name an empty database, it runs on PostgreSQL.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any, cast

from entities.base.errors import UserError
from entities.base.events import Compacted, Event, Received, Replied, TurnEnded
from entities.base.home import Home
from entities.base.origin import Origin
from entities.base.secrets import Secrets
from entities.capabilities.memory import memories, vectors
from entities.capabilities.memory.memories import Memory
from entities.capabilities.memory.tools.memory import Recall, recall
from entities.catalog.entities import delete, put
from entities.services.site import Fleet, Services
from entities.services.writer import FencedTx, FencedWriter
from entities.store import inbox, log, schema
from entities.store.connecting import connect
from entities.store.database import Tx
from entities.store.declarations import load_declaration
from entities.tools.tool import Context

PERSON = Origin("ann", "guest")
COMMON = ["the", "a", "of", "to", "and", "in", "is", "likes", "user", "with", "coffee", "work"]
NEEDLE = "the spare key is under the blue flowerpot"
QUERIES = {
    "rare words": "blue flowerpot",
    "common words only": "the user likes coffee",
    "a question": "where is the spare key to the house",
    "every common word": " ".join(COMMON),
    "Chinese": "我的北京",
}
WRITTEN_AT_ONCE = 5000
DIMENSIONS = 384
RUNS = 30
TURNS_BETWEEN_SUMMARIES = 33
"""With the summary, 100 events."""


def sentences(count: int) -> list[str]:
    """Words by Zipf's law, so that the commonest is in most of them. One in ten is Chinese."""
    dice = random.Random(0)
    words = COMMON + [
        "".join(dice.choices("abcdefghiklmnoprstu", k=dice.randint(4, 9))) for _ in range(30_000)
    ]
    signs = [*"的我北京", *map(chr, range(0x4E00, 0x4E00 + 3000))]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [
        " ".join(dice.choices(words, cum_weights=weights, k=dice.randint(6, 20)))
        if number % 10
        else "".join(dice.choices(signs, cum_weights=weights[: len(signs)], k=16))
        for number in range(count)
    ]


async def milliseconds(work: Callable[[], Awaitable[Any]]) -> float:
    began = time.perf_counter()
    await work()
    return (time.perf_counter() - began) * 1000


async def report(name: str, work: Callable[[], Awaitable[Any]]) -> None:
    first, *rest = [await milliseconds(work) for _ in range(RUNS + 1)]
    print(f"  {name}: median {median(rest):.1f} ms, slowest {max(rest):.1f}, first {first:.1f}")


async def time_recall(site: Services, id: str, count: int) -> None:
    texts = [NEEDLE, *sentences(count - 1)]
    saved = [Memory(number, text, "ann", "ann", False, 0) for number, text in enumerate(texts, 1)]
    parts = [saved[start : start + WRITTEN_AT_ONCE] for start in range(0, count, WRITTEN_AT_ONCE)]
    for part in parts:
        await site.store.write(memories.insert, id, part)
    entity = await site.store.read(load_declaration, id)
    assert entity
    ctx = Context(site, entity, PERSON, f"entity/{id}", 1)
    print(f"recall over {count:,} memories")
    for name, query in QUERIES.items():
        heading, best, *_ = str(await recall.run(ctx, Recall(query=query))).splitlines()
        assert heading.endswith("best first:"), name  # with no match, the newest are listed instead
        assert NEEDLE in best or name not in ("rare words", "a question"), name
        await report(name, partial(recall.run, ctx, Recall(query=query)))

    def vector(number: int) -> list[float]:
        return [byte - 127.5 for byte in random.Random(number).randbytes(DIMENSIONS)]

    def blended(tx: Tx) -> None:
        among = memories.visible(tx, id, PERSON)
        similar = signs.nearest(tx, id, vector(1), among & vectors.embedded(tx, id, "random"), -1)
        assert memories.search(tx, id, QUERIES["a question"], among, 8, similar)[0].id == similar[0] == 1

    for part in parts:
        await site.store.write(vectors.keep, id, "random", [(memory, vector(memory.id)) for memory in part])
    signs = vectors.VectorCache()
    await report(
        f"blended with {DIMENSIONS} dimensions, less the server's time", lambda: site.store.read(blended)
    )


async def grow(site: Services, id: str, events: int) -> None:
    """One conversation, summarised as it goes, with one message that waits."""
    writer, text = FencedWriter(site, f"entity/{id}"), "word " * 40
    await writer.open()
    await writer.write(
        lambda fenced: fenced.enqueue(fenced.actor, "turn", inbox.MESSAGE, {"text": text}, PERSON)
    )
    (item,) = await writer.read(lambda tx: inbox.ready(tx, writer.actor, site.clock(), 1))
    turn: list[Event] = [Received(text=text, person="ann"), Replied(text=text), TurnEnded(status="done")]

    def stretch(fenced: FencedTx) -> None:
        summary = fenced.append(item, Compacted(summary=text, keep_from=fenced.seq + 1))
        log.set_checkpoint(fenced.tx, fenced.actor, id, "ann", "main", summary.seq)
        for event in turn * TURNS_BETWEEN_SUMMARIES:
            fenced.append(item, event)
        fenced.tx.many(  # the inbox keeps its answered messages
            "INSERT INTO inbox (actor, entity, owner, conversation, id, kind, body, origin, background, status, "
            "accepted_at, accepted_seq) VALUES (?, ?, 'ann', 'main', ?, 'message', '{}', '{}', 0, 'done', 0, 0)",
            [(fenced.actor, id, f"{fenced.seq}.{number}") for number in range(TURNS_BETWEEN_SUMMARIES)],
        )

    for _ in range(events // (len(turn) * TURNS_BETWEEN_SUMMARIES + 1)):
        await writer.write(stretch)


async def load(site: Services, id: str) -> None:
    """What a waking Entity reads before its first request: its epoch, declaration, inbox and conversation."""
    writer = FencedWriter(site, f"entity/{id}")
    await writer.open()
    await writer.read(lambda tx: load_declaration(tx, id))
    (item,) = await writer.read(lambda tx: inbox.ready(tx, writer.actor, site.clock(), 32))
    assert len((await writer.history(item)).messages()) == 2 * TURNS_BETWEEN_SUMMARIES + 1


async def time_loading(site: Services, sizes: dict[str, int]) -> None:
    for id, events in sizes.items():
        await grow(site, id, events)
    rounds = [[await milliseconds(partial(load, site, id)) for id in sizes] for _ in range(RUNS)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    print("loading an Entity")
    for events, taken in zip(sizes.values(), medians, strict=True):
        print(f"  with {events:,} past events: median {taken:.1f} ms")
    print(f"  ratio: {medians[-1] / medians[0]:.2f}")


async def run(url: str | None, size: int) -> None:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        home, ids = Home(Path(folder)), ["recalling", "young", "old"]
        site = Services(home, connect(home.root, url), Secrets({}), cast(Fleet, None), {})

        def prepare(tx: Tx) -> None:
            schema.prepare(tx, home)
            if tx.one("SELECT 1 FROM entities LIMIT 1"):
                raise UserError("This database is in use. The benchmark needs an empty one.")
            for id in ids:
                put(tx, id, {"grants": ["memory"]}, base_dir=folder, role="operator")

        await site.store.write(prepare)
        try:
            print("PostgreSQL" if url else "SQLite")
            await time_recall(site, "recalling", size)
            await time_loading(site, {"young": 1000, "old": size})
        finally:
            for id in ids if url else ():
                await site.store.write(delete, id, purge=True)
            await site.store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url")
    parser.add_argument("--size", type=int, default=100_000, help="memories, and events")
    options = parser.parse_args()
    try:
        asyncio.run(run(options.database_url, min(max(options.size, 1000), memories.MAX_MEMORIES)))
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
