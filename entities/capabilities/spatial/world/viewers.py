"""Who is looking at a world, and how much of it they have been shown. Any bridge may hold a viewer's socket."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from entities.base.errors import TooMany
from entities.capabilities.spatial.world import limits, rows
from entities.capabilities.spatial.world.values import Json
from entities.capabilities.spatial.world.views import View
from entities.interface import Tx, mark_untrusted

GONE_AFTER_SECONDS = 30.0
NOBODY = (
    "No viewer is open, so nobody sees this. The world is kept, and is in the console's World tab. "
    "Gestures, speech and impulses are not kept, and physics and programs wait for a viewer."
)


@dataclass(frozen=True, slots=True)
class Viewer:
    id: str
    person: str
    is_operator: bool
    shown: int
    report: Json


def join(tx: Tx, entity: str, id: str, person: str, is_operator: bool, now: float) -> None:
    """Guests can't crowd an Operator out: each kind has its own places."""
    rows.lock(tx, entity)
    tx.run("DELETE FROM world_viewers WHERE entity = ? AND seen_at < ?", entity, now - GONE_AFTER_SECONDS)
    if sum(viewer.is_operator == is_operator for viewer in present(tx, entity, now)) >= limits.VIEWERS:
        raise TooMany(f"This world already has {limits.VIEWERS} viewers.")
    tx.run(
        "INSERT INTO world_viewers (entity, id, person, is_operator, joined_at, seen_at) VALUES (?, ?, ?, ?, ?, ?)",
        *(entity, id, person, int(is_operator), now, now),
    )


def vouch(tx: Tx, entity: str, id: str, now: float) -> None:
    """Its bridge does this while the socket is open, so a bridge that dies leaves no viewers behind."""
    tx.run("UPDATE world_viewers SET seen_at = ? WHERE entity = ? AND id = ?", now, entity, id)


def note(tx: Tx, entity: str, id: str, shown: int, report: Json) -> None:
    sql = "UPDATE world_viewers SET shown = ?, report = ? WHERE entity = ? AND id = ?"
    tx.run(sql, shown, rows.dumps(report), entity, id)


def leave(tx: Tx, entity: str, id: str) -> None:
    tx.run("DELETE FROM world_viewers WHERE entity = ? AND id = ?", entity, id)


def present(tx: Tx, entity: str, now: float) -> list[Viewer]:
    """The first is the lead, which runs the physics and the programs for all."""
    found = tx.all(
        "SELECT * FROM world_viewers WHERE entity = ? AND seen_at >= ? ORDER BY is_operator DESC, joined_at, id",
        *(entity, now - GONE_AFTER_SECONDS),
    )
    return [
        Viewer(row["id"], row["person"], bool(row["is_operator"]), row["shown"], json.loads(row["report"]))
        for row in found
    ]


def leads(tx: Tx, view: View, me: Viewer, present: Sequence[Viewer]) -> bool:
    """Whether it runs physics and programs. Where the lead can't see a person's parts, their own viewer does."""
    if view.sees_all or present[0].is_operator or me is present[0]:
        return me is present[0]
    owns = "SELECT 1 FROM world_parts WHERE entity = ? AND owner = ? AND (name LIKE ? OR body LIKE ?)"
    is_first = me is next(viewer for viewer in present if viewer.person == me.person)
    return is_first and bool(tx.value(owns, view.entity, me.person, "programs/%", '%"mode":"dynamic"%'))


def outcome(tx: Tx, view: View, pulse: int, now: float) -> Json:
    """For a tool's result: `{shown, viewers, note?, problems?}`, of the change that was made at `pulse`."""
    viewers = present(tx, view.entity, now)
    drawn = [viewer for viewer in viewers if viewer.shown >= pulse]
    told: Json = {"shown": bool(drawn), "viewers": len(viewers)}
    if not drawn:
        told["note"] = "No viewer has drawn this yet." if viewers else NOBODY
    elif problems := next((it.report.get("problems") for it in drawn if view.sees(it.person)), None):
        told["problems"] = mark_untrusted("\n".join(problems))
    return told
