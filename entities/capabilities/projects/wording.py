"""How a ledger reads: to the model, and in a receipt."""

from collections.abc import Sequence
from typing import Any

from entities.capabilities.projects.evidence import clip
from entities.capabilities.projects.ledger import Entry, Ledger, by_urgency
from entities.interface import Declaration, Origin, Tx

MAX_LINES = 20
MAX_RECEIPT_LINES = 40

_HEADLINES = {
    "complete": "is complete",
    "partial": "has ended with tasks dropped",
    "blocked": "is blocked, since what is left waits for a task that is not done",
    "cap": "has stopped at its limit of turns (core_loop.executor_max_iterations)",
    "budget": "has stopped until there is budget again",
    "stopped": "was stopped",
    "empty": "has no tasks",
}


def shown(entry: Entry) -> dict[str, Any]:
    extras = {
        "parent_id": entry.parent and f"T{entry.parent}",
        "depends_on": [f"T{number}" for number in entry.depends_on],
        "attempts": entry.attempts,
        "evidence": entry.evidence,
    }
    fields = {"id": entry.id, "title": entry.title, "status": entry.status, "priority": entry.priority}
    return fields | entry.details | {key: value for key, value in extras.items() if value}


def outline(entries: Sequence[Entry]) -> str:
    def line(entry: Entry) -> str:
        notes = ["project"] * entry.is_project + ["paused"] * (entry.status == "paused")
        notes += [f"in T{entry.parent}"] * bool(entry.parent) + [f"after T{n}" for n in entry.depends_on[:5]]
        return f"- {entry.id} {clip(entry.title, 100)}" + (f" ({', '.join(notes)})" if notes else "")

    return _some([line(entry) for entry in by_urgency(entries)], MAX_LINES)


def tasks_note(tx: Tx, entity: Declaration, origin: Origin) -> dict[str, str]:
    """Ambient turns are told of their tasks in their messages."""
    if origin.conversation.startswith(("ambient:", "executor:")):
        return {}
    entries = Ledger(tx, entity.id, origin.owner).unfinished()
    return {"Unfinished in this person's task ledger": f"\n{outline(entries)}" if entries else ""}


def assignment(project: Entry, task: Entry, max_attempts: int) -> str:
    lines = [
        f"You are working on your own on project {project.id}: {project.title}",
        clip(project.details.get("summary", ""), 1000),
        f"Your task is {task.id}: {task.title}",
        f"It is done when: {criteria}" if (criteria := task.details.get("acceptance_criteria")) else "",
        f"This is attempt {task.attempts} of {max_attempts}. Do this task alone, with your tools, and check "
        f'the result. Then call manage_tasks with action "complete" and task_id "{task.id}". It counts as '
        "done only if a tool's result shows it. Nobody is here to answer questions.",
    ]
    return "\n".join(filter(None, lines))


def pulse(project: Entry, tasks: Sequence[Entry]) -> str:
    done = sum(task.status == "done" for task in tasks)
    return f"Progress on {project.id}, {clip(project.title, 100)}: {done} of {len(tasks)} tasks done."


def receipt(project: Entry, tasks: Sequence[Entry], reason: str) -> str:
    def done(task: Entry) -> str:
        note = f"\n  Note: {clip(task.details['note'], 150)}" if "note" in task.details else ""
        return f"- {task.id} {task.title}\n  Evidence: {task.evidence}{note}"

    groups = {
        "Done": [done(task) for task in tasks if task.status == "done"],
        "Dropped": [
            f"- {task.id} {task.title} (attempts: {task.attempts})"
            for task in tasks
            if task.status == "dropped"
        ],
        "Remaining": [f"- {task.id} {task.title}" for task in tasks if not task.finished],
    }
    count = f"{len(groups['Done'])} of {len(tasks)} tasks done"
    parts = [f"{name}:\n{_some(lines, MAX_RECEIPT_LINES)}" for name, lines in groups.items() if lines]
    return "\n\n".join([f"Receipt: {project.id}, {project.title}, {_HEADLINES[reason]}. {count}.", *parts])


def _some(lines: Sequence[str], limit: int) -> str:
    return "\n".join([*lines[:limit], *[f"- and {len(lines) - limit} more"] * (len(lines) > limit)])
