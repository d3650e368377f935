"""A goal's state machine. These functions change a record and touch nothing else."""

from dataclasses import dataclass

from entities.capabilities.goals.evidence import same_blocker
from entities.capabilities.goals.record import (
    ACTIVE,
    PHASES_KEPT,
    STOPPING,
    FileChanges,
    Goal,
    GoalSpend,
    Logged,
    Status,
    Step,
)
from entities.interface import Conflict, cap

STALLED_AFTER_PHASES = 3
BLOCKED_AFTER_PHASES = 3
FAILED_AFTER_ERRORS = 3
MAX_AMENDMENTS = 100
MAX_PHASES = 2**30


@dataclass(frozen=True, slots=True)
class Inspection:
    """The workspace, as it is after a step."""

    sources: str
    changes: FileChanges
    diff: str = ""


def plan(goal: Goal) -> Step:
    """Give the goal its next step."""
    goal.step = Step(id=f"goal/{goal.task_id}/{goal.revision}", kind=goal.mode)
    if goal.mode == "verify" and goal.check_command and not goal.checked:
        goal.step.kind = "check"
    return goal.step


def begin(goal: Goal) -> None:
    assert goal.step
    goal.step.begun = True
    goal.phase += not goal.checked
    goal.status = "running" if goal.mode == "work" else "verifying"


def halt(goal: Goal, status: Status, reason: str) -> None:
    """Cancel or pause it: at once, or when its step has ended."""
    if goal.status in ("complete", "cancelled", "cancelling") or (
        status == "paused" and goal.status not in ACTIVE
    ):
        return
    if goal.step:
        status = "cancelling" if status == "cancelled" else "pausing"
    _stop(goal, status, reason)


def steer(goal: Goal, instructions: str) -> None:
    if goal.status not in ACTIVE:
        hint = (
            "Start a new one."
            if goal.status == "complete"
            else "Resume it, and give these as its `instructions`."
        )
        raise Conflict(f"The goal is {goal.status}. {hint}")
    _amend(goal, instructions)


def resume(goal: Goal, instructions: str, seconds: float) -> None:
    if goal.status in ACTIVE or goal.status == "complete":
        raise Conflict(f"The goal is {goal.status}. Only a paused, blocked, failed or cancelled one resumes.")
    if instructions:
        _amend(goal, instructions)
    goal.status, goal.reason, goal.report = "queued", None, None
    goal.stalled_phases = goal.blocker_count = goal.errors = 0
    goal.remaining_seconds += max(seconds, 1)
    goal.spent_at_resume = goal.spent
    goal.max_phases = goal.phase_allowance and min(goal.phase + goal.phase_allowance, MAX_PHASES)


def limit_reached(goal: Goal, spent: GoalSpend) -> str | None:
    for name, argument in (("calls", "max_model_calls"), ("tokens", "max_tokens"), ("usd", "max_usd")):
        limit = getattr(goal.limit, name)
        if limit and getattr(spent, name) - getattr(goal.spent_at_resume, name) >= limit:
            return f"Its limit on spend ({argument}: {limit}) is reached."
    return None


def note_interruption(goal: Goal) -> None:
    """Hand on the call whose result will never come."""
    if pending := goal.in_flight:
        goal.recovery_note = (
            f"In phase {goal.phase} the worker was interrupted while this call was pending: {pending.tool} "
            f"{pending.arguments}\nIts outcome is unknown. Inspect what it did before you repeat it."
        )
        goal.in_flight, goal.recovered_in_phase = None, goal.phase


def restore(goal: Goal) -> None:
    """Make a record from the folder fit to go on without the turn that it was in."""
    if goal.status in STOPPING:
        goal.status = _stopped(goal)
    elif goal.status in ACTIVE and goal.phase:
        goal.status, goal.recovered_in_phase = "queued", goal.phase
        goal.recovery_note = "The goal was restored from its record. Inspect the workspace before you go on."
    elif goal.status in ACTIVE:
        goal.status = "queued"
    note_interruption(goal)
    goal.step = goal.checkpoint = goal.approval = None
    goal.checked = False


def conclude(goal: Goal, seen: Inspection | None, now: float) -> None:
    """Decide what follows the step that has ended. `seen` is None if the workspace could not be read."""
    step, mode = goal.step, goal.mode
    assert step
    outcome = "interrupted" if goal.status in STOPPING else _judge(goal, step, seen)
    summary = _account(goal, step, outcome)
    goal.step = goal.checkpoint = goal.approval = None
    goal.checked = outcome == "checked"
    if seen:
        goal.changes, goal.sources = seen.changes, seen.sources
    if step.begun and not goal.checked:
        entry = Logged(phase=goal.phase, mode=mode, outcome=outcome, summary=cap(summary, 1000), ended_at=now)
        goal.phase_log = [*goal.phase_log, entry][-PHASES_KEPT:]

    if goal.status in STOPPING:
        _stop(goal, _stopped(goal), goal.reason)
    elif goal.status not in ACTIVE:
        return
    elif goal.remaining_seconds <= 0:
        _stop(goal, "paused", "The runtime allowance is spent.")
    elif reason := limit_reached(goal, goal.spent):
        _stop(goal, "paused", reason)
    elif goal.max_phases and goal.phase >= goal.max_phases and not goal.checked:
        _stop(goal, "paused", f"The allowance of phases (max_phases: {goal.phase_allowance}) is spent.")
    elif goal.phase:
        goal.status = "running" if goal.mode == "work" else "verifying"


