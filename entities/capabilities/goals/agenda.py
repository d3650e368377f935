"""What follows from a change to a goal, in the same transaction: items for the coder, and notices for people."""

from dataclasses import replace
from typing import Any

from entities.capabilities.goals import rows, rules, wording
from entities.capabilities.goals.record import ACTIVE, Goal
from entities.capabilities.goals.rows import coder_actor
from entities.interface import OPERATOR, Origin, Tx, entity_actor, inbox

HOUSEKEEPING = Origin(OPERATOR, "operator", "goals")


def commit(tx: Tx, goal: Goal, now: float) -> None:
    """Save the goal. If it has just stopped, say so. Then see that the first goal in line has a step."""
    if goal.step and (goal.status == "cancelling" or (goal.status == "pausing" and goal.in_flight is None)):
        inbox.cancel(tx, coder_actor(goal.entity), goal.origin.owner, goal.step.id)
    if goal.status not in ACTIVE and goal.report is None:
        goal.report = wording.report(goal)
        tell(tx, goal, "report", goal.report, now)
    rows.save(tx, goal, now)
    if goal.step is None:
        advance(tx, goal.entity, now)


def advance(tx: Tx, entity: str, now: float) -> None:
    if tx.one("SELECT 1 FROM goals WHERE entity = ? AND step IS NOT NULL", entity):
        return
    sql = f"SELECT task_id FROM goals WHERE entity = ? AND status IN {ACTIVE}"
    if task_id := tx.value(f"{sql} ORDER BY status = 'queued', queued_at LIMIT 1", entity):
        goal = rows.load(tx, entity, task_id)
        step = rules.plan(goal)
        rows.save(tx, goal, now)
        # A conversation of its own gives the phase a fresh context, which no surface delivers.
        origin = replace(goal.origin, conversation=step.id, surface=None, address=None)
        due_at = now + 2**goal.errors if goal.errors else now
        actor, body = coder_actor(entity), {"task_id": task_id, "text": goal.objective}
        inbox.enqueue(
            tx, actor, step.id, inbox.MESSAGE, body, origin, now=now, background=True, due_at=due_at
        )


def tell(tx: Tx, goal: Goal, topic: str, text: str, now: float, *, push: bool = True, **body: Any) -> None:
    """Leave a notice in the conversation that started the goal. Without `push`, no chat platform gets it."""
    origin = goal.origin if push else replace(goal.origin, surface=None, address=None)
    actor = entity_actor(goal.entity)
    id = f"goal/{goal.task_id}/{goal.revision}/{topic}"
    inbox.enqueue(tx, actor, id, inbox.NOTICE, {"text": text, **body}, origin, now=now)


def errand(tx: Tx, entity: str, id: str, now: float, **body: Any) -> None:
    """Have the coder attend to its goals and their files now, even if inference is paused."""
    inbox.enqueue(tx, coder_actor(entity), id, inbox.TIMER, body, HOUSEKEEPING, now=now)
