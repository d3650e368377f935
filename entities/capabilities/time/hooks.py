import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from entities.capabilities.time import declared, routines
from entities.interface import Eraser, Origin, Revocation, Tx, entity_actor, inbox, to_json
from entities.tools.rights import SHUT_OUT

validate, on_change = declared.validate, declared.refresh


def on_revoke(it: Revocation) -> None:
    """A reminder uses no rights, and stays."""
    last_run = routines.Run(it.now, "cancelled", f"Switched off: {SHUT_OUT}.")
    for entity in it.entities:
        for routine in routines.every(it.tx, entity):
            if routine.timer and it.has_lapsed(entity, routine.origin):
                inbox.drop_timer(it.tx, entity_actor(entity), routine.origin.owner, routine.timer)
                off = replace(routine, enabled=False, timer=None, next_at=None)
                routines.save(it.tx, entity, off.after(last_run))


def on_forget(tx: Tx, folder: Path, entity: str, owners: Collection[str] | None, eraser: Eraser) -> None:
    for row in tx.all("SELECT id, body FROM routines WHERE entity = ?", entity):
        routine = json.loads(row["body"])
        if not owners or Origin(**routine["origin"]).owner in owners:
            sql = "UPDATE routines SET body = ? WHERE entity = ? AND id = ?"
            tx.run(sql, to_json(eraser.record(routine)), entity, row["id"])
