"""Erasures and retention as stored work: accepted first, and tried until they are done."""

import asyncio
import json
import logging
import secrets
from dataclasses import dataclass
from functools import partial

from entities.capabilities.privacy import finding, parts
from entities.capabilities.privacy.erasing import Erasing, empty_trash
from entities.capabilities.privacy.settings import Retention
from entities.interface import (
    NotFound,
    Row,
    Selection,
    Services,
    StoreUnavailable,
    ToolError,
    Tx,
    UserError,
    load_declaration,
    to_json,
)
from entities.store import audit, people
from entities.store.declarations import LOCK, load_settings, no_such_entity

log = logging.getLogger(__name__)

DAY_SECONDS = 86_400
RETRY_SECONDS, RETENTION_RETRY_SECONDS = 5.0, 3600.0
ROUNDS = 3
"""A later round takes what they sent, and what a turn wrote, during the one before."""
MAX_REWRITTEN_BYTES = 256 * 2**20
"""Rewriting a larger SQLite file would hold up a running fleet's writers for too long."""


@dataclass(frozen=True, slots=True)
class Erasure:
    id: str
    done: bool
    error: str | None
    """Why its last attempt failed. It is tried again."""


def status(tx: Tx, id: str) -> Erasure:
    if (row := tx.one("SELECT retry_at, error FROM erasures WHERE id = ?", id)) is None:
        raise NotFound("There is no such erasure.")
    return Erasure(id, row["retry_at"] is None, row["error"])


async def accept(
    site: Services, person: str, conversation: str | None, entity: str | None, author: str
) -> str:
    def check(tx: Tx) -> list[str]:
        if entity and not tx.one("SELECT 1 FROM entities WHERE id = ?", entity):
            raise no_such_entity(entity)
        ids, entities = finding.identify(tx, person)
        selections = (
            Selection(site.home, id, 0, ids, conversation) for id in ([entity] if entity else entities)
        )
        if conversation and not any(finding.places(tx, each) for each in selections):
            raise NotFound(f"{person[:80]!r} has no conversation {conversation[:80]!r}.")
        return ids

    def store(tx: Tx) -> None:
        sql = "INSERT INTO erasures (id, ids, conversation, only_entity, author, retry_at) VALUES (?, ?, ?, ?, ?, 0)"
        tx.run(sql, id, to_json(ids), conversation, entity, author)
        with tx.by(author):
            action, about = (
                ("conversation", {"conversation": conversation}) if conversation else ("person", None)
            )
            audit.record(tx, f"{action}.erased", ids[0], before=about, entity=entity)

    id, ids = secrets.token_hex(8), await site.store.read(check)
    await site.store.write(store)
    return id


async def do_next(site: Services) -> bool:
    """Return False if nothing is due. Erasures come before retention."""
    store, now = site.store, site.clock()
    erasure = await store.read(lambda tx: tx.one("SELECT * FROM erasures WHERE retry_at <= ? LIMIT 1", now))
    aged = await store.read(
        lambda tx: tx.column("SELECT entity FROM retention WHERE due_at <= ? LIMIT 100", now)
    )
    try:
        if erasure:
            await erase(site, erasure)
        elif aged:
            await _age(site, aged)
    except Exception as error:
        expected = isinstance(error, UserError | StoreUnavailable | ToolError | OSError)
        log.error(
            "%s failed, and is tried again: %s",
            "an erasure" if erasure else "retention",
            error,
            exc_info=not expected,
        )
        later, reason = site.clock() + RETRY_SECONDS, to_json(str(error))[1:-1][:1000]
        if erasure:
            sql = "UPDATE erasures SET retry_at = ?, error = ? WHERE id = ?"
            await store.write(lambda tx: tx.run(sql, later, reason, erasure["id"]))
    return bool(erasure or aged)


async def erase(site: Services, job: Row, *, is_stopped: bool = False) -> None:
    store, conversation, only = site.store, job["conversation"], job["only_entity"]

    def finish(tx: Tx) -> None:
        if not (conversation or only):
            with tx.by(job["author"]):
                tx.lock(LOCK)
                tx.lock(people.LOCK)
                parts.call("erase_person", tx, ids)
                people.remove(tx, ids[0])
        tx.run("UPDATE erasures SET ids = NULL, conversation = NULL, error = NULL WHERE id = ?", job["id"])

    if ids := json.loads(job["ids"] or "[]"):
        folders = await asyncio.to_thread(finding.with_folders, site.home)
        entities = {only} if only else await store.read(finding.entities_of, ids) | folders
        tables = await store.read(finding.entity_tables)
        select = partial(Selection, site.home, now=site.clock(), ids=ids, conversation=conversation)
        visited = set(entities)
        for _ in range(ROUNDS):
            entities = {id for id in sorted(entities) if await Erasing(site, select(id), tables).run()}
            if entities and not only:
                entities |= await store.read(finding.entities_of, ids) - visited
                visited |= entities
        try:
            for erasing in [] if conversation else parts.call("erase_elsewhere", site, ids, only):
                await erasing
        except Exception:
            await _clean(site, thoroughly=False)  # what is here does not wait for another machine
            raise
        await store.write(finish)
    await _clean(site, thoroughly=is_stopped or _is_small(site))
    await store.write(
        lambda tx: tx.run("UPDATE erasures SET retry_at = NULL, error = NULL WHERE id = ?", job["id"])
    )


async def _age(site: Services, entities: list[str]) -> None:
    """The limits move once a day, so that a long conversation is not summarised again more often."""
    store, today = site.store, site.clock() // DAY_SECONDS * DAY_SECONDS
    retry_at, tables = site.clock() + RETENTION_RETRY_SECONDS, await store.read(finding.entity_tables)

    def read_limits(tx: Tx, id: str) -> list[float]:
        settings = (load_declaration(tx, id) or load_settings(tx)).section(Retention)
        return [
            days and today - days * DAY_SECONDS for days in (settings.conversation_days, settings.memory_days)
        ]

    def claim(tx: Tx, id: str) -> None:
        tx.run("UPDATE retention SET due_at = ? WHERE entity = ?", retry_at, id)

    def release(tx: Tx, id: str, *, is_set: bool) -> None:
        """Unless its settings have changed meanwhile."""
        change = f"UPDATE retention SET due_at = {today + DAY_SECONDS}" if is_set else "DELETE FROM retention"
        tx.run(f"{change} WHERE entity = ? AND due_at = ?", id, retry_at)

    for id in entities:
        await store.write(claim, id)
        before, memories_before = await store.read(read_limits, id)
        if is_set := bool(before or memories_before):
            selection = Selection(site.home, id, site.clock(), before=before, memories_before=memories_before)
            await Erasing(site, selection, tables).run()
        await store.write(release, id, is_set=is_set)
    await _clean(site, thoroughly=False)


async def _clean(site: Services, *, thoroughly: bool) -> None:
    await empty_trash(site)
    if not await site.store.erase_remains(thoroughly=thoroughly):
        raise UserError("SQLite's files can't be cleaned yet: the disk is full, or a long read is under way.")


def _is_small(site: Services) -> bool:
    return sum(path.stat().st_size for path in site.home.root.glob("populace.db")) <= MAX_REWRITTEN_BYTES
