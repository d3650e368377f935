"""What starts a run, carries it on and stops it: timers, the ends of turns, and changes of declaration."""

import time
from collections.abc import Sequence

from entities.capabilities.ambient.loop import Loop
from entities.capabilities.ambient.runs import FAMILY, Run, Runs
from entities.capabilities.ambient.settings import Ambient
from entities.capabilities.projects.ledger import Ledger
from entities.interface import (
    OPERATOR,
    ConfigError,
    Declaration,
    FencedTx,
    Item,
    Origin,
    TurnEnded,
    Tx,
    actors,
    granted,
    inbox,
    load_declaration,
)


def on_timer(fenced: FencedTx, item: Item, entity: Declaration) -> None:
    if loop := _carried_by(item, fenced, entity):
        loop.tick()


def on_end(fenced: FencedTx, item: Item, end: TurnEnded, entity: Declaration) -> None:
    if item.body.get("family") == FAMILY:
        if loop := _carried_by(item, fenced, entity):
            loop.turn_ended(end)
    elif item.kind == inbox.MESSAGE and not item.background:
        runs = Runs(fenced.tx, entity.id, fenced.now)
        runs.hear()
        if entity.section(Ambient).auto_start:
            _start_on_new_tasks(runs, item, entity)


def on_postponed(fenced: FencedTx, item: Item) -> None:
    if (entity := _declaration(fenced.tx, fenced.entity)) and (loop := _carried_by(item, fenced, entity)):
        loop.turn_postponed(item.id)


def on_change(tx: Tx, ids: Sequence[str] | None) -> None:
    concerned = tx.column(
        "SELECT entity FROM grants WHERE name = ? UNION SELECT entity FROM ambient_auto_starts "
        "UNION SELECT entity FROM ambient_runs WHERE running = 1",
        FAMILY,
    )
    for id in sorted(concerned if ids is None else set(concerned).intersection(ids)):
        actors.lock(tx, actors.entity_actor(id))
        _converge(Runs(tx, id, time.time()), _declaration(tx, id))


def _declaration(tx: Tx, id: str) -> Declaration | None:
    try:
        return load_declaration(tx, id)
    except ConfigError:
        return None


def _converge(runs: Runs, entity: Declaration | None) -> None:
    allowed = entity is not None and _allowed(runs.tx, entity)
    for run in () if allowed else runs.running():
        if entity:
            Loop(runs, run, entity).stop("switched off")
        else:
            runs.end(run, "switched off")
    if not (entity and allowed and entity.section(Ambient).auto_start):
        runs.tx.run("DELETE FROM ambient_auto_starts WHERE entity = ?", runs.entity)
    elif runs.tx.run("INSERT INTO ambient_auto_starts VALUES (?) ON CONFLICT DO NOTHING", runs.entity):
        last = runs.of(OPERATOR)
        if not (last and last.next_item):
            _start(runs, Origin(OPERATOR, "operator"), entity)


def _start_on_new_tasks(runs: Runs, item: Item, entity: Declaration) -> None:
    """A run that was stopped by hand stays stopped."""
    last = runs.of(item.origin.owner)
    if (last and (last.next_item or last.ended == "stopped")) or not _allowed(runs.tx, entity):
        return
    since = max(item.accepted_at, last.ended_at if last else 0)
    if Ledger(runs.tx, entity.id, item.origin.owner).has_work_newer_than(since) and runs.has_room_for(
        item.origin
    ):
        _start(runs, item.origin, entity)


def _start(runs: Runs, origin: Origin, entity: Declaration) -> None:
    runs.start(Run(origin, automatic=True), entity.section(Ambient).cooldown(autonomous=False))


def _allowed(tx: Tx, entity: Declaration) -> bool:
    return entity.section(Ambient).enabled and FAMILY in granted(tx, entity.id)


def _carried_by(item: Item, fenced: FencedTx, entity: Declaration) -> Loop | None:
    """None if its run has been stopped since."""
    runs = Runs(fenced.tx, entity.id, fenced.now)
    run = runs.of(item.origin.owner)
    return Loop(runs, run, entity) if run and run.next_item == item.id else None
