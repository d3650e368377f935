"""What the worker is told, and what people read."""

from entities.capabilities.goals.evidence import altered_checks
from entities.capabilities.goals.record import FileChanges, Goal, Receipt
from entities.interface import Declaration, cap

RECEIPTS_SHOWN = 8
FILES_SHOWN = 15
MAX_DIFF_CHARS = 24_000

CONDUCT = """\
You are working on a coding goal in the background, in phases. Each phase starts with a fresh context, so \
hand over what the next one needs. Nobody answers questions; `say` sends the person brief progress.

Read a file before you change it, and run the tests after. Each tool result begins with its id, such as [e3]. \
End every phase by calling code_task_checkpoint. `complete` must cite the ids of commands that succeeded, or \
files you read, after the last change to the workspace. Use `blocked` only for what someone else must do.

Leave the person's branch, index and unrelated changes as they are: do no more with git than the brief allows. \
code_tasks/ is written for you; leave it alone."""

REMINDER = (
    "Words alone change nothing, and end no phase. If work is left, go on with the tools. "
    "If not, call code_task_checkpoint."
)
STOPPED = "It was stopped, because the goal was cancelled. Check what it did before you repeat it."

_GIT = {
    "none": "Do not stage, commit, switch branches or push.",
    "commit": "You may stage and commit, but not push.",
    "push": "You may stage, commit and push.",
}
_WORK = "Work on the goal. When it meets the success criteria, checkpoint `complete` with your evidence."
_VERIFY = (
    "Verify this claim of completion. Take nothing on trust: run the checks yourself, and hold the diff against "
    "each success criterion and the repository's rules. Change no file. If all are met, checkpoint `complete` "
    "with the ids of your own results. Otherwise checkpoint `continue`, with what is missing as next_steps."
)


