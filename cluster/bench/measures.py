"""The measures. Each takes a subject through some turns, and adds samples to its figures."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median

import psutil

from cluster.bench.ours import NEIGHBOUR, Ours
from cluster.bench.subject import PLAIN, Subject, cpu_seconds, private_mib
from cluster.bench.work import Failed, Question

EARLY_TURNS = 20
LATE_TURNS = 10
"""The time of the last turn is the median of this many, up to it."""
PACED_TURNS = 3
MEMORY_SAMPLES = 100
NUISANCES = ("burn", "flood")
MAX_PRESTARTED_WORKERS = 8
WAKE_TOGETHER = 500


@dataclass(frozen=True, slots=True)
class Sizes:
    """Each is a flag."""

    rounds: int = field(default=2, metadata={"help": "times that each subject is started and measured"})
    turns: int = field(default=200, metadata={"help": "conversation: its length"})
    entities: int = field(default=32, metadata={"help": "crowd, paced: conversations at once"})
    crowd_turns: int = field(default=10, metadata={"help": "crowd: turns of each conversation"})
    pace_ms: int = field(default=20, metadata={"help": "paced: time between chunks"})
    wakes: int = field(default=3, metadata={"help": "wake: in each round; cold: in all"})
    long_turns: int = field(default=5000, metadata={"help": "long: its length"})
    neighbour_turns: int = field(default=200, metadata={"help": "neighbour: turns behind each p99"})
    throng: int = field(default=500, metadata={"help": "throng: paced conversations at once"})
    sleepers: int = field(default=2000, metadata={"help": "thousands: sleepers that are messaged at once"})
    residents: int = field(default=5000, metadata={"help": "thousands: awake at the end"})
    waiters: int = field(default=1000, metadata={"help": "waiters: people who wait on one Entity"})
    idle_seconds: int = field(default=15, metadata={"help": "idle, thousands: how long idle CPU is counted"})

    @property
    def crowd(self) -> list[str]:
        return [f"e{number}" for number in range(self.entities)]

    def many(self, count: int) -> list[str]:
        return [f"n{number}" for number in range(count)]

    def ids(self, measures: Sequence[str]) -> list[str]:
        counts = {"throng": self.throng, "thousands": max(self.sleepers, self.residents)}
        many = self.many(max(counts.get(measure, 0) for measure in measures))
        beside = [f"{role}-{tool}" for tool in NUISANCES for role in (NEIGHBOUR, "beside")]
        return ["one", "sleeper", "long", "alone", "popular", *beside, *self.crowd, *many]


def percentile(values: Sequence[float], share: float) -> float:
    """By nearest rank, so it is always a value that was seen."""
    return sorted(values)[max(math.ceil(share * len(values)), 1) - 1]


class Measures:
    def __init__(
        self, subject: Subject, sizes: Sizes, samples: defaultdict[str, list[float]], model_pid: int
    ) -> None:
        self._subject, self._sizes, self._samples = subject, sizes, samples
        self._harness = [psutil.Process(), psutil.Process(model_pid)]

    async def wake(self) -> None:
        await self._subject.talk(["sleeper"], 1)  # a peer makes its tables, and the page cache fills
        for _ in range(self._sizes.wakes):
            self._samples["wake_ms"].append((await self._wake())[0])
        await self._subject.sleep("sleeper")

    async def cold(self) -> None:
        """Wakes that took one of the workers that Ray starts with don't count."""
        await self._subject.talk(["sleeper"], 1)
        for _ in range(MAX_PRESTARTED_WORKERS + self._sizes.wakes):
            ms, in_new_process = await self._wake()
            if in_new_process:
                self._samples["cold_ms"].append(ms)
            if len(self._samples["cold_ms"]) == self._sizes.wakes:
                return
        raise Failed("wakes keep finding a spare worker")

    async def conversation(self) -> None:
        subject, samples, turns = self._subject, self._samples, self._sizes.turns
        timings = await subject.talk(["one"], 1)
        await subject.settle()
        half, stored = (turns - 1) // 2, []
        with self._cpu("conversation", turns - 1):
            for count in (turns - 1 - 2 * half, half, half):
                timings += await subject.talk(["one"], count)
                stored.append(subject.store_bytes() if subject.store else 0)
        ms = [1000 * timing.seconds for timing in timings]
        samples["each_turn_ms"] += ms
        samples["early_ms"] += ms[:EARLY_TURNS]
        samples["late_ms"] += ms[-LATE_TURNS:]
        if wakes := samples["wake_ms"][-self._sizes.wakes :]:
            samples["wake_over_warm"].append(max(wakes) / median(ms[:EARLY_TURNS]))
        samples["private_mib"].append(private_mib(await subject.holder("one")))
        if (first := stored[1] - stored[0]) > 0:
            samples["store_kib_a_turn"].append((stored[2] - stored[0]) / 1024 / (2 * half))
            samples["store_growth"].append((stored[2] - stored[1]) / first)
        await subject.sleep("one")

    async def crowd(self) -> None:
        subject, ids, turns = self._subject, self._sizes.crowd, self._sizes.crowd_turns
        await self._gather_crowd()
        with self._cpu("crowd", turns * len(ids)):
            self._samples["turns_a_second"].append(await self._rate(ids, turns))
        for id in ids:
            await subject.holder(id)
        self._samples["crowd_mib"].append(private_mib(*subject.processes()))

    async def paced(self) -> None:
        ids, like = self._sizes.crowd, Question(pace_ms=self._sizes.pace_ms, whole=True)
        await self._gather_crowd()
        with self._cpu("paced", PACED_TURNS * len(ids)):
            timings = await self._subject.talk(ids, PACED_TURNS, like)
        self._samples["paced_ms"] += [1000 * timing.seconds for timing in timings]
        self._samples["paced_first_text_ms"] += [1000 * timing.first_text_seconds for timing in timings]

    async def throng(self) -> None:
        ids, like = self._sizes.many(self._sizes.throng), Question(pace_ms=self._sizes.pace_ms, whole=True)
        await self._subject.talk(ids, 1)
        await self._subject.settle()
        self._samples["throng_turns_a_second"].append(await self._rate(ids, PACED_TURNS, like))

    async def idle(self) -> None:
        self._samples["idle_percent"].append(await self._idle_percent())

    async def thousands(self) -> None:
        """Memory is counted from when the hosts have started, and idle CPU from before."""
        subject, sizes, samples = self._subject, self._sizes, self._samples
        assert isinstance(subject, Ours)
        await self.idle()
        await self._gather_crowd()
        before, ids = private_mib(*subject.processes()), sizes.many(max(sizes.sleepers, sizes.residents))
        samples["sleepers_a_second"].append(asleep := await self._rate(ids[: sizes.sleepers], 1))
        samples["sleepers_over_awake"].append(asleep / await self._rate(ids[: sizes.sleepers], 1))
        for first in range(sizes.sleepers, len(ids), WAKE_TOGETHER):
            await subject.talk(ids[first : first + WAKE_TOGETHER], 1)
        for id in await subject.asleep(ids):  # it was sent to another host just as its turn ended
            await subject.talk([id], 1)
        await asyncio.sleep(2 * sizes.idle_seconds)  # until the bridge has stopped following them
        samples["residents_idle_percent"].append(await self._idle_percent() - samples["idle_percent"][-1])
        samples["resident_mib"].append((private_mib(*subject.processes()) - before) / len(ids))
        if gone := await subject.asleep(ids):
            raise Failed(f"{len(gone)} of {len(ids)} fell asleep before they were measured")

    async def waiters(self) -> None:
        subject, spent = self._subject, []
        assert isinstance(subject, Ours)
        await subject.talk(["popular"], 1)
        for people in (max(self._sizes.waiters // 10, 1), self._sizes.waiters):
            before = cpu_seconds([subject.bridge()])
            await subject.wait_together("popular", people)
            spent.append(max(cpu_seconds([subject.bridge()]) - before, 0.01) / people)
        self._samples["waiter_cpu_ms"].append(1000 * spent[1])
        self._samples["waiter_growth"].append(spent[1] / spent[0])
        await subject.sleep("popular")

    async def long(self) -> None:
        """Compaction makes memory a sawtooth, so peaks are compared, leaving out the first climb."""
        count = min(MEMORY_SAMPLES, self._sizes.long_turns)
        mib, holders = self._samples["long_mib"], set()
        for step in range(count):
            await self._subject.talk(["long"], (self._sizes.long_turns + step) // count, Question())
            holders.add(holder := await self._subject.holder("long"))
            mib.append(private_mib(holder))
        if len(holders) > 1:
            raise Failed("the Entity was restarted during its long conversation")
        quarter = count // 4
        self._samples["long_peak_mib"].append(max(mib))
        self._samples["long_growth"].append(max(mib[-quarter:]) / max(mib[quarter : 2 * quarter]))
        await self._subject.sleep("long")

    async def neighbour(self) -> None:
        """Each p99 is of a new Entity, so that all have histories of the same lengths."""
        subject = self._subject

        async def p99(id: str) -> float:
            timings = await subject.talk([id], self._sizes.neighbour_turns)
            return 1000 * percentile([timing.seconds for timing in timings], 0.99)

        await subject.talk(["alone"], 1)
        await subject.settle()
        self._samples["alone_p99_ms"].append(alone := await p99("alone"))
        await subject.sleep("alone")
        for tool in NUISANCES:
            neighbour, beside, nuisance = f"{NEIGHBOUR}-{tool}", f"beside-{tool}", Question(tool=tool)
            await subject.talk([beside], 1)
            await subject.talk([neighbour], 1, nuisance)
            await subject.settle()
            async with asyncio.TaskGroup() as group:
                measured = group.create_task(p99(beside))
                while not measured.done():
                    await subject.talk([neighbour], 1, nuisance)
            self._samples[f"{tool}_p99_ms"].append(measured.result())
            self._samples[f"{tool}_slowdown"].append(measured.result() / alone)
            await subject.sleep(neighbour)
            await subject.sleep(beside)

    async def _wake(self) -> tuple[float, bool]:
        await self._subject.sleep("sleeper")
        await self._subject.settle()
        before, began = self._subject.processes(), time.perf_counter()
        await self._subject.talk(["sleeper"], 1, PLAIN)
        return 1000 * (time.perf_counter() - began), await self._subject.holder("sleeper") not in before

    async def _rate(self, ids: Sequence[str], turns: int, like: Question = PLAIN) -> float:
        began = time.perf_counter()
        await self._subject.talk(ids, turns, like)
        return turns * len(ids) / (time.perf_counter() - began)

    async def _idle_percent(self) -> float:
        await self._subject.settle()
        before = cpu_seconds(processes := self._subject.processes())
        await asyncio.sleep(self._sizes.idle_seconds)
        return 100 * (cpu_seconds(processes) - before) / self._sizes.idle_seconds

    async def _gather_crowd(self) -> None:
        await self._subject.talk(self._sizes.crowd, 1)
        await self._subject.settle()

    @contextmanager
    def _cpu(self, name: str, turns: int) -> Iterator[None]:
        theirs = cpu_seconds(self._subject.processes())
        harness = cpu_seconds(self._harness, with_ended_children=False)
        yield
        harness = cpu_seconds(self._harness, with_ended_children=False) - harness
        theirs = cpu_seconds(self._subject.processes()) - theirs
        self._samples[f"{name}_cpu_ms"].append(1000 * theirs / turns)
        self._samples[f"{name}_harness_cpu_ms"].append(1000 * harness / turns)
