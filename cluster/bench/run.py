"""One run: who is measured, in which order, and what became of it."""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from cluster.bench import environments, model
from cluster.bench.measures import Measures, Sizes
from cluster.bench.ours import ours
from cluster.bench.peer import peer, script_of
from cluster.bench.subject import Subject

OURS, POSTGRES, SHARED, SHARED_POSTGRES = "populace", "postgres", "shared", "shared-postgres"
ON_POSTGRES, IN_HOSTS = (POSTGRES, SHARED_POSTGRES), (SHARED, SHARED_POSTGRES)
PEERS = tuple(environments.REQUIREMENTS)
COMPARED = ("wake", "conversation", "crowd", "paced")
"""Every subject takes these in each round, in this order. The rest run once, for some subjects."""
MEASURES = (*COMPARED, "throng", "thousands", "idle", "waiters", "cold", "neighbour", "long")


@dataclass(frozen=True, slots=True)
class Visit:
    """A subject is started, measured and stopped. None runs beside another, since an idle Ray uses CPU."""

    subject: str
    measures: list[str]


def schedule(subjects: Sequence[str], measures: Sequence[str], rounds: int) -> list[Visit]:
    """Every other round runs backwards, so that a drift in the machine's speed favours nobody."""

    def chosen(*names: str) -> list[str]:
        return [name for name in names if name in measures]

    visits = []
    for number in range(rounds):
        for subject in subjects[:: -1 if number % 2 else 1]:
            # A cold wake is compared with a peer's start, which is its `wake`.
            start = ["wake"] if subject in PEERS and "cold" in measures and "wake" not in measures else []
            visits.append(Visit(subject, start + chosen(*COMPARED)))
    visits += [Visit(each, chosen("throng")) for each in subjects if each in (*IN_HOSTS, *PEERS)]
    visits += [Visit(each, chosen("thousands")) for each in subjects if each in IN_HOSTS]
    if OURS in subjects:
        visits += [Visit(OURS, chosen("cold")), Visit(OURS, chosen("idle", "waiters", "neighbour", "long"))]
    return [visit for visit in visits if visit.measures]


@dataclass(slots=True)
class Run:
    sizes: Sizes
    database_url: str | None = None
    samples: dict[str, defaultdict[str, list[float]]] = field(default_factory=dict)
    """By subject, then by figure."""
    failures: list[str] = field(default_factory=list)

    async def make(self, visits: Sequence[Visit]) -> None:
        """A failure ends only its visit."""
        began = time.monotonic()
        async with model.process() as (url, pid):
            for visit in visits:
                samples, step = self.samples.setdefault(visit.subject, defaultdict(list)), "start"
                try:
                    async with self._start(visit, url) as subject:
                        for step in visit.measures:
                            print(
                                f"{time.monotonic() - began:4.0f} s  {visit.subject}: {step}", file=sys.stderr
                            )
                            await getattr(Measures(subject, self.sizes, samples, pid), step)()
                except* Exception as errors:
                    self.failures.append(f"{visit.subject}, {step}: {_first(errors)!r}")
                    print(self.failures[-1], file=sys.stderr)
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError  # an error while stopping took its place

    def _start(self, visit: Visit, url: str) -> AbstractAsyncContextManager[Subject]:
        if visit.subject in PEERS:
            return peer(environments.python(visit.subject), script_of(visit.subject), url)
        return ours(
            url,
            self.sizes.ids(visit.measures),
            database_url=self.database_url if visit.subject in ON_POSTGRES else None,
            spares="cold" not in visit.measures,
            shared=visit.subject in IN_HOSTS,
        )


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