def brief(goal: Goal, diff: str, entity: Declaration) -> str:
    """The message that opens a phase."""
    working, room = goal.mode == "work", min(MAX_DIFF_CHARS, entity.cognition.max_context_tokens // 2)
    calls = [f"- {_call(receipt.as_of(goal.sources))}" for receipt in goal.receipts[-RECEIPTS_SHOWN:]]
    earlier = [f"- {one.phase}, {one.outcome}: {_line(one.summary)}" for one in goal.phase_log[-3:]]
    own_tree = (
        f" You are in a worktree of {goal.worktree!r} that is yours alone, on the branch {goal.branch}."
    )
    is_disproved = bool(goal.phase_log) and goal.phase_log[-1].outcome == "check failed"
    account = "A claim that proved false" if is_disproved else "Done and decided, by the worker's own account"
    altered = _altered(goal)
    return f"Goal {goal.task_id}, phase {goal.phase}. Mode: {goal.mode}.\n\n" + _sections(
        {
            "Objective": goal.objective,
            "Success criteria": goal.success_criteria != goal.objective and goal.success_criteria,
            "Check that must exit 0": goal.check_command,
            account: goal.summary,
            "Left to do": working and goal.next_steps,
            "Git": _GIT[goal.git] + (own_tree if goal.worktree else ""),
            "The request that led to this goal": goal.request_context,
            "The last phases": working and "\n".join(earlier),
            "Changed so far": _changes(goal.changes)
            if goal.changes.total
            else working and earlier and "Nothing.",
            "Diff": not working and (cap(diff, room) or "No file has changed."),
            "The last calls": working and "\n".join(calls),
            "The check has passed": not working and goal.checked and cap(goal.receipts[-1].result, 1000),
            "Warning": altered
            and f"{altered} If that made a check easier to pass, the goal is not complete.",
            "Recovery": goal.phase == goal.recovered_in_phase + 1 and goal.recovery_note,
            "Now": f"{_WORK if goal.mode == 'work' else _VERIFY} You have {goal.steps_per_phase} steps.",
        }
    )


def result(goal: Goal, receipt: Receipt, text: str) -> str:
    """A tool's result as the worker reads it. A model that goes round in circles is told so."""
    same = [
        one.id
        for one in goal.receipts
        if (one.phase, one.arguments, one.result) == (receipt.phase, receipt.arguments, receipt.result)
    ]
    if same and not receipt.success:
        text += (
            f"\n\nIt failed in the same way in {same[-1]}, so try something else. "
            f"The objective: {_line(goal.objective, 500)}"
        )
    return f"[{receipt.id}]\n{text}"


def news(goal: Goal, steps_left: int) -> dict[str, str]:
    """The notes on what may change while a phase runs."""
    notes = {
        "Guidance added to the goal, latest last": "".join(f"\n- {text}" for text in goal.amendments),
        "Recovery": (goal.phase == goal.recovered_in_phase and goal.recovery_note) or "",
    }
    if steps_left <= 2 and goal.checkpoint is None:
        notes["This phase is almost out of steps"] = "Call code_task_checkpoint now."
    return notes


def report(goal: Goal) -> str:
    """The final status."""
    done, usage = goal.status == "complete", goal.usage
    last_phase = goal.checks[-1].phase if goal.checks else 0
    checks = [
        f"- {_line(check.command)}: {'no result' if check.exit_code is None else f'exit {check.exit_code}'} "
        f"({check.receipt}{', check_command' if check.by_populace else ''})"
        for check in goal.checks
        if check.phase == last_phase
    ]
    parts = [
        f"Goal {goal.task_id} is {goal.status}: {_line(goal.objective)}",
        goal.reason,
        goal.summary and ("" if done else "The worker's account, unverified: ") + cap(goal.summary, 1500),
        not done and goal.next_steps and f"Next: {cap(goal.next_steps, 1000)}",
        f"Changes: {_changes(goal.changes)}",
        _altered(goal),
        done
        and goal.branch
        and f"To take them, run this in the workspace's {goal.worktree}/: git merge {goal.branch}",
        not done
        and goal.branch
        and f"They are in the worktree of the branch {goal.branch}: see git worktree list",
        "\n".join(["Checks:", *checks]) if checks else "Checks: no command finished in verification.",
        f"Used {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out. Phases: {goal.phase}.",
        not done
        and f"It is not complete. To go on, ask for it to be resumed, or run: populace goals resume {goal.task_id}",
    ]
    return "\n\n".join(part for part in parts if part)


def page(goal: Goal) -> str:
    """The readable copy in the workspace."""
    phases = [f"{one.phase}. {one.mode}, {one.outcome}: {_line(one.summary, 400)}" for one in goal.phase_log]
    receipts = [
        f"- {_call(receipt.as_of(goal.sources))} {_line(receipt.result)}"
        for receipt in goal.receipts[-RECEIPTS_SHOWN:]
    ]
    head = f"# Goal {goal.task_id}\n\nStatus: {goal.status}, phase {goal.phase}. Editing this file changes nothing."
    body = _sections(
        {
            "Objective": goal.objective,
            "Success criteria": goal.success_criteria,
            "Guidance": "\n".join(f"- {text}" for text in goal.amendments),
            "Report": goal.report,
            "Summary": not goal.report and goal.summary,
            "Next steps": not goal.report and goal.next_steps,
            "Last said": goal.last_said,
            "Phases": "\n".join(phases),
            "Recent receipts": "\n".join(receipts),
        }
    )
    return f"{head}\n\n{body}\n"


def question(goal: Goal, approval: str, tool: str, arguments: str) -> str:
    return (
        f"Goal {goal.task_id} waits for approval of {tool} {cap(arguments, 1000)}\n"
        f"populace approvals approve {approval}"
    )


def _altered(goal: Goal) -> str:
    paths = _line(", ".join(altered_checks(goal)), 500)
    return paths and f"The work changed or removed lines in what checks it: {paths}."


def _changes(changes: FileChanges) -> str:
    if not changes.total:
        return "none."
    lines = [f"{changes.total} file{'s' * (changes.total != 1)}, +{changes.added} -{changes.removed}"]
    if changes.total > len(changes.files):
        lines[0] += f" in the first {len(changes.files)}"
    for file in changes.files[:FILES_SHOWN]:
        counts = "" if file.added is None else f", +{file.added} -{file.removed}"
        lines.append(f"- {_line(file.path)} ({file.kind}{counts})")
    if changes.total > FILES_SHOWN:
        lines.append(f"- and {changes.total - FILES_SHOWN} more")
    return "\n".join(lines)


def _call(receipt: Receipt) -> str:
    verdict = "evidence" if receipt.evidence else "succeeded" if receipt.success else "failed"
    verdict = "out of date" if receipt.outdated else verdict
    return f"[{receipt.id}] {verdict}: {receipt.tool} {_line(receipt.arguments, 150)}"


def _sections(sections: dict[str, object]) -> str:
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)


def _line(text: str, length: int = 200) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1]}…"
