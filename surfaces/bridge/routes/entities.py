"""Declaring Entities, and seeing how they are."""

import asyncio
import shutil
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from entities.api.routing import Answer, Call, Name, Shape, route
from entities.base.errors import Conflict, NotOperator, UserError
from entities.catalog import entities
from entities.catalog.apply import apply
from entities.catalog.changes import Changes
from entities.catalog.files import Bundle
from entities.runtime.entity import Entity
from entities.runtime.supervisor import Supervisor
from entities.services.site import SUPERVISOR, Unreachable
from entities.store import actors, inbox
from entities.store.actors import entity_actor
from entities.store.batches import batches
from entities.store.database import Row, Tx
from entities.store.declarations import count_entities, require_entity
from entities.store.patterns import id_matches
from entities.store.tokens import Token

SLEEP_TIMEOUT_SECONDS = 60.0
PLAYERS_SEE = ("id", "name", "personality", "values", "boundaries")
_SELECT = """
    SELECT e.id, e.name, e.paused + (SELECT paused FROM fleet) AS paused, a.awake, a.epoch, a.pid, a.node_ip, a.host,
        (SELECT awake FROM actors WHERE name = 'coder/' || e.id) AS coding
    FROM entities e LEFT JOIN actors a ON a.name = 'entity/' || e.id
"""


@dataclass(frozen=True, slots=True)
class EntityStatus:
    id: str
    name: str
    state: Literal["asleep", "awake"]
    epoch: int
    pid: int | None
    node_ip: str | None
    host: str | None
    """The shared host that it is awake in. Like `pid` and `node_ip`, shown to Operators only."""
    paused: bool
    inbox: int
    """Messages not yet answered."""
    coding: bool = False
    """Its coder is awake, which it is for a goal whatever `state` says."""
    declaration: dict[str, Any] | None = None
    """As much of it as the caller may change. Lists leave it out."""


@dataclass(frozen=True, slots=True)
class Entities:
    entities: list[EntityStatus]
    total: int


class Paging(Shape):
    limit: int = Field(100, ge=1, description="At most 10,000 are returned.")
    after: Name | None = Field(None, description="The last id of the page before.")
    search: Name | None = Field(None, description="Part of an id or a name, whatever its case and accents.")
    deleted: bool = Field(False, description="List the deleted Entities whose data is kept. For Operators.")


class Declaring(Shape):
    restore: bool = Field(False, description="If a deleted Entity has this id, take over its data.")
    purge: bool = Field(False, description="If a deleted Entity has this id, erase its data first.")


class Deleting(Shape):
    purge: bool = Field(False, description="Also erase its history and its folder.")


class Applying(Shape):
    prune: bool = False
    dry_run: bool = False
    force: bool = False
    restore: bool = False
    rebase: bool = False


def _status(tx: Tx, row: Row, token: Token, declaration: dict[str, Any] | None = None) -> EntityStatus:
    pid, node_ip, host = (
        row[key] if token.role == "operator" else None for key in ("pid", "node_ip", "host")
    )
    state: Literal["asleep", "awake"] = "awake" if row["awake"] else "asleep"
    depth = inbox.depth(tx, entity_actor(row["id"]))
    return EntityStatus(
        row["id"],
        row["name"],
        state,
        row["epoch"] or 0,
        pid,
        node_ip,
        host,
        bool(row["paused"]),
        depth,
        bool(row["coding"]),
        declaration,
    )


def _show(tx: Tx, id: str, token: Token) -> EntityStatus:
    require_entity(tx, id)
    declared = entities.document(tx, id)
    visible = {"operator": declared.keys(), "player": PLAYERS_SEE}.get(token.role, ())
    (row,) = tx.all(f"{_SELECT} WHERE e.id = ?", id)
    return _status(tx, row, token, {key: declared[key] for key in visible if key in declared} or None)


@route("GET", "/api/entities", "guest")
async def list_entities(call: Call, query: Paging) -> Entities:
    """The Entities that this token reaches, in order of id."""
    if query.deleted and call.token.role != "operator":
        raise NotOperator("Only an Operator sees deleted Entities.")
    where, values = f" WHERE e.declaration IS {'' if query.deleted else 'NOT '}NULL", list[str]()
    if call.token.role != "operator":
        matches, values = id_matches(call.token.entities)
        where += f" AND e.id IN (SELECT id FROM entities WHERE {matches})"
    after, limit = query.after or "", min(query.limit, 10_000)

    def read(tx: Tx) -> Entities:
        is_all = call.token.role == "operator" and not query.deleted
        total = count_entities(tx) if is_all else tx.value(f"SELECT COUNT(*) FROM entities e{where}", *values)
        rows = tx.all(f"{_SELECT}{where} AND e.id > ? ORDER BY e.id LIMIT ?", *values, after, limit)
        return Entities([_status(tx, row, call.token) for row in rows], total)

    def search(tx: Tx, wanted: str) -> Entities:
        """Not with LIKE, which folds only ASCII on SQLite, and on PostgreSQL goes by the locale."""
        sql = f"SELECT e.id, e.name, e.id > ? AS is_later FROM entities e{where} ORDER BY e.id"
        found = [
            row for row in tx.all(sql, after, *values) if wanted in _folded(f"{row['id']}\n{row['name']}")
        ]
        statuses = [
            _status(tx, row, call.token)
            for marks, some in batches([row["id"] for row in found if row["is_later"]][:limit])
            for row in tx.all(f"{_SELECT} WHERE e.id IN ({marks}) ORDER BY e.id", *some)
        ]
        return Entities(statuses, len(found))

    store = call.site.store
    return await (store.read(search, _folded(query.search)) if query.search else store.read(read))


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


