"""An Entity's `.code_tasks/`. Its methods block, so call them in a thread.

A file is written in the epoch's staging folder and moved out of it. A successor deletes that folder, after
which a stale coder can move nothing.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from entities.capabilities.goals.record import Goal, Receipt
from entities.interface import Home, explain, to_json
from entities.store.actors import Stale

NAME = ".code_tasks"
MAX_RECORD_BYTES = 32 * 2**20
_STAGING = ".staging-"


class Damaged(Exception):
    """The file is no record. The message says why."""


@dataclass(frozen=True, slots=True)
class SetAside:
    entity: str
    file: str
    problem: str


class Folder:
    def __init__(self, home: Home, entity: str, epoch: int = 0) -> None:
        """Only a coder, which has an epoch, writes."""
        self.root = home.folder(entity) / NAME
        self._entity, self._epoch = entity, epoch
        self._staging = self.root / f"{_STAGING}{epoch}"

    def names(self) -> list[str]:
        """The ids that its records should have."""
        return sorted(path.stem for path in self.root.glob("*.json") if not path.name.startswith("."))

    def read(self, task_id: str) -> Goal:
        try:
            with (self.root / f"{task_id}.json").open("rb") as file:
                goal = Goal.model_validate(json.loads(file.read(MAX_RECORD_BYTES)))
        except ValidationError as error:
            raise Damaged(explain(error)) from None
        except (ValueError, RecursionError) as error:
            raise Damaged(f"It is not JSON: {error}") from None
        if goal.task_id != task_id:
            raise Damaged("Its task_id is not its name.")
        goal.entity = self._entity
        return goal

    def archived_receipts(self, task_id: str) -> Iterator[Receipt]:
        for path in sorted(self.root.glob(f"receipts/{task_id}.*.json")):
            with suppress(OSError, ValueError, TypeError):
                yield from [Receipt.model_validate(one) for one in json.loads(path.read_bytes())]

    def has_page(self, task_id: str, page: int) -> bool:
        return (self.root / _page(task_id, page)).exists()

    def damaged(self) -> list[SetAside]:
        notes = sorted(self.root.glob("damaged/*.why"))
        return [
            SetAside(self._entity, str(note.with_suffix("")), note.read_text("utf-8", "replace"))
            for note in notes
            if note.with_suffix("").exists()
        ]

    def make_staging(self) -> None:
        """Once for an epoch. Check the epoch after this, and then `evict_predecessors`."""
        self._staging.mkdir(parents=True, exist_ok=True)

    def evict_predecessors(self) -> None:
        for path in self.root.glob(f"{_STAGING}*"):
            if (epoch := path.name.removeprefix(_STAGING)).isdecimal() and int(epoch) < self._epoch:
                # The rename is the fence: deleting takes many steps, between which a file could be staged.
                shutil.rmtree(path.rename(self._staging / path.name), ignore_errors=True)

    def write(self, goal: Goal) -> None:
        text = json.dumps(goal.model_dump(), indent=1, ensure_ascii=False)
        self.put(f"{goal.task_id}.json", text.encode(errors="replace"))

    def write_page(self, task_id: str, page: int, receipts: Sequence[Receipt]) -> None:
        self.put(_page(task_id, page), to_json([receipt.model_dump() for receipt in receipts]).encode())

    def set_aside(self, task_id: str, problem: str, now: float) -> Path:
        name = f"damaged/{task_id[:200]}.{now:.0f}.json"
        self.put(f"{name}.why", problem.encode(errors="replace"))
        return (self.root / f"{task_id}.json").replace(self.root / name)

    def put(self, name: str, data: bytes) -> None:
        target = self.root / name
        try:
            descriptor, staged = tempfile.mkstemp(dir=self._staging)
            try:
                with open(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                target.parent.mkdir(exist_ok=True)
                os.replace(staged, target)
            except OSError:
                os.unlink(staged)
                raise
        except FileNotFoundError:
            raise Stale(f"coder/{self._entity} has lost the staging folder of epoch {self._epoch}") from None


def entities_with_records(home: Home) -> list[str]:
    return sorted(path.parent.name for path in home.root.glob(f"entities/*/{NAME}"))


def _page(task_id: str, page: int) -> str:
    return f"receipts/{task_id}.{page:06}.json"
