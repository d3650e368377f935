"""The inbox: work that was accepted. It is consumed by status, never by a cursor."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal

from entities.base.errors import Conflict, TooMany
from entities.base.events import CallerCall, TurnEnded, to_json
from entities.base.messages import Usage
from entities.base.origin import Origin, namer_of
from entities.store import actors, residents
from entities.store.batches import batches
from entities.store.database import Row, Tx

Status = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]

MESSAGE = "message"
"""A turn. Its body is `{text, images?, files?, context?}`; `family` names one whose `on_end` hears how it ended.

With `plain`, the model is given none of the Entity's tools. With `silent`, no model is called. `turn/wishes.py`
has the keys for a schema and for the caller's own tools."""
CALL = "call"
"""One tool call that comes from a client, not from the model. Its body is `{tool, arguments}`."""
NOTICE = "notice"
"""Text to deliver to a conversation. Its body is `{text, files?}`."""
TIMER = "timer"
"""An item that falls due later. Its body names the `family` whose `on_timer` it is for."""
RESET, COMPACT = CLEARING = ("reset", "compact")
"""Clear or compact a conversation once the turns before have ended."""
ERRANDS = (NOTICE, TIMER)
"""These need no model, and so neither wait their turn nor heed a pause."""

# Work that can go on now: it is due, first in its conversation and not paused. Cancelling needs none of that.
_READY = f"""
    FROM inbox i JOIN entities e ON e.id = i.entity
    WHERE i.due_at <= ? AND (i.cancelling = 1 OR (i.kind IN {ERRANDS} AND e.declaration IS NOT NULL) OR (
        i.kind NOT IN {ERRANDS} AND e.paused = 0 AND (SELECT paused FROM fleet) = 0 AND NOT EXISTS (
            SELECT 1 FROM inbox earlier
            WHERE earlier.actor = i.actor AND earlier.owner = i.owner AND earlier.conversation = i.conversation
              AND earlier.due_at IS NOT NULL AND earlier.number < i.number AND earlier.kind NOT IN {ERRANDS})))
"""


@dataclass(frozen=True, slots=True)
class Item:
    number: int
    id: str
    kind: str
    body: Mapping[str, Any]
    origin: Origin
    background: bool
    status: Status
    accepted_at: float
    cancelling: bool
    crashes: int
    strikes: int

    @classmethod
    def of(cls, row: Row) -> "Item":
        return cls(
            *(row["number"], row["id"], row["kind"], json.loads(row["body"])),
            *(
                Origin(**json.loads(row["origin"])),
                bool(row["background"]),
                row["status"],
                row["accepted_at"],
            ),
            *(bool(row["cancelling"]), row["crashes"], row["strikes"]),
        )


@dataclass(frozen=True, slots=True)
class Outcome:
    id: str
    status: Status
    reply: str = ""
    error: str | None = None
    """Why it failed, or why it waits for a model."""
    usage: Usage | None = None
    truncated: bool = False
    data: Any = None
    """The reply as a value, if the message had a `response_format`."""
    tool_calls: tuple[CallerCall, ...] = ()
    """The calls of the caller's own tools that it waits for."""

    @classmethod
    def of(cls, row: Row) -> "Outcome":
        usage = Usage(**json.loads(row["usage"])) if row["usage"] else None
        error = json.loads(row["error"] or "null")
        reply = json.loads(row["reply"])
        return cls(
            row["id"],
            row["status"],
            reply,
            error,
            usage,
            bool(row["truncated"]),
            _data(reply, row["is_data"]),
        )

    @classmethod
    def at(cls, end: TurnEnded) -> "Outcome":
        return cls(
            end.turn,
            end.status,
            end.reply,
            end.error,
            end.usage,
            end.truncated,
            _data(end.reply, end.is_data),
        )

    @property
    def ended(self) -> bool:
        return self.status in ("done", "failed", "cancelled")


def _data(reply: str, is_data: bool) -> Any:
    with suppress(ValueError):  # forgetting may have changed it
        return json.loads(reply) if is_data else None


@dataclass(frozen=True, slots=True)
class Accepted:
    fresh: bool
    """False if this id was accepted before."""
    awake: bool
    seq: int
    """Of the actor's last event."""


def enqueue(
    tx: Tx,
    actor: str,
    id: str,
    kind: str,
    body: Mapping[str, Any],
    origin: Origin,
    *,
    now: float,
    background: bool = False,
    due_at: float | None = None,
    limit: int | None = None,
) -> Accepted:
    """Store work under the idempotency key `id`. After the commit, nudge the actor."""
    awake, seq = actors.lock(tx, actor)
    find = "SELECT kind, body FROM inbox WHERE actor = ? AND owner = ? AND id = ?", actor, origin.owner, id
    if limit is not None and not tx.one(*find):
        _require_room(tx, actor, origin, limit)
    fresh = tx.run(
        "INSERT INTO inbox (actor, entity, owner, conversation, id, kind, body, origin, background, "
        "accepted_at, due_at, accepted_seq) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (actor, id, owner) DO NOTHING",
        *(actor, actor.partition("/")[2], origin.owner, origin.conversation, id, kind),
        *(to_json(body), to_json(asdict(origin)), int(background), now, due_at or now, seq),
    )
    if not fresh:
        (known,), text = tx.all(*find), json.loads(to_json(body.get("text")))
        if known["kind"] != kind or json.loads(known["body"]).get("text") != text:
            raise Conflict(f"The id {id!r} was already used for a different message.")
    return Accepted(bool(fresh), awake, seq)


