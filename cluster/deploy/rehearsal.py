"""What a deployment would do to the store, found without changing it."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from entities.base.home import Home
from entities.catalog.changes import Changes
from entities.catalog.files import Bundle
from entities.catalog.plan import Choices, plan
from entities.catalog.problems import listed
from entities.catalog.resolving import Resolved
from entities.catalog.rows import EntityRow, Shared, read_deleted, read_entities, read_shared
from entities.config.declaration import Runtime
from entities.config.merging import as_settings
from entities.runtime.placement import Labels, Plan, as_labels, shown
from entities.store import schema
from entities.store.database import Database, Tx
from entities.store.declarations import DEFAULTS


@dataclass(frozen=True, slots=True)
class Rehearsal:
    migrations: list[int]
    changes: Changes
    runtime: Runtime
    variables: dict[str, str]
    """Each that the files need, and where it is first named."""
    labelled: dict[Labels, list[str]]

    def unplaceable(self, plan: Plan) -> Iterator[str]:
        for labels, ids in self.labelled.items():
            if not plan.fitting(labels):
                yield f"{listed(ids)}: no node has the labels {shown(labels)}, so messages wait until one does"


class _Undo(Exception):
    pass


async def rehearse(store: Database, home: Home, bundle: Bundle, *, prune: bool) -> Rehearsal:
    """Raises as migrating and applying would. Migrations are tried in a transaction that is rolled back."""
    migrations: list[int] = []
    catalog: list[tuple[Shared, dict[str, EntityRow], Any]] = []
    labelled: dict[Labels, list[str]] = {}

    def read(tx: Tx) -> None:
        catalog.append((read_shared(tx), read_entities(tx), read_deleted(tx)))

    def try_out(tx: Tx) -> None:
        schema.create_if_named(tx)
        migrations.extend(schema.pending(tx))
        schema.prepare(tx, home)
        if migrations:
            read(tx)
        raise _Undo

    def watch(id: str, resolved: Resolved) -> None:
        if labels := as_labels(resolved.merged.get("runtime", {}).get("node_labels", {})):
            labelled.setdefault(labels, []).append(id)

    with suppress(_Undo):
        await store.write(try_out)
    if not migrations:
        await store.read(read)
    planned = await asyncio.to_thread(plan, bundle, *catalog[0], Choices(prune=prune), watch)
    planned.changes.warnings += [f"kept as stored: {each}" for each in planned.conflicts]
    planned.changes.dry_run = True
    runtime = as_settings(json.loads(planned.shared.documents.get(DEFAULTS, "{}"))).runtime
    return Rehearsal(migrations, planned.changes, runtime, planned.notes.variables, labelled)
