"""A world's rows: its parts, its two counters and its events."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from entities.capabilities.spatial.world import limits
from entities.capabilities.spatial.world.scene import Scene
from entities.capabilities.spatial.world.values import Json
from entities.capabilities.spatial.world.views import EVERYONE, STAGE, View
from entities.interface import Row, TooLarge, Tx


@dataclass(frozen=True, slots=True)
class Mark:
    revision: int = 0
    pulse: int = 0


def dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def lock(tx: Tx, entity: str) -> Mark:
    """Every write to a world begins with this, so pulses commit in order."""
    sql = "INSERT INTO worlds (entity) VALUES (?) ON CONFLICT (entity) DO UPDATE SET pulse = worlds.pulse"
    return Mark(**tx.all(f"{sql} RETURNING revision, pulse", entity)[0])


def mark(tx: Tx, entity: str) -> Mark:
    return Mark(**tx.one("SELECT revision, pulse FROM worlds WHERE entity = ?", entity) or {})


def advance(tx: Tx, entity: str, *, is_edit: bool = False) -> Mark:
    sql = "UPDATE worlds SET pulse = pulse + 1, revision = revision + ? WHERE entity = ?"
    return Mark(**tx.all(f"{sql} RETURNING revision, pulse", int(is_edit), entity)[0])


def load(tx: Tx, view: View) -> Scene:
    """`load(tx, view).find("entities", id)` is that thing, or None."""
    found = tx.all("SELECT name, body, owner FROM world_parts WHERE entity = ?", view.entity)
    owners = {row["name"]: owner for row in found if view.sees(owner := owner_of(row))}
    parts = {row["name"]: json.loads(row["body"]) for row in found if row["name"] in owners}
    return Scene(parts, mark(tx, view.entity).revision, owners)


def owner_of(row: Row) -> str:
    return EVERYONE if row["name"] in STAGE else str(row["owner"])


def save(tx: Tx, entity: str, scene: Scene, names: Sequence[str], pulse: int) -> None:
    """Those of `names` that the scene lacks are removed."""
    changed = {name: scene.parts.get(name) for name in names}
    tx.many(
        "DELETE FROM world_parts WHERE entity = ? AND name = ?",
        [(entity, name) for name, part in changed.items() if part is None],
    )
    kept = [
        (entity, name, dumps(part), pulse, pulse, scene.owners[name])
        for name, part in changed.items()
        if part is not None
    ]
    tx.many(
        "INSERT INTO world_parts (entity, name, body, edited, pulse, owner) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (entity, name) DO UPDATE"
        " SET body = excluded.body, edited = excluded.edited, pulse = excluded.pulse, owner = excluded.owner",
        kept,
    )
    size = "SELECT SUM(LENGTH(body)) FROM world_parts WHERE entity = ?"
    if kept and tx.value(size, entity) > limits.WORLD_BYTES:
        raise TooLarge(f"A world holds {limits.WORLD_BYTES // 2**20} MiB at most. Delete something first.")


def record(tx: Tx, entity: str, owner: str, event: Json, *, is_cue: bool = False) -> int:
    """Return the event's `seq`, which is a pulse of its own."""
    seq = advance(tx, entity).pulse
    tx.run(
        "INSERT INTO world_events (entity, owner, pulse, is_cue, body) VALUES (?, ?, ?, ?, ?)",
        *(entity, owner, seq, int(is_cue), dumps({"seq": seq, **event})),
    )
    prune(tx, "world_events", entity, "pulse", limits.EVENTS, f"is_cue = {int(is_cue)}")
    return seq


def events(tx: Tx, view: View, after: int, *, with_cues: bool = False) -> list[Json]:
    sql = "SELECT body, owner FROM world_events WHERE entity = ? AND pulse > ? AND is_cue <= ? ORDER BY pulse"
    return [
        json.loads(row["body"])
        for row in tx.all(sql, view.entity, after, int(with_cues))
        if view.sees(row["owner"])
    ]


def prune(tx: Tx, table: str, entity: str, order: str, keep: int, among: str = "1 = 1") -> None:
    rest = f"FROM {table} WHERE entity = ? AND {among}"
    newest_dropped = f"SELECT {order} {rest} ORDER BY {order} DESC LIMIT 1 OFFSET ?"
    tx.run(f"DELETE {rest} AND {order} <= ({newest_dropped})", entity, entity, keep)
