"""What a run does next. Each step commits with the end of the timer or turn before it, so it happens once."""

from dataclasses import dataclass

from entities.capabilities.ambient.executor import Executor
from entities.capabilities.ambient.runs import CONVERSATION, Run, Runs
from entities.capabilities.ambient.settings import Ambient
from entities.capabilities.projects.evidence import clip
from entities.capabilities.projects.ledger import WORKABLE, Entry
from entities.capabilities.projects.wording import outline
from entities.interface import Declaration, TurnEnded, granted, inbox

MAX_FAILURES = 3
MAX_RESULTS_KEPT = 5
MIN_RECHECK_SECONDS = 1.0
MIN_RETRY_SECONDS = 30.0
BUDGET_RECHECK_SECONDS = 900.0


@dataclass(frozen=True, slots=True)
class Loop:
    runs: Runs
    run: Run
    entity: Declaration

    @property
    def _settings(self) -> Ambient:
        return self.entity.section(Ambient)

    @property
    def _executor(self) -> Executor:
        return Executor(self.runs, self.run, self.entity)

    def tick(self) -> None:
        """Its timer fell due."""
        run, executor = self.run, self._executor
        if run.execution:
            return self._execute()
        if wait := self._seconds_until_idle():
            return self.runs.wait(run, max(wait, MIN_RECHECK_SECONDS))
        if run.over_budget and executor.over_budget:
            return self.runs.wait(run, BUDGET_RECHECK_SECONDS)
        run.iterations, run.over_budget = run.iterations + 1, False
        if self._executes() and (project := executor.active_project()):
            executor.begin(project)
            return self._execute()
        self.runs.take_turn(run, executor.rights(), CONVERSATION, self._invitation())

    def turn_postponed(self, id: str) -> None:
        """A budget mostly runs out in mid-turn. The turn waits, unless all it lacks is its last words."""
        run, executor = self.run, self._executor
        if not (run.execution and run.execution.task) or run.over_budget or not executor.over_budget:
            return
        if executor.ledger.get(run.execution.task).finished:
            inbox.cancel(self.runs.tx, self.runs.actor, run.origin.owner, id)
            self._execute()
        else:
            executor.report("budget")
            run.over_budget = True
            self.runs.save(run)

    def turn_ended(self, end: TurnEnded) -> None:
        run = self.run
        run.over_budget = False
        if end.status == "cancelled":
            return self.stop("stopped")
        unanswered = end.status == "failed" and not end.usage.input_tokens
        run.failures = run.failures + 1 if unanswered else 0
        if unanswered:
            self._executor.refund_attempt()
            if run.failures >= MAX_FAILURES:
                return self.stop("failed", f"{MAX_FAILURES} turns in a row failed. {end.error}")
            return self._rest(at_least=MIN_RETRY_SECONDS)
        if run.execution:
            return self._execute()
        signal = self._settings.completion_signal
        if said := clip(end.reply.replace(signal, "") or end.error or "", 1000):
            run.results = [*run.results, said][-MAX_RESULTS_KEPT:]
        again, run.signalled = run.signalled, signal in end.reply
        if run.signalled and (again or not self._open_tasks()):
            return self.stop("done", "there is nothing more to do.")
        self._rest()

    def stop(self, reason: str, explanation: str = "", *, cancel: bool = True) -> None:
        run = self.run
        if run.execution:
            self._executor.close("stopped")
        if explanation and (reason == "failed" or (run.results and not run.automatic)):
            latest = f"\n\nIts last result: {run.results[-1]}" if run.results else ""
            self.runs.tell(run.origin, f"Ambient work has stopped: {explanation}{latest}")
        self.runs.end(run, reason, cancel=cancel)

    def _execute(self) -> None:
        if not self._executes():
            self._executor.close("stopped")
            return self._rest()
        match self._executor.step():
            case None:
                pass
            case "cap":
                self.stop("cap")  # or the next tick would take the project up again
            case "budget":
                self.run.iterations, self.run.over_budget = self.run.iterations - 1, True
                self.runs.wait(self.run, BUDGET_RECHECK_SECONDS)
            case _:
                self._rest()

    def _rest(self, at_least: float = 0) -> None:
        run, settings = self.run, self._settings
        if not run.execution and run.iterations >= (cap := settings.cap(run.autonomous)):
            return self.stop("cap", f"it reached its limit of {cap} iterations.")
        self.runs.wait(run, max(settings.cooldown(run.autonomous), at_least))

    def _executes(self) -> bool:
        return self._executor.settings.executor_enabled and self._has_ledger()

    def _has_ledger(self) -> bool:
        return "projects" in granted(self.runs.tx, self.entity.id)

    def _open_tasks(self) -> list[Entry]:
        """Those for an iteration of its own. A project's are left to the executor, where that is on."""
        entries = self._executor.ledger.unfinished() if self._has_ledger() else []
        workable = [entry for entry in entries if entry.status in WORKABLE]
        projects = set() if self._executes() else {entry.number for entry in workable if entry.is_project}
        return [entry for entry in workable if not entry.is_project and entry.parent in (None, *projects)]

    def _seconds_until_idle(self) -> float:
        """Even an autonomous run does not begin on a plan that its owner's turn is still writing."""
        run, runs = self.run, self.runs
        talking = runs.tx.column(
            "SELECT DISTINCT owner FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND due_at <= ? "
            "AND kind = ? AND background = 0",
            *(runs.actor, runs.now, inbox.MESSAGE),
        )
        if run.autonomous:
            planning = run.origin.owner in talking and self._executes()
            return max(self._settings.cooldown(True), MIN_RECHECK_SECONDS) if planning else 0
        threshold = self._settings.idle_threshold_seconds
        if talking:
            return max(threshold, MIN_RECHECK_SECONDS)
        return max(runs.heard_at(run.origin.owner) + threshold - runs.now, 0)

    def _invitation(self) -> str:
        run, settings, tasks = self.run, self._settings, self._open_tasks()
        work = (
            f"Move one of these tasks on, with your tools, and invent no other work:\n{outline(tasks)}"
            if tasks
            else "No task is open. Finish what you were asked to do here, if anything, and invent no other work."
        )
        focus = f"You were asked to: {run.focus}\n" if run.focus else ""
        return (
            f"[Ambient iteration {run.iterations} of at most {settings.cap(run.autonomous)}. "
            f"Nobody is waiting, and nobody can answer a question.]\n{focus}{work}\n"
            f"Then say briefly what you did. If there is nothing more to do, end with {settings.completion_signal}"
        )