def _require_room(tx: Tx, actor: str, origin: Origin, limit: int) -> None:
    """Nobody else's messages keep an Operator out, and no one person or token keeps everyone else out."""
    prefix = f"{namer}/" if (namer := namer_of(origin.owner)) else None
    (held,) = tx.all(
        "SELECT COUNT(*) AS total, COUNT(*) FILTER (WHERE owner = ?) AS own,"
        " COUNT(*) FILTER (WHERE substr(owner || '/', 1, ?) = ?) AS of_token"
        " FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND kind <> ?",
        *(origin.owner, len(prefix or ""), prefix, actor, TIMER),
    )
    own, of_token = held["own"], held["of_token"]
    if (own if origin.role == "operator" else held["total"]) >= limit:
        raise TooMany(f"{actor} has {limit} unanswered messages, which is its runtime.max_inbox. Try later.")
    if origin.role != "operator" and (own >= max(limit // 10, 1) or of_token >= max(limit // 2, 1)):
        raise TooMany("Your unanswered messages fill your share of runtime.max_inbox. Wait for the answers.")


def has_work(tx: Tx, entity: str) -> bool | None:
    """Whether the Entity has a message unanswered. None if it is not declared."""
    unanswered = "SELECT 1 FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND kind <> ?"
    sql = f"SELECT EXISTS ({unanswered}) FROM entities WHERE id = ? AND declaration IS NOT NULL"
    found = tx.value(sql, actors.entity_actor(entity), TIMER, entity)
    return None if found is None else bool(found)


def depth(tx: Tx, actor: str) -> int:
    sql = "SELECT COUNT(*) FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND kind <> ?"
    return int(tx.value(sql, actor, TIMER))


def drop_timer(tx: Tx, actor: str, owner: str, id: str) -> bool:
    """False if there is no such timer, or it has fired."""
    actors.lock(tx, actor)
    sql = "DELETE FROM inbox WHERE actor = ? AND owner = ? AND id = ? AND kind = ? AND due_at IS NOT NULL"
    return bool(tx.run(sql, actor, owner, id, TIMER))


def outcome(tx: Tx, actor: str, owner: str, id: str) -> Outcome | None:
    return Outcome.of(row) if (row := find(tx, actor, owner, id)) else None


def find(tx: Tx, actor: str, owner: str, id: str) -> Row | None:
    """How an item stands, and the `seq` that its actor has reached."""
    return tx.one(
        "SELECT id, conversation, accepted_seq, status, reply, error, usage, truncated, is_data, seq"
        " FROM inbox JOIN actors ON name = actor WHERE actor = ? AND owner = ? AND id = ?",
        *(actor, owner, id),
    )


def delays(tx: Tx, actor: str, *place: str) -> list[str]:
    """Why turns wait for a model: any of the actor's, or those of one owner and conversation."""
    sql = "SELECT error FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND error IS NOT NULL"
    sql += " AND owner = ? AND conversation = ?" * bool(place)
    return [json.loads(error) for error in tx.column(sql, actor, *place)]


def owners(tx: Tx, actor: str, id: str) -> list[str]:
    """Up to two of those who used this id."""
    return tx.column("SELECT owner FROM inbox WHERE actor = ? AND id = ? LIMIT 2", actor, id)


def cancel(tx: Tx, actor: str, owner: str, id: str) -> None:
    """Ask the actor to cancel. It alone ends a turn, since it alone writes events."""
    actors.lock(tx, actor)
    sql = "UPDATE inbox SET cancelling = 1, due_at = 0 WHERE actor = ? AND owner = ? AND id = ?"
    tx.run(f"{sql} AND due_at IS NOT NULL", actor, owner, id)


def cancel_all(tx: Tx, entity: str, now: float) -> None:
    """Cancel a deleted Entity's turns. Its timers and notices wait, in case it is declared again."""
    where = f"WHERE entity = ? AND due_at IS NOT NULL AND kind NOT IN {ERRANDS}"
    for actor in tx.column(f"SELECT DISTINCT actor FROM inbox {where} ORDER BY actor", entity):
        actors.lock(tx, actor)
    tx.run(f"UPDATE inbox SET cancelling = 1, due_at = ? {where}", now, entity)


def ready(tx: Tx, actor: str, now: float, limit: int) -> list[Item]:
    """What the actor could take up: people's work first, and each person's first before anyone's second."""
    place = "ROW_NUMBER() OVER (PARTITION BY i.owner ORDER BY i.background, i.number)"
    order = f"ORDER BY i.cancelling DESC, i.kind IN {ERRANDS} DESC, i.background, {place}, i.number"
    # With the limit as a parameter, PostgreSQL would plan it anew each time.
    rows = tx.all(
        f"SELECT i.number {_READY} AND i.actor = ? AND i.held = 0 {order} LIMIT {limit:d}", now, actor
    )
    return [Item.of(tx.all("SELECT * FROM inbox WHERE number = ?", row["number"])[0]) for row in rows]


def ready_actors(tx: Tx, now: float, background_delay: float) -> dict[str, float]:
    """Each actor with work, and since when. Background work counts as `background_delay` seconds younger."""
    return {row["actor"]: row["since"] for row in survey(tx, now, background_delay)}


def survey(tx: Tx, now: float, background_delay: float) -> list[Row]:
    """`ready_actors`, and whether each has work that is `unstarted` or to be cancelled."""
    since = "MIN(i.due_at + i.background * CAST(? AS DOUBLE PRECISION)) AS since"
    unstarted = "MAX(1 - i.held + i.cancelling) AS unstarted"
    return tx.all(f"SELECT i.actor, {since}, {unstarted} {_READY} GROUP BY i.actor", background_delay, now)


def count_asleep(tx: Tx, now: float, due_before: float) -> int:
    """The actors that are not awake, though they have had work since before then."""
    asleep = "NOT EXISTS (SELECT 1 FROM actors WHERE name = i.actor AND (awake = 1 OR since > ?))"
    sql = f"SELECT COUNT(DISTINCT i.actor) {_READY} AND i.due_at < ? AND {asleep}"
    return int(tx.value(sql, now, due_before, due_before))


def with_work(tx: Tx, names: Iterable[str], now: float) -> list[str]:
    sql = f"SELECT DISTINCT i.actor {_READY} AND i.actor IN"
    return [
        name for marks, some in batches(sorted(names)) for name in tx.column(f"{sql} ({marks})", now, *some)
    ]


def being_cancelled(tx: Tx, actor: str) -> list[int]:
    return tx.column(
        "SELECT number FROM inbox WHERE actor = ? AND due_at IS NOT NULL AND cancelling = 1", actor
    )


def is_open(tx: Tx, number: int) -> bool:
    return tx.value("SELECT due_at FROM inbox WHERE number = ?", number) is not None


def is_paused(tx: Tx, entity: str) -> bool:
    return bool(tx.value("SELECT e.paused + f.paused FROM entities e, fleet f WHERE e.id = ?", entity))


def count_crash(tx: Tx, actor: str, now: float) -> None:
    """Called by a new activation: whatever is still held was running when its predecessor died."""
    where = "WHERE actor = ? AND due_at IS NOT NULL AND held = 1"
    if held := tx.column(f"SELECT crashes FROM inbox {where}", actor):
        strike = int(len(held) == 1)
        tx.run(
            f"UPDATE inbox SET held = 0, crashes = crashes + 1, strikes = strikes + ? {where}", strike, actor
        )
        if max(held) >= residents.ALONE_AFTER_CRASHES:
            residents.keep_apart(tx, actor, "it kept crashing", now)


def hold(tx: Tx, number: int) -> None:
    tx.run("UPDATE inbox SET held = 1, status = 'running' WHERE number = ?", number)


def note_progress(tx: Tx, number: int) -> None:
    tx.run("UPDATE inbox SET crashes = 0, strikes = 0 WHERE number = ?", number)


def park(tx: Tx, number: int, until: float, reason: str | None = None) -> None:
    """Let go of a turn that can't go on before `until`, unless someone makes it due earlier."""
    sql = "UPDATE inbox SET held = 0, status = 'waiting', due_at = CASE cancelling WHEN 1 THEN due_at ELSE ? END"
    tx.run(f"{sql}, error = ? WHERE number = ?", until, reason and to_json(reason), number)


def end_delay(tx: Tx, number: int) -> None:
    tx.run("UPDATE inbox SET error = NULL WHERE number = ?", number)


def make_due(tx: Tx, number: int, now: float) -> str | None:
    """End a turn's wait. Return the actor to nudge."""
    actor: str | None = tx.value("SELECT actor FROM inbox WHERE number = ?", number)
    if actor:
        actors.lock(tx, actor)
        tx.run("UPDATE inbox SET due_at = ? WHERE number = ? AND due_at > ?", now, number, now)
    return actor


def release(tx: Tx, actor: str) -> None:
    """Let go of everything in good order, so that no crash is counted."""
    tx.run("UPDATE inbox SET held = 0 WHERE actor = ? AND due_at IS NOT NULL AND held = 1", actor)


def finish(tx: Tx, number: int, end: TurnEnded) -> None:
    tx.run(
        "UPDATE inbox SET status = ?, due_at = NULL, held = 0, reply = ?, error = ?, usage = ?, "
        "truncated = ?, is_data = ? WHERE number = ?",
        *(
            end.status,
            to_json(end.reply),
            to_json(end.error),
            to_json(asdict(end.usage)),
            int(end.truncated),
            int(end.is_data),
            number,
        ),
    )
