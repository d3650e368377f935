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
from entities.store import actors, approvals, caller_calls, inbox, log, residents
from entities.store.capabilities import unavailable
from entities.store.database import Row, Tx
from entities.store.declarations import granted, load_declaration, no_such_entity, require_declaration
from entities.tools.hooks import DIAGNOSE, Reason
from entities.tools.isolation import BY_SETTING, reason_for_own_actor

RECENT_TURNS = 20
MAX_LISTED = 10
QUEUE_SECONDS = 5.0
SHARE = "set `runtime.isolation: shared`, so that Entities need no process each"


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
        "SELECT id, status, error, background FROM inbox WHERE actor = ? AND kind = ? "
        "AND status IN ('done', 'failed') ORDER BY number DESC LIMIT ?",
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


def place(tx: Tx, id: str, now: float) -> str:
    """Where it runs, and why."""
    try:
        reason = _reason_for_own_actor(tx, require_declaration(tx, id), now)
    except ConfigError:
        reason = "its declaration can't be loaded"
    if (row := actors.find(tx, actors.entity_actor(id))) and row["host"]:
        return f"It is awake in {row['host']}."
    return f"It runs in an actor of its own: {reason}." if reason else "It wakes in a shared host."


def queue(tx: Tx, now: float) -> str | None:
    """Says so if Entities have been waiting to wake for a while."""
    if not (waiting := inbox.count_asleep(tx, now, now - QUEUE_SECONDS)):
        return None
    return (
        f"{waiting:,} {'Entity has' if waiting == 1 else 'Entities have'} waited over {QUEUE_SECONDS:g} s for a place"
        f" or a process. For a crowd, {SHARE}. `populace why ID` says what one waits for."
    )


def _reason_for_own_actor(tx: Tx, entity: Declaration, now: float) -> str | None:
    name = actors.entity_actor(entity.id)
    reason = reason_for_own_actor(entity, granted(tx, entity.id))
    return reason or residents.kept_apart(tx, [name], now).get(name)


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


def _waiting_for_its_caller(it: Subject) -> Iterator[Reason]:
    for row in caller_calls.waiting(it.tx, it.actor, MAX_LISTED):
        yield Reason(
            "caller",
            f"The message {row['id']!r} waits for the results of its sender's own tools, for "
            f"{duration(max(row['expires_at'] - it.now, 0))} more. It holds up {row['conversation']!r}.",
        )


def _from_capabilities(it: Subject) -> Iterator[Reason]:
    for diagnose in DIAGNOSE.every():
        yield from diagnose(it.tx, it.entity, it.now) or ()
    for missing in unavailable(it.tx):
        if missing.concerns(granted(it.tx, it.entity.id), it.entity.merged):
            yield Reason("capability", missing.message)


def _waiting_for_a_place(it: Subject) -> Iterator[Reason]:
    if not it.awake and (ready := inbox.ready(it.tx, it.actor, it.now, 1)):
        ahead = inbox.count_asleep(it.tx, it.now, ready[0].accepted_at)
        reason = _reason_for_own_actor(it.tx, it.entity, it.now)
        advice = f"raise runtime.{'max_awake' if reason else 'max_residents'} or add a node"
        advice = f"{SHARE}, or {advice}" if reason == BY_SETTING else advice
        if labels := as_labels(it.entity.runtime.node_labels):
            advice = f"see that a node has its labels, {shown(labels)}, and a free place"
        yield Reason(
            "place",
            f"It has work and is waiting to wake: {actors.count_awake(it.tx)} are awake, and {ahead} have "
            f"waited longer. If this lasts, {advice}.",
        )


def _model_failing(it: Subject) -> Iterator[Reason]:
    if delays := inbox.delays(it.tx, it.actor):
        yield Reason(
            "model_failing", f"It is waiting for a model, in {len(delays)} of its conversations. {delays[0]}"
        )
        return
    # Background work, such as a routine, reports its own failures, and they say nothing of the next chat.
    tried = (row for row in it.recent if _error(row) != SET_ASIDE and not (row["background"] and _error(row)))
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
    _waiting_for_its_caller,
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
