"""One goal, as the bridge and the model are shown it."""

from typing import Any

from pydantic import Field

from entities.capabilities.goals.record import Goal
from entities.capabilities.goals.rows import coder_actor
from entities.capabilities.goals.wording import RECEIPTS_SHOWN
from entities.interface import Tx, actors, cap

_FOR_THE_MODEL = {
    *("task_id", "status", "mode", "phase", "reason", "approval", "task_record", "remaining_seconds"),
    *("receipts_total", "worker_active", "executing_tool", "completion_evidence", "branch"),
}


class Detail(Goal):
    """The record with its last 8 receipts."""

    request_context: str = Field("", exclude=True)
    ok: bool = True
    receipts_total: int
    worker_active: bool
    executing_tool: str | None


def detail(tx: Tx, goal: Goal) -> Detail:
    coder = actors.find(tx, coder_actor(goal.entity))
    return Detail(
        **{**dict(goal), "receipts": [one.as_of(goal.sources) for one in goal.receipts[-RECEIPTS_SHOWN:]]},
        receipts_total=goal.sequence,
        worker_active=bool(goal.step and goal.step.begun and coder and coder["awake"]),
        executing_tool=goal.in_flight.tool if goal.in_flight else None,
    )


def digest(goal: Detail) -> dict[str, Any]:
    """Short enough for a tool's result."""
    return {
        "ok": True,
        **goal.model_dump(include=_FOR_THE_MODEL),
        **{key: cap(getattr(goal, key), 1000) for key in ("objective", "summary", "next_steps")},
        "changed": [file.path for file in goal.changes.files[:10]],
        "phase_log": [
            {**entry.model_dump(include={"phase", "mode", "outcome"}), "summary": entry.summary[:200]}
            for entry in goal.phase_log[-3:]
        ],
        "receipts": [
            {
                **receipt.model_dump(include={"id", "phase", "tool", "success", "evidence"}),
                "arguments": receipt.arguments[:150],
                "result": cap(receipt.result, 250),
            }
            for receipt in goal.receipts
        ],
    }
