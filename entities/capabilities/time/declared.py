"""Keeps the stored routines in step with those that declarations hold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from time import time

from entities.capabilities.time import routines
from entities.capabilities.time.phrases import parse_schedule
from entities.capabilities.time.routines import Automations, Routine
from entities.capabilities.time.settings import DeclaredRoutines
from entities.interface import OPERATOR, Declaration, Origin, Problem, Tx, UserError, actors, load_declaration
from entities.store.batches import batches
from entities.store.declarations import mentioning

PREFIX = "declared_"
MAX_NAME_CHARS = 100


def validate(entity: Declaration) -> Iterator[Problem]:
    declared = entity.section(DeclaredRoutines).by_name if "routines" in entity.merged else {}
    if declared and len(declared) > (most := entity.section(Automations).max_automations):
        yield Problem(entity.id, ("routines",), f"an Entity may have {most} (automations.max_automations)")
    for name, routine in declared.items():
        if len(name) > MAX_NAME_CHARS or not name.isprintable():
            yield Problem(
                entity.id, ("routines", name), f"a name is one line of {MAX_NAME_CHARS} characters at most"
            )
        try:
            parse_schedule(routine.schedule, time(), entity.zone_of(Origin(OPERATOR, "operator")))
        except UserError as error:
            yield Problem(entity.id, ("routines", name, "schedule"), str(error))


def refresh(tx: Tx, ids: Sequence[str] | None) -> None:
    holders = f"SELECT DISTINCT entity FROM routines WHERE substr(id, 1, {len(PREFIX)}) = '{PREFIX}'"
    found = {*mentioning(tx, ids, '"routines":'), *(tx.column(holders) if ids is None else ())}
    for marks, some in batches(ids or ()):
        found.update(tx.column(f"{holders} AND entity IN ({marks})", *some))
    for id in sorted(found):
        if entity := load_declaration(tx, id):
            _bring_in_step(tx, entity, time())


def _bring_in_step(tx: Tx, entity: Declaration, now: float) -> None:
    """One that was changed through the bridge or by a tool stays so until its declaration changes."""
    actors.lock(tx, actors.entity_actor(entity.id))
    stored = {routine.id: routine for routine in routines.every(tx, entity.id) if routine.declared}
    for name, given in entity.section(DeclaredRoutines).by_name.items():
        id = PREFIX + sha256(name.encode()).hexdigest()[:12]
        digest = sha256(f"{given.model_dump_json()} {entity.timezone}".encode()).hexdigest()[:16]
        if (old := stored.pop(id, None)) and old.declared == digest:
            continue
        origin = Origin(OPERATOR, "operator", given.conversation)
        new = Routine(
            *(id, name),
            rule=parse_schedule(given.schedule, now, entity.zone_of(origin)),
            origin=origin,
            created_at=old.created_at if old else now,
            declared=digest,
            needs_grant=False,
            **given.model_dump(exclude={"conversation"}),
        )
        routines.arm(
            tx, entity, replace(new, timer=old.timer, message=old.message, runs=old.runs) if old else new, now
        )
    for routine in stored.values():
        routines.delete(tx, entity.id, replace(routine, declared=None))
