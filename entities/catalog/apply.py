"""Applies a bundle of files to the store: all of them, or none.

Parsing and checking take long, so they work on a copy of the catalog and hold no lock. The commit is short.
It first makes sure that what the plan rests on still stands; if not, the plan is made again.
"""

import asyncio
from collections.abc import Mapping

from entities.base.errors import Conflict
from entities.base.secrets import Secrets
from entities.catalog import auditing
from entities.catalog.changes import Changes
from entities.catalog.entities import undeclare
from entities.catalog.files import Bundle
from entities.catalog.grants import announce_change, drop_server
from entities.catalog.plan import Choices, Plan, plan
from entities.catalog.rows import EntityRow, Shared, read_deleted, read_entities, read_shared
from entities.store import audit
from entities.store.database import Database, Tx
from entities.store.declarations import LOCK

ATTEMPTS = 4
MAX_CONFLICTS_SHOWN = 20


async def apply(
    store: Database,
    bundle: Bundle,
    *,
    dry_run: bool = False,
    lenient: bool = False,
    secrets: Secrets | None = None,
    **chosen: bool,
) -> Changes:
    """`chosen` are `Choices`. A conflict refuses it all, or with `lenient` keeps what is stored and is a warning.

    Given the fleet's `secrets`, it warns of each variable that the files need and that is not set.
    """
    for _ in range(ATTEMPTS):
        shared, entities, deleted = await store.read(
            lambda tx: (read_shared(tx), read_entities(tx), read_deleted(tx))
        )
        planned = await asyncio.to_thread(plan, bundle, shared, entities, deleted, Choices(**chosen))
        if planned.conflicts and not lenient:
            raise Conflict("\n".join(["Nothing was applied.", *planned.conflicts[:MAX_CONFLICTS_SHOWN]]))
        planned.changes.warnings += [
            f"kept as stored: {each}" for each in planned.conflicts[:MAX_CONFLICTS_SHOWN]
        ]
        planned.changes.dry_run = dry_run
        if secrets:
            planned.changes.warnings += planned.notes.unset(secrets, "where the fleet runs")
        has_work = planned.changes.changes or planned.writes.rows or planned.shared != shared
        if dry_run or not has_work or await store.write(commit, planned, shared, entities):
            return planned.changes
    raise Conflict("The fleet's declarations kept changing meanwhile, so nothing was applied. Try again.")


def commit(tx: Tx, planned: Plan, shared: Shared, entities: Mapping[str, EntityRow]) -> bool:
    """Returns False, having written nothing, if the catalog is no longer the one that was planned on."""
    tx.lock(LOCK)
    reaches_all = planned.shared != shared
    ids = None if reaches_all else [*planned.writes.rows, *planned.pruned]
    expected = entities if ids is None else {id: entities[id] for id in ids if id in entities}
    if read_shared(tx) != shared or read_entities(tx, ids) != expected:
        return False
    if reaches_all:
        _write_shared(tx, shared, planned.shared)
        audit.record_each(tx, auditing.of_documents(_texts(shared), _texts(planned.shared)))
    planned.writes.write(tx)
    undeclare(tx, planned.pruned)
    tx.many("UPDATE entities SET applied = NULL WHERE id = ?", [(id,) for id in planned.pruned])
    _drop_shared(tx, shared, planned.shared)  # last, since an Entity may have made such a server its own
    announce_change(tx, ids)
    return True


def _texts(shared: Shared) -> dict[tuple[str, str], str]:
    return shared.documents | {
        ("server", name): row.body for name, row in shared.servers.items() if row.source == "file"
    }


def _drop_shared(tx: Tx, old: Shared, new: Shared) -> None:
    for name in old.servers.keys() - new.servers.keys():
        drop_server(tx, name)
    for kind, name in old.documents.keys() - new.documents.keys():
        tx.run("DELETE FROM documents WHERE kind = ? AND name = ?", kind, name)
        if kind == "skill":
            tx.run("DELETE FROM grants WHERE name = ?", f"skill:{name}")


def _write_shared(tx: Tx, old: Shared, new: Shared) -> None:
    tx.many(
        "INSERT INTO documents (kind, name, body) VALUES (?, ?, ?)"
        " ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body",
        [(*key, body) for key, body in new.documents.items() if old.documents.get(key) != body],
    )
    tx.many(
        "INSERT INTO servers (name, source, owner, body, base_dir) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (name) DO UPDATE SET body = excluded.body, base_dir = excluded.base_dir",
        [(name, *row) for name, row in new.servers.items() if old.servers.get(name) != row],
    )
    tx.run("UPDATE fleet SET revision = revision + 1, keeps_folders = ?", int(new.keeps_folders))