def would_complete(goal: Goal, seen: Inspection | None) -> bool:
    conclude(trial := goal.model_copy(deep=True), seen, 0)
    return trial.status == "complete"


def _account(goal: Goal, step: Step, outcome: str) -> str:
    """What happened in the step. The worker's summary serves only if it was written in this one, and stood."""
    own = [receipt for receipt in goal.receipts if receipt.phase == goal.phase]
    match outcome:
        case "error":
            return step.error or ""
        case "check refused":
            return f"The check could not run. {step.refusal}"
        case "check failed":
            last_line = goal.receipts[-1].result.strip().rpartition("\n")[2]
            return f"The check `{goal.check_command}` failed: {last_line}"
        case "sources changed":
            return goal.next_steps
        case "continue" if goal.checkpoint and step.kind == "verify":
            return goal.next_steps
        case "new guidance":
            return "Guidance came after the claim of completion, so the work goes on."
    if goal.checkpoint:
        return goal.summary
    ending = "It was interrupted" if outcome == "interrupted" else "It ended with no checkpoint"
    if not own:
        return f"{ending}, before any tool ran."
    last = own[-1]
    verdict = "succeeded" if last.success else "did not succeed"
    return f"{ending}. Its last call {verdict}: {last.tool} {cap(last.arguments, 200)}"


def _judge(goal: Goal, step: Step, seen: Inspection | None) -> str:
    checkpoint = goal.checkpoint
    if step.interrupted and checkpoint is None:
        return "interrupted"
    if seen is None or (step.error and checkpoint is None):
        return _fail(goal, step)
    if goal.mode == "verify":
        if step.disturbed or seen.sources != goal.candidate_sources:
            return _send_back(goal, step, "sources changed", _what_changed(goal.changes, seen.changes))
        if len(goal.amendments) > goal.amendments_heard:
            return _send_back(goal, step, "new guidance", "Follow the guidance that came after the claim.")
    if step.kind == "check":
        return _judge_check(goal, step)
    if checkpoint is None or checkpoint.status == "continue":
        return _send_back(goal, step, "continue", goal.next_steps)

    _count(goal, step)
    if checkpoint.status == "blocked":
        # With nothing new since the last blocker, nothing can have lifted it, whatever it is now called.
        again = same_blocker(goal.blocker, goal.next_steps) or not step.progressed
        goal.blocker, goal.blocker_count = goal.next_steps, goal.blocker_count * again + 1
        goal.mode = "work"
        if goal.blocker_count >= BLOCKED_AFTER_PHASES:
            _stop(goal, "blocked", f"The same blocker held for {BLOCKED_AFTER_PHASES} phases in a row.")
        return "blocked"
    goal.blocker, goal.blocker_count = "", 0
    if goal.mode == "work":
        if len(goal.amendments) > goal.amendments_heard:
            return "new guidance"
        goal.mode, goal.candidate_evidence = "verify", checkpoint.evidence
        goal.candidate_sources = checkpoint.sources
        return "claimed"
    goal.completion_evidence, goal.next_steps = checkpoint.evidence, ""
    _stop(goal, "complete", None)
    return "complete"


def _judge_check(goal: Goal, step: Step) -> str:
    if step.refusal:
        _stop(goal, "paused", f"check_command could not run. {step.refusal}")
        return "check refused"
    receipt = goal.receipts[-1]
    if receipt.by_populace and receipt.success:
        return "checked"
    advice = f"The check `{goal.check_command}` failed. Make it pass. Its result:\n{receipt.result}"
    return _send_back(goal, step, "check failed", advice)


def _send_back(goal: Goal, step: Step, outcome: str, next_steps: str) -> str:
    _count(goal, step)
    goal.mode, goal.next_steps, goal.blocker, goal.blocker_count = "work", next_steps, "", 0
    if goal.stalled_phases >= STALLED_AFTER_PHASES:
        _stop(
            goal, "paused", f"It stalled: {STALLED_AFTER_PHASES} phases in a row gave no new tool evidence."
        )
    return outcome


def _count(goal: Goal, step: Step) -> None:
    goal.errors = 0
    goal.stalled_phases = 0 if step.progressed else goal.stalled_phases + 1


def _fail(goal: Goal, step: Step) -> str:
    goal.errors += 1
    if goal.errors >= FAILED_AFTER_ERRORS:
        _stop(
            goal, "failed", f"{FAILED_AFTER_ERRORS} phases in a row ended in an error. The last: {step.error}"
        )
    return "error"


def _what_changed(before: FileChanges, after: FileChanges) -> str:
    old, new = ({(file.path, file.digest) for file in changes.files} for changes in (before, after))
    paths = ", ".join(sorted({path for path, _ in old ^ new})[:20])
    return (
        f"The sources changed during verification{f' ({paths})' if paths else ''}. Review that, list what the "
        "checks generate in .gitignore, and claim completion again."
    )


def _amend(goal: Goal, instructions: str) -> None:
    if len(goal.amendments) >= MAX_AMENDMENTS:
        raise Conflict(f"A goal takes guidance {MAX_AMENDMENTS} times at most. Start a new one.")
    goal.amendments.append(instructions)
    if goal.step is None:
        goal.mode = "work"


def _stopped(goal: Goal) -> Status:
    return "cancelled" if goal.status == "cancelling" else "paused"


def _stop(goal: Goal, status: Status, reason: str | None) -> None:
    goal.status, goal.reason = status, reason
