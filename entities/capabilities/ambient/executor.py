"""The core loop: a project's tasks, a turn at a time in dependency order, and then its receipt."""

from dataclasses import dataclass, replace
from typing import Literal

from entities.capabilities.ambient.runs import CONVERSATION, Execution, Run, Runs
from entities.capabilities.budget.limits import exhausted
from entities.capabilities.projects import wording
from entities.capabilities.projects.editing import EXECUTOR
from entities.capabilities.projects.ledger import WORKABLE, Entry, Ledger, by_urgency, least
from entities.config.prompt import CoreLoop
from entities.interface import Declaration, Origin
from entities.store import log

Reason = Literal["complete", "partial", "blocked", "cap", "budget", "stopped", "empty"]


@dataclass(frozen=True, slots=True)
class Executor:
    """It changes `run`, and leaves the saving to whoever carries the run on."""

    runs: Runs
    run: Run
    entity: Declaration

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.runs.tx, self.entity.id, self.run.origin.owner)

    @property
    def settings(self) -> CoreLoop:
        return self.entity.section(CoreLoop)

    @property
    def over_budget(self) -> bool:
        return self.settings.executor_stop_on_budget and bool(
            exhausted(self.runs.tx, self.entity, self.runs.now)
        )

    def active_project(self) -> Entry | None:
        """The newest with tasks to work on. One that was reported as blocked waits until a task is ready."""
        entries = self.ledger.unfinished()
        for project in reversed(entries):
            tasks = [task for task in entries if task.parent == project.number and task.status in WORKABLE]
            if (
                tasks
                and project.status in WORKABLE
                and (project.number not in self.run.blocked or self._next(tasks))
            ):
                return project
        return None

    def begin(self, project: Entry) -> None:
        self.run.execution = Execution(project.number, pulsed_at=_done(self.ledger.tasks_of(project)))
        self.run.blocked = [number for number in self.run.blocked if number != project.number]

    def step(self) -> Reason | None:
        """Hand the next task to a turn. If there is none to hand over, send the receipt and say why."""
        execution, ledger, now = self.run.execution, self.ledger, self.runs.now
        assert execution
        project = ledger.get(execution.project)
        tasks = ledger.tasks_of(project)
        for task in tasks:
            if task.status in WORKABLE and task.attempts >= self.settings.executor_max_task_attempts:
                task.status = "dropped"
                ledger.save(task, now)
        chosen = self._next(tasks)
        if reason := self._reason_to_stop(execution, project, tasks, chosen):
            self.close(reason)
            return reason
        assert chosen
        if (
            self.settings.pulse_enabled
            and _done(tasks) - execution.pulsed_at >= self.settings.pulse_every_n_tasks
        ):
            execution.pulsed_at = _done(tasks)
            self.runs.tell(self._audience(project), wording.pulse(project, tasks))
        if execution.task != chosen.number:
            chosen.since_seq = log.last_seq(self.runs.tx, self.runs.actor)
        chosen.status, chosen.attempts = "in_progress", chosen.attempts + 1
        ledger.save(chosen, now)
        execution.task, execution.iterations = chosen.number, execution.iterations + 1
        text = wording.assignment(project, chosen, self.settings.executor_max_task_attempts)
        self.runs.take_turn(self.run, self.rights(*tasks), EXECUTOR + project.id, text)
        return None

    def refund_attempt(self) -> None:
        """A model that never answered is not the task's fault."""
        if (execution := self.run.execution) and execution.task:
            task = self.ledger.get(execution.task)
            task.attempts = max(task.attempts - 1, 0)
            self.ledger.save(task, self.runs.now)

    def close(self, reason: Reason) -> None:
        self.report(reason)
        self.run.execution = None

    def report(self, reason: Reason) -> None:
        execution = self.run.execution
        assert execution
        project = self.ledger.get(execution.project)
        tasks = self.ledger.tasks_of(project)
        if reason == "complete":
            project.status = "done"
            self.ledger.save(project, self.runs.now)
        elif reason == "blocked":
            self.run.blocked.append(project.number)
        self.run.last_execution = {
            "project_id": project.id,
            "reason": reason,
            "iterations": execution.iterations,
            "done": [task.id for task in tasks if task.status == "done"],
            "dropped": [task.id for task in tasks if task.status == "dropped"],
            "remaining": [task.id for task in tasks if not task.finished],
        }
        if self.settings.receipt_enabled:
            self.runs.tell(self._audience(project), wording.receipt(project, tasks, reason))

    def rights(self, *also: Entry) -> Origin:
        """The starter's, unless someone with fewer wrote what the turn will read, as can happen in a room."""
        roles = (entry.role for entry in (*self.ledger.unfinished(), *also))
        return replace(self.run.origin, role=least(self.run.origin.role, *roles))

    def _next(self, tasks: list[Entry]) -> Entry | None:
        workable = (task for task in by_urgency(tasks) if task.status in WORKABLE)
        return next((task for task in workable if not self.ledger.waiting_for(task)), None)

    def _reason_to_stop(
        self, execution: Execution, project: Entry, tasks: list[Entry], chosen: Entry | None
    ) -> Reason | None:
        if not tasks:
            return "empty"
        if _done(tasks) == len(tasks):
            return "complete"
        if all(task.finished for task in tasks):
            return "partial"
        if project.status not in WORKABLE:
            return "stopped"
        if chosen is None:
            return "blocked"
        if execution.iterations >= self.settings.executor_max_iterations:
            return "cap"
        return "budget" if self.over_budget else None

    def _audience(self, project: Entry) -> Origin:
        unread = project.origin.conversation.startswith((CONVERSATION, EXECUTOR))
        return self.run.origin if unread else project.origin


def _done(tasks: list[Entry]) -> int:
    return sum(task.status == "done" for task in tasks)
