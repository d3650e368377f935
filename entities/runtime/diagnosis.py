"""Why an Entity is silent. It is read from the store alone, so asking wakes nobody."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from entities.base.errors import ConfigError
from entities.base.events import Replied, ToolStarted, decode
from entities.base.times import duration
from entities.config.declaration import Declaration
from entities.runtime.placement import as_labels, shown
from entities.runtime.worker import MAX_STRIKES, SET_ASIDE
from entities.store import actors, approvals, inbox, log
from entities.store.capabilities import unavailable
from entities.store.database import Row, Tx
from entities.store.declarations import granted, load_declaration, no_such_entity
from entities.tools.hooks import DIAGNOSE, Reason

RECENT_TURNS = 20
MAX_LISTED = 10


@dataclass(frozen=True, slots=True)
class Subject:
    tx: Tx
    entity: Declaration
    actor: str
    awake: bool
    now: float
    recent: Sequence[Row]
    """The turns that ended last, the newest first."""


def reasons(tx: Tx, id: str, now: float) -> list[Reason]:
    """Empty if nothing holds it up and it has nothing to answer."""
    try:
        entity = load_declaration(tx, id)
    except ConfigError as error:
        return [Reason("invalid", f"Its declaration can't be loaded, so its turns fail: {error}")]
    if entity is None:
        raise no_such_entity(id)
    actor = actors.entity_actor(id)
    recent = tx.all(
        "SELECT id, status, error FROM inbox WHERE actor = ? AND kind = ? AND status IN ('done', 'failed') "
        "ORDER BY number DESC LIMIT ?",
        *(actor, inbox.MESSAGE, RECENT_TURNS),
    )
    row = actors.find(tx, actor)
    subject = Subject(tx, entity, actor, bool(row and row["awake"]), now, recent)
    found = [reason for check in CHECKS for reason in check(subject)]
    # Turns that a limit refused have failed, but the model is not at fault.
    others = [reason.text for reason in found if reason.code != "model_failing"]
    return [
        reason
        for reason in found
        if reason.code != "model_failing" or not reason.text.endswith(tuple(others))
    ]


def _paused(it: Subject) -> Iterator[Reason]:
    if it.tx.value("SELECT paused FROM fleet"):
        yield Reason("paused", "The whole fleet is paused. `populace resume` lets it go on.")
    if it.tx.value("SELECT paused FROM entities WHERE id = ?", it.entity.id):
        yield Reason("paused", f"It is paused. `populace resume {it.entity.id}` lets it go on.")


def _waiting_for_approval(it: Subject) -> Iterator[Reason]:
    for question in approvals.pending(it.tx, it.now, MAX_LISTED, it.entity.id):
        yield Reason(
            "approval",
            f"A call to {question.tool} has waited {duration(it.now - question.asked_at)} for an Operator, and "
            f"holds up the conversation {question.conversation!r}. `populace approvals approve {question.id}`",
        )


def _from_capabilities(it: Subject) -> Iterator[Reason]:
    for diagnose in DIAGNOSE.every():
        yield from diagnose(it.tx, it.entity, it.now) or ()
    for missing in unavailable(it.tx):
        if missing.concerns(granted(it.tx, it.entity.id), it.entity.merged):
            yield Reason("capability", missing.message)


def _waiting_for_a_place(it: Subject) -> Iterator[Reason]:
    if not it.awake and inbox.ready(it.tx, it.actor, it.now, 1):
        ready = inbox.ready_actors(it.tx, it.now, 0)
        awake = {row["name"] for row in actors.awake(it.tx)}
        ahead = sum(since < ready[it.actor] for name, since in ready.items() if name not in awake)
        advice = "raise runtime.max_awake or add a node"
        if labels := as_labels(it.entity.runtime.node_labels):
            advice = f"see that a node has its labels, {shown(labels)}, and a free place"
        yield Reason(
            "place",
            f"It has work and is waiting to wake: {len(awake)} are awake, and {ahead} have waited longer. "
            f"If this lasts, {advice}.",
        )


def _model_failing(it: Subject) -> Iterator[Reason]:
    if delays := inbox.delays(it.tx, it.actor):
        yield Reason(
            "model_failing", f"It is waiting for a model, in {len(delays)} of its conversations. {delays[0]}"
        )
        return
    tried = (row for row in it.recent if _error(row) != SET_ASIDE)
    if failed := list(takewhile(lambda row: row["status"] == "failed", tried)):
        count = "turn" if len(failed) == 1 else f"{len(failed)} turns"
        yield Reason("model_failing", f"Its last {count} failed. {_error(failed[0])}")


def _set_aside(it: Subject) -> Iterator[Reason]:
    for row in it.recent:
        if _error(row) == SET_ASIDE:
            yield Reason(
                "set_aside",
                f"The message {row['id']!r} crashed it {MAX_STRIKES} times and was set aside unanswered. "
                f"The log of the actor {it.actor} in Ray's dashboard may say why.",
            )


def _at_work(it: Subject) -> Iterator[Reason]:
    sql = "SELECT * FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND held = 1 ORDER BY number LIMIT ?"
    for row in it.tx.all(sql, it.actor, MAX_LISTED) if it.awake else ():
        place = {"owner": row["owner"], "conversation": row["conversation"]}
        for entry in log.read(it.tx, it.actor, after=0, limit=1, newest=True, **place):
            match event := decode(entry.body):
                case ToolStarted():
                    awaited = f"the tool {event.tool}"
                case Replied():
                    awaited = "the tool " + ", ".join(call.name for call in event.calls)
                case _:
                    awaited = "its model or a tool" if event.type == "tool_result" else "its model"
            yield Reason(
                "working",
                f"It is at work on the message {row['id']!r}, and has waited "
                f"{duration(it.now - event.at)} for {awaited}.",
            )


CHECKS: Sequence[Callable[[Subject], Iterator[Reason]]] = (
    _paused,
    _waiting_for_approval,
    _from_capabilities,
    _waiting_for_a_place,
    _model_failing,
    _set_aside,
    _at_work,
)
"""One for each way to be silent, in the order shown."""


def _error(row: Row) -> str | None:
    error: str | None = json.loads(row["error"] or "null")
    return error
