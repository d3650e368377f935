"""Whether each bot is really in touch with its platform."""

from dataclasses import dataclass

from entities.capabilities.chats import outbox
from entities.capabilities.chats.address import platform_of
from entities.interface import Tx

SILENT_AFTER_SECONDS = 120.0
"""A poll lasts 20 seconds, and a heartbeat comes about every 41."""
MAX_LISTED = 20


@dataclass(frozen=True, slots=True)
class Stranger:
    person: str
    name: str
    told_at: float


@dataclass(frozen=True, slots=True)
class Health:
    name: str
    platform: str
    username: str | None
    healthy: bool
    problem: str | None
    heard_at: float | None
    """When the platform last answered a poll or a heartbeat."""
    entities: list[str]
    outbox: int
    undelivered: str | None
    """Why a post was last given up."""
    strangers: list[Stranger]
    """The latest who were turned away."""


def report(tx: Tx, surface: str, **columns: str | float | None) -> None:
    tx.run(
        "INSERT INTO bots (surface) SELECT name FROM surfaces WHERE name = ? ON CONFLICT DO NOTHING", surface
    )
    updates = ", ".join(f"{column} = ?" for column in columns)
    tx.run(f"UPDATE bots SET {updates} WHERE surface = ?", *columns.values(), surface)


def of_bots(tx: Tx, now: float, entity: str | None = None) -> list[Health]:
    where, given = ("WHERE entity = ?", [entity]) if entity else ("", [])
    names = tx.column(f"SELECT DISTINCT surface FROM presences {where} ORDER BY surface", *given)
    return [_of_bot(tx, name, now) for name in names]


def _of_bot(tx: Tx, name: str, now: float) -> Health:
    row = tx.one("SELECT * FROM bots WHERE surface = ?", name) or {}
    problem, heard_at = row.get("problem"), row.get("heard_at")
    if heard_at is None:
        problem = problem or "It has not connected yet."
    elif now - heard_at > SILENT_AFTER_SECONDS:
        problem = problem or f"It has not heard from its platform for {now - heard_at:.0f} s."
    entities = "SELECT DISTINCT entity FROM presences WHERE surface = ? ORDER BY entity LIMIT ?"
    strangers = "SELECT person, name, told_at FROM strangers WHERE surface = ? ORDER BY told_at DESC LIMIT ?"
    return Health(
        name=name,
        platform=platform_of(name),
        username=row.get("username"),
        healthy=not problem,
        problem=problem,
        heard_at=heard_at,
        entities=tx.column(entities, name, MAX_LISTED),
        outbox=outbox.depth(tx, name),
        undelivered=row.get("undelivered"),
        strangers=[Stranger(**found) for found in tx.all(strangers, name, MAX_LISTED)],
    )
