"""Adds to the ledger the calls that were made with no limit set, from the usage that their events record.

Such a call writes nothing for the budget's sake. It is counted once someone asks for the spend, or sets a limit.
"""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from functools import cache
from typing import Any

from entities.capabilities.budget import ledger
from entities.capabilities.budget.ledger import DAY_SECONDS, DAYS_KEPT, Amount, Key
from entities.capabilities.budget.prices import find_tariff
from entities.capabilities.budget.settings import Budget
from entities.interface import Declaration, Row, Tx, Usage, load_declaration
from entities.store import people
from entities.store.database import Database

EVENTS_AT_ONCE = 5000
ACTORS_AT_ONCE = 200
_CALLS = ("assistant", "compacted")


async def catch_up(store: Database, day: int, entity: str | None, *, in_dollars: bool) -> None:
    """Bring the figures from this day on up to date for one Entity or, with None, for all, in short transactions."""
    behind = await store.read(_behind, day, entity)
    while behind:
        await store.write(_take_some, behind[:ACTORS_AT_ONCE], day)
        behind = await store.read(_still_behind, behind[:ACTORS_AT_ONCE]) + behind[ACTORS_AT_ONCE:]
    if in_dollars and (unpriced := await store.read(_unpriced, day, entity)):
        costs = await asyncio.to_thread(lambda: [(row, _cost(row, owner)) for row, owner in unpriced])
        known = [(row, usd) for row, usd in costs if usd is not None]
        for start in range(0, len(known), ACTORS_AT_ONCE):
            await store.write(_enter_costs, known[start : start + ACTORS_AT_ONCE])


async def catch_up_fleet(store: Database, day: int, *, in_dollars: bool) -> None:
    """Under a limit for the whole fleet every call is metered, so this is needed once for each `default.yaml`."""
    done = "SELECT 1 FROM fleet_spend WHERE tallied_revision = ?"
    revision = await store.read(lambda tx: tx.value("SELECT revision FROM fleet"))
    if await store.read(lambda tx: tx.one(done, revision)):
        return
    await catch_up(store, day, None, in_dollars=in_dollars)

    def note(tx: Tx) -> None:
        tx.lock(ledger.LOCK)
        ledger.add_to_fleet(tx, day, Amount())
        tx.run("UPDATE fleet_spend SET tallied_revision = ? WHERE day = ?", revision, day)

    await store.write(note)


def pass_over(tx: Tx, actor: str, seq: int, day: int) -> None:
    """The event `seq` records a call that the ledger has already."""
    tx.lock(ledger.LOCK)
    _count(tx, actor, _cursor(tx, actor), seq - 1, day)
    _move_cursor(tx, actor, seq)


def count_before_deleting(tx: Tx, actor: str, events: Iterable[Mapping[str, Any]], day: int) -> None:
    tx.lock(ledger.LOCK)
    cursor = _cursor(tx, actor)
    _charge(tx, actor, [each for each in events if each["seq"] > cursor and each["type"] in _CALLS], day)


def _behind(tx: Tx, day: int, entity: str | None) -> list[tuple[str, int]]:
    """Each actor with events that are not counted yet, and the seq of its last."""
    sql = (
        "SELECT a.name, a.seq FROM actors a LEFT JOIN spend_cursors c ON c.actor = a.name "
        "WHERE a.active_at >= ? AND a.seq > COALESCE(c.seq, 0)"
    )
    own = (f"entity/{entity}", f"coder/{entity}") if entity else ()
    rows = tx.all(sql + " AND a.name IN (?, ?)" * bool(entity), day * DAY_SECONDS, *own)
    return _still_behind(tx, [(row["name"], row["seq"]) for row in rows])


def _still_behind(tx: Tx, ends: list[tuple[str, int]]) -> list[tuple[str, int]]:
    return [(actor, end) for actor, end in ends if _is_kept(tx, actor) and _cursor(tx, actor) < end]


def _is_kept(tx: Tx, actor: str) -> bool:
    return tx.one("SELECT 1 FROM entities WHERE id = ?", actor.partition("/")[2]) is not None


