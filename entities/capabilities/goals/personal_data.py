"""A person's goals, with their receipts, their coder's conversations and their files."""

import json
from typing import Any

from entities.capabilities.goals import agenda, rows
from entities.capabilities.goals.folder import NAME
from entities.capabilities.goals.record import ACTIVE, Heading
from entities.interface import Place, Selection, Tx


def _chosen(tx: Tx, it: Selection) -> list[Heading]:
    return [
        goal
        for goal in rows.headings(tx, it.entity, limit=2**31)
        if it.covers(goal.origin) or (goal.status not in ACTIVE and goal.updated_at < it.before)
    ]


def places(tx: Tx, it: Selection) -> list[Place]:
    """Each step has a conversation of its own."""
    ids = {goal.task_id for goal in _chosen(tx, it)} if it.conversation else ()
    sql = "SELECT actor, owner, conversation, body FROM inbox WHERE actor = ?"
    steps = tx.all(sql, rows.coder_actor(it.entity)) if ids else []
    return [Place(*list(row.values())[:3]) for row in steps if json.loads(row["body"]).get("task_id") in ids]


def erase(tx: Tx, it: Selection) -> bool:
    """One at a time. The next in line begins once none is left."""
    for goal in _chosen(tx, it)[:1]:
        for path in list((it.folder / NAME).rglob(f"{goal.task_id}*")):
            it.remove(path)
        for workspace in (it.folder / "workspace", *it.folder.glob("workspaces/*")):
            progress = workspace / goal.task_record
            if progress.resolve().is_relative_to(workspace.resolve()) and progress.is_file():
                it.remove(progress)
        for table in ("receipts", "goals"):
            tx.run(f"DELETE FROM {table} WHERE entity = ? AND task_id = ?", it.entity, goal.task_id)
        if not _chosen(tx, it):
            agenda.advance(tx, it.entity, it.now)
        return True
    return False


def export(tx: Tx, it: Selection) -> dict[str, Any]:
    return {"goals": [rows.load(tx, it.entity, goal.task_id).model_dump() for goal in _chosen(tx, it)]}
