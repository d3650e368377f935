"""The rules by which a turn may change a ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from entities.capabilities.projects import evidence
from entities.capabilities.projects.ledger import MAX_TASKS_IN_A_PROJECT, Entry, Ledger, Status, least
from entities.interface import Origin, ToolError, entity_actor
from entities.store import log

EXECUTOR = "executor:"
"""With a project's id, the conversation in which its tasks are worked."""


@dataclass(frozen=True, slots=True)
class Editor:
    """It raises `ToolError` part of the way through, and leaves the undoing to its transaction."""

    ledger: Ledger
    origin: Origin
    now: float

    def create(self, title: str, fields: Mapping[str, Any], *, is_project: bool = False) -> Entry:
        entry = Entry(title, self.origin, self.origin.role, self._seq(), is_project=is_project)
        self.ledger.add(entry, self.now)
        self.change(entry, fields)
        return entry

    def change(self, entry: Entry, fields: Mapping[str, Any]) -> None:
        details = dict(fields)
        entry.role = least(entry.role, self.origin.role)
        entry.title = details.pop("title", "") or entry.title
        entry.priority = details.pop("priority", entry.priority)
        if (depends_on := details.pop("depends_on", None)) is not None:
            self._depend(entry, depends_on)
        if parent := details.pop("parent_id", None):
            self._put_under(entry, self.ledger.get(parent))
        status = details.pop("status", entry.status)
        entry.details = {key: value for key, value in (entry.details | details).items() if value}
        if status != entry.status:
            self._move(entry, status)
        self.ledger.check_for_circles(entry)
        self.ledger.save(entry, self.now)
        if entry.parent and not entry.finished and (project := self.ledger.get(entry.parent)).finished:
            self.change(project, {"status": "open"})

    def _depend(self, task: Entry, ids: Sequence[str]) -> None:
        if ids and task.is_project:
            raise ToolError("A project has no dependencies. Give them to its tasks.")
        task.depends_on = sorted({self.ledger.get(id).number for id in ids})

    def _put_under(self, task: Entry, project: Entry) -> None:
        if task.is_project or project.parent or project.number == task.number:
            raise ToolError("A project holds tasks, and those hold no others. Order them with depends_on.")
        if project.depends_on:
            raise ToolError(f"{project.id} has dependencies, so it can't become a project.")
        if task.parent != project.number and len(self.ledger.tasks_of(project)) >= MAX_TASKS_IN_A_PROJECT:
            raise ToolError(f"{project.id} has {MAX_TASKS_IN_A_PROJECT} tasks. Start another project.")
        task.parent, project.is_project = project.number, True
        self.ledger.save(project, self.now)

    def _move(self, entry: Entry, status: Status) -> None:
        tasks = self.ledger.tasks_of(entry)
        if status == "done" and entry.is_project:
            if left := [task.id for task in tasks if not task.finished]:
                raise ToolError(f"{entry.id} has unfinished tasks: {', '.join(left)}. Complete or drop them.")
        elif status == "done":
            self._prove(entry)
        elif status == "dropped":
            for task in tasks:
                if not task.finished:
                    task.status = "dropped"
                    self.ledger.save(task, self.now)
        elif entry.finished:
            self.ledger.check_room()
            entry.since_seq, entry.attempts = self._seq(), 0
        if status != "done":
            entry.evidence = ""
        entry.status = status

    def _prove(self, task: Entry) -> None:
        if waiting := self.ledger.waiting_for(task):
            raise ToolError(f"{task.id} depends on {', '.join(other.id for other in waiting)}, not yet done.")
        if self.origin.conversation.startswith(EXECUTOR) and not task.attempts:
            raise ToolError(f"Complete only the task that you were given. {task.id} will have its turn.")
        call = evidence.find(self.ledger, task, self.origin, task.details.get("note", ""))
        task.evidence, task.evidence_seq = call.quoted, call.seq

    def _seq(self) -> int:
        return log.last_seq(self.ledger.tx, entity_actor(self.ledger.entity))
