"""Adds to the ledger the calls that were made with no limit set, from the usage that their events record.

Such a call writes nothing for the budget's sake. It is counted once someone asks for the spend, or sets a limit.
"""

import asyncio
import json
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import astuple, fields

from entities.capabilities.budget import ledger
from entities.capabilities.budget.ledger import DAY_SECONDS, Amount
from entities.capabilities.budget.prices import find_tariff
from entities.capabilities.budget.settings import Budget
from entities.interface import Declaration, Row, Tx, Usage, load_declaration
from entities.store.database import Database

EVENTS_AT_ONCE = 5000
ACTORS_AT_ONCE = 200


async def catch_up(store: Database, day: int, entity: str | None, *, in_dollars: bool) -> None:
    """Bring the day's figures up to date for one Entity or, with None, for all, in short transactions."""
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
        after = _last_before(tx, actor, _cursor(tx, actor), end, day)
        end = min(end, after + room)
        _count(tx, actor, after, end, day)
        _move_cursor(tx, actor, end)
        if not (room := room - (end - after)):
            return


def _last_before(tx: Tx, actor: str, after: int, end: int, day: int) -> int:
    """Skips earlier days, so that a long log takes no longer than a short one."""

    def time_of(seq: int) -> float:
        body = tx.value("SELECT body FROM events WHERE actor = ? AND seq = ?", actor, seq)
        return float(json.loads(body)["at"]) if body else 0.0

    return after + bisect_left(range(after + 1, end + 1), float(day * DAY_SECONDS), key=time_of)


def _count(tx: Tx, actor: str, after: int, end: int, day: int) -> None:
    usages: defaultdict[tuple[int, str], Usage] = defaultdict(Usage)
    calls: Counter[tuple[int, str]] = Counter()
    sql = "SELECT body FROM events WHERE actor = ? AND seq > ? AND seq <= ? AND type IN (?, ?)"
    for event in map(json.loads, tx.column(sql, actor, after, end, "assistant", "compacted")):
        key, usage = (ledger.day_of(event["at"]), event.get("model", "")), Usage(**event["usage"])
        if key[0] >= day and usage != Usage():
            usages[key] += usage
            calls[key] += 1
    for key, usage in usages.items():
        ledger.charge(tx, actor.partition("/")[2], *key, usage, None, calls[key])


def _cursor(tx: Tx, actor: str) -> int:
    return int(tx.value("SELECT seq FROM spend_cursors WHERE actor = ?", actor) or 0)


def _move_cursor(tx: Tx, actor: str, seq: int) -> None:
    sql = "INSERT INTO spend_cursors VALUES (?, ?, ?) ON CONFLICT (actor) DO UPDATE SET seq = excluded.seq"
    tx.run(sql, actor, actor.partition("/")[2], seq)


def _unpriced(tx: Tx, day: int, entity: str | None) -> list[tuple[Row, Declaration]]:
    sql = "SELECT * FROM spend WHERE day = ? AND priced = 0"
    rows = tx.all(f"{sql} AND entity = ?", day, entity) if entity else tx.all(sql, day)
    return [(row, owner) for row in rows if (owner := load_declaration(tx, row["entity"]))]


def _usage(row: Row) -> Usage:
    return Usage(*(row[field.name] for field in fields(Usage)))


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
    return calls * tariff(Usage(*(round(count / calls) for count in astuple(_usage(row)))))


def _enter_costs(tx: Tx, costs: list[tuple[Row, float]]) -> None:
    tx.lock(ledger.LOCK)
    unchanged = "entity = ? AND day = ? AND model = ? AND priced = 0 AND calls = ? AND input_tokens = ?"
    for row, usd in costs:
        key = (row["entity"], row["day"], row["model"])
        if tx.run(f"DELETE FROM spend WHERE {unchanged}", *key, row["calls"], row["input_tokens"]):
            ledger.add_row(tx, *key, _usage(row), usd, row["calls"])
            ledger.add_to_fleet(tx, row["day"], Amount(usd=usd))
