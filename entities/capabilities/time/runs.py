"""A routine's runs: each is a background turn in the routine's own conversation."""

import secrets
from dataclasses import asdict, replace

from entities.base.events import decode
from entities.base.times import spell
from entities.capabilities.time import routines
from entities.capabilities.time.routines import CONVERSATION_PREFIX, FAMILY, Automations, Routine, Run
from entities.interface import (
    Attachment,
    Conflict,
    Declaration,
    FencedTx,
    Item,
    Origin,
    Said,
    TurnEnded,
    Tx,
    entity_actor,
    granted,
    inbox,
)

MIN_GRACE_SECONDS = 60
MAX_ERROR_CHARS = 500


def on_timer(fenced: FencedTx, item: Item, entity: Declaration) -> None:
    """Starting the run and setting the next timer commit together with the end of this one."""
    tx, now = fenced.tx, fenced.now
    routine = routines.get(tx, entity.id, item.body["routine"])
    if routine is None or routine.timer != item.id or routine.next_at is None:
        return
    if routine.needs_grant and not (entity.section(Automations).enabled and FAMILY in granted(tx, entity.id)):
        _switch_off(fenced, item, entity, routine, f"this Entity no longer has `{FAMILY}`.")
        return
    if (due_at := _due_within_grace(routine, routine.next_at, entity, now)) != routine.next_at:
        routine = routine.after(Run(routine.next_at, "missed"))
    if due_at is not None and _is_running(tx, entity.id, routine):
        routine = routine.after(Run(due_at, "skipped", "The run before had not ended."))
    elif due_at is not None:
        routine = _start(tx, entity, routine, due_at, now)
    routines.arm(tx, entity, routine, now)


def run_now(tx: Tx, entity: Declaration, routine: Routine, now: float) -> Routine:
    if _is_running(tx, entity.id, routine):
        raise Conflict("A run of this routine has not ended yet.")
    return routines.save(tx, entity.id, _start(tx, entity, routine, now, now))


def on_end(fenced: FencedTx, item: Item, end: TurnEnded, entity: Declaration) -> None:
    if not (home := item.body.get("deliver_to")):
        return
    text, files = end.reply if end.status == "done" else "", _files_sent(fenced, item)
    if text.strip() or files:
        body = {"text": text, "markdown": True, "files": [asdict(file) for file in files]}
        fenced.enqueue(fenced.actor, f"{item.id}-reply", inbox.NOTICE, body, Origin(**home))
    if not (routine := routines.get(fenced.tx, entity.id, item.body.get("routine", ""))):
        return
    error = end.error and end.error[:MAX_ERROR_CHARS]
    failures = {"done": 0, "failed": routine.failures + 1, "cancelled": routine.failures}[end.status]
    routine = replace(routine.after(Run(item.body["due_at"], end.status, error)), failures=failures)
    if routine.enabled and failures >= entity.section(Automations).max_failures:
        _switch_off(
            fenced, item, entity, routine, f"it failed {failures} times in a row. The last time: {error}"
        )
    else:
        routines.save(fenced.tx, entity.id, routine)


def _files_sent(fenced: FencedTx, item: Item) -> list[Attachment]:
    bodies = fenced.tx.column(
        "SELECT e.body FROM events e JOIN inbox i ON i.number = ? WHERE e.entity = ? AND e.owner = ? "
        "AND e.conversation = ? AND e.actor = i.actor AND e.seq > i.accepted_seq AND e.type = 'said' ORDER BY e.seq",
        *(item.number, fenced.entity, item.origin.owner, item.origin.conversation),
    )
    return [file for said in map(decode, bodies) if isinstance(said, Said) for file in said.files]


def _due_within_grace(routine: Routine, due_at: float, entity: Declaration, now: float) -> float | None:
    """However many times came and went, one run stands for them."""
    grace = MIN_GRACE_SECONDS if routine.priority == "low" else entity.section(Automations).grace_seconds
    if routine.priority == "high" or now - due_at <= grace:
        return due_at
    later = routine.rule.next_after(now - grace, entity.zone_of(routine.origin))
    return later if later is not None and later <= now else None


def _is_running(tx: Tx, entity: str, routine: Routine) -> bool:
    return (run := routines.latest_run(tx, entity, routine)) is not None and not run.ended


def _start(tx: Tx, entity: Declaration, routine: Routine, due_at: float, now: float) -> Routine:
    id, home = f"{routine.id}-{secrets.token_hex(6)}", routine.origin
    own = replace(home, conversation=CONVERSATION_PREFIX + routine.id, name=None, surface=None, address=None)
    body = {"text": _brief(routine, spell(due_at, entity.zone_of(routine.origin))), "family": FAMILY}
    about = {"routine": routine.id, "due_at": due_at, "deliver_to": asdict(home)}
    inbox.enqueue(tx, entity_actor(entity.id), id, inbox.MESSAGE, body | about, own, now=now, background=True)
    return replace(routine, message=id)


def _brief(routine: Routine, due: str) -> str:
    condition = routine.self_destruct_condition
    parts = (
        f"[Your routine {routine.name!r} ({routine.id}) is due: {due}. Do it now. Your reply is delivered to "
        "whoever set it up. If there is nothing to tell them, call end_turn.]",
        routine.description,
        routine.context and f"Context: {routine.context}",
        condition and f"If this now holds, say so and delete the routine with delete_automation: {condition}",
    )
    return "\n\n".join(filter(None, parts))


def _switch_off(fenced: FencedTx, item: Item, entity: Declaration, routine: Routine, reason: str) -> None:
    routines.arm(fenced.tx, entity, replace(routine, enabled=False), fenced.now)
    text = f"The routine {routine.name!r} ({routine.id}) was switched off, because {reason}"
    fenced.enqueue(fenced.actor, f"{item.id}-off", inbox.NOTICE, {"text": text}, routine.origin)