def _take_some(tx: Tx, ends: list[tuple[str, int]], day: int) -> None:
    tx.lock(ledger.LOCK)
    room = EVENTS_AT_ONCE
    for actor, end in _still_behind(tx, ends):
        after = _cursor(tx, actor)
        end = min(end, after + room)
        _count(tx, actor, after, end, day)
        _move_cursor(tx, actor, end)
        if not (room := room - (end - after)):
            return


def _count(tx: Tx, actor: str, after: int, end: int, day: int) -> None:
    sql = f"SELECT body FROM events WHERE actor = ? AND seq > ? AND seq <= ? AND type IN {_CALLS}"
    _charge(tx, actor, map(json.loads, tx.column(sql, actor, after, end)), day)


def _charge(tx: Tx, actor: str, events: Iterable[Mapping[str, Any]], day: int) -> None:
    linked = cache(lambda id: people.ids_of(tx, id)[0])

    @cache
    def person_of(owner: str, turn: str) -> str:
        """In a room, it is whoever began the turn."""
        origin = tx.value(
            "SELECT origin FROM inbox WHERE actor = ? AND id = ? AND owner = ?", actor, turn, owner
        )
        return linked(json.loads(origin)["person"] if origin else owner)

    usages: defaultdict[Key, Usage] = defaultdict(Usage)
    calls: Counter[Key] = Counter()
    for event in events:
        called, usage = ledger.day_of(event["at"]), Usage(**event["usage"])
        if called >= day - DAYS_KEPT and usage != Usage():
            key = Key(
                actor.partition("/")[2],
                called,
                event.get("model", ""),
                person_of(event["owner"], event["turn"]),
            )
            usages[key] += usage
            calls[key] += 1
    for key, usage in usages.items():
        ledger.charge(tx, key, usage, None, calls[key])


def _cursor(tx: Tx, actor: str) -> int:
    return int(tx.value("SELECT seq FROM spend_cursors WHERE actor = ?", actor) or 0)


def _move_cursor(tx: Tx, actor: str, seq: int) -> None:
    sql = "INSERT INTO spend_cursors VALUES (?, ?, ?) ON CONFLICT (actor) DO UPDATE SET seq = excluded.seq"
    tx.run(sql, actor, actor.partition("/")[2], seq)


def _unpriced(tx: Tx, day: int, entity: str | None) -> list[tuple[Row, Declaration]]:
    sql = "SELECT * FROM spend WHERE day >= ? AND priced = 0"
    rows = tx.all(f"{sql} AND entity = ?", day, entity) if entity else tx.all(sql, day)
    declared = cache(lambda id: load_declaration(tx, id))
    return [(row, owner) for row in rows if (owner := declared(row["entity"]))]


def _cost(row: Row, entity: Declaration) -> float | None:
    """Prices can depend on a call's size, so the row is priced as so many calls of average size."""
    served, pricing, servers = (
        row["model"],
        entity.section(Budget).pricing,
        [entity.inference, *entity.inference.fallback],
    )
    # A server may add a date to the model's name.
    named = [
        server for server in servers if server.model and (served or server.model).startswith(server.model)
    ]
    unnamed = [server for server in servers if not server.model or "${" in server.model]
    inference = max(named, key=lambda server: len(server.model or "")) if named else (unnamed or servers)[0]
    if not named or served in pricing:
        inference = inference.model_copy(update={"model": served})
    if (tariff := find_tariff(inference, pricing)) is None:
        return None
    calls: int = row["calls"]
    return calls * tariff(Usage(*(round(count / calls) for count in astuple(ledger.usage_of(row)))))


def _enter_costs(tx: Tx, costs: list[tuple[Row, float]]) -> None:
    tx.lock(ledger.LOCK)
    unchanged = "entity = ? AND day = ? AND model = ? AND person = ? AND priced = 0 AND calls = ? AND input_tokens = ?"
    for row, usd in costs:
        key = Key.of(row)
        if tx.run(f"DELETE FROM spend WHERE {unchanged}", *key, row["calls"], row["input_tokens"]):
            ledger.add_row(tx, key, ledger.usage_of(row), usd, row["calls"])
            ledger.add_to_fleet(tx, row["day"], Amount(usd=usd))
