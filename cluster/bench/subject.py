"""What the measures ask of populace and of a peer alike, and what they read from outside."""

import sqlite3
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from cluster.bench.work import Question, Timing

MIB = 2**20
PLAIN = Question(whole=True)


class Subject(ABC):
    """Something that holds conversations, each known by an id."""

    def __init__(self, store: Path | None) -> None:
        self.store = store
        """Its SQLite file."""
        self._turns: Counter[str] = Counter()

    async def talk(self, ids: Sequence[str], turns: int, like: Question = PLAIN) -> list[Timing]:
        """Take the next turns of these conversations, which run side by side. Every reply is checked."""
        questions = {id: [replace(like, number=self._turns[id] + 1 + n) for n in range(turns)] for id in ids}
        self._turns.update(dict.fromkeys(ids, turns))
        return await self._ask(questions)

    def store_bytes(self) -> int:
        """Pages in use, whether they are in the file yet or still in its write-ahead log."""
        assert self.store
        with closing(sqlite3.connect(f"{self.store.as_uri()}?mode=ro", uri=True)) as connection:
            pages, free, size = (
                int(connection.execute(f"PRAGMA {name}").fetchone()[0])
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * size

    @abstractmethod
    async def _ask(self, questions: Mapping[str, Sequence[Question]]) -> list[Timing]: ...

    @abstractmethod
    async def sleep(self, id: str) -> None:
        """End the process that holds this conversation."""

    @abstractmethod
    async def settle(self) -> None:
        """Wait out what a wake sets going in the background."""

    @abstractmethod
    async def holder(self, id: str) -> psutil.Process:
        """The process that holds this conversation."""

    @abstractmethod
    def processes(self) -> list[psutil.Process]: ...


def cpu_seconds(processes: Sequence[psutil.Process], *, with_ended_children: bool = True) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[: 4 if with_ended_children else 2])
    return total


def private_mib(*processes: psutil.Process) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().uss
    return total / MIB