@route("GET", "/api/entities/{id}", "guest")
async def get_entity(call: Call) -> EntityStatus:
    """This does not wake it."""
    return await call.site.store.read(_show, call.entity, call.token)


@route("PUT", "/api/entities/{id}", "player", other_statuses=(201,), max_values=200_000)
async def put_entity(call: Call, query: Declaring, body: dict[str, Any]) -> Answer[EntityStatus]:
    """Declare an Entity, or replace its declaration. It takes effect at the next turn."""
    id = call.request.match_info["id"] if call.token.role == "operator" else call.entity
    document = body["declaration"] if "state" in body and "declaration" in body else body  # as GET gave it

    if query.restore and query.purge:
        raise UserError("Give `restore` or `purge`, not both.")

    def put(tx: Tx, restore: bool = query.restore) -> Answer[EntityStatus]:
        folder = call.site.home.folder(id)
        created = entities.put(tx, id, document, base_dir=folder, role=call.token.role, restore=restore)
        return Answer(_show(tx, id, call.token), 201 if created else 200)

    def would_replace(tx: Tx) -> bool:
        """Raises as `put` would, so that a bad declaration erases nothing."""
        if not entities.is_deleted(tx, id):
            return False
        tx.run("SAVEPOINT trial")
        put(tx, restore=True)
        tx.run("ROLLBACK TO SAVEPOINT trial")
        return True

    if query.purge and await call.site.store.write(would_replace):
        await _delete(call, id, purge=True)
    answer = await call.site.store.write(put)
    if answer.value.state == "awake":
        call.site.fleet.nudge(entity_actor(id), asleep=False)
    return answer


@route("DELETE", "/api/entities/{id}")
async def delete_entity(call: Call, query: Deleting) -> dict[str, Any]:
    """Its open turns are cancelled. Its data stays, and can be restored, unless it is purged."""
    await _delete(call, call.entity, purge=query.purge)
    return {"id": call.entity, "purged": query.purge}


async def _delete(call: Call, id: str, *, purge: bool) -> None:
    fleet = call.site.fleet
    await call.site.store.write(entities.delete, id, purge=purge)
    for actor in actors.of_entity(id):
        with suppress(Unreachable):
            worker = fleet.peek(actor, Entity)
            await (worker.stop() if purge else worker.nudge())
            await fleet.peek(SUPERVISOR, Supervisor).until_gone(actor, 10)
    if purge:
        with suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.rmtree, call.site.home.folder(id))
        await call.site.store.erase_remains()


@route("POST", "/api/entities/{id}/sleep")
async def sleep_entity(call: Call) -> EntityStatus:
    """Returns once it is asleep, which is after it has answered what is in its inbox."""
    actor, fleet = entity_actor(call.entity), call.site.fleet
    try:
        async with asyncio.timeout(SLEEP_TIMEOUT_SECONDS):
            while True:
                with suppress(Unreachable):
                    await fleet.peek(actor, Entity).rest()
                    await fleet.peek(SUPERVISOR, Supervisor).until_gone(actor, 5)
                if (status := await call.site.store.read(_show, call.entity, call.token)).state == "asleep":
                    return status
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise Conflict(f"{call.entity} is still at work. It sleeps when its inbox is empty.") from None


@route("POST", "/api/apply", max_body_bytes=64 * 2**20, max_values=1_000_000)
async def apply_files(call: Call, query: Applying, body: Bundle) -> Changes:
    """What `populace apply` sends: all of the files take effect, or none."""
    sql = (
        "SELECT DISTINCT base_dir FROM entities WHERE source = 'file' AND declaration IS NOT NULL ORDER BY 1"
    )
    for folder in map(Path, await call.site.store.read(lambda tx: tx.column(sql))):
        if folder.is_relative_to(call.site.home.deployed):  # the nodes can't see the folder that was sent
            body = body.moved(lambda _: folder)  # noqa: B023
            break
    changes = await apply(call.site.store, body, secrets=call.site.secrets, **query.model_dump())
    for row in await call.site.store.read(actors.awake):
        call.site.fleet.nudge(row["name"], asleep=False)
    return changes
