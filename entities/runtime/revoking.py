"""Ends the work of people who have lost their rights."""

import json
from functools import cache

from entities.base.origin import Origin
from entities.store import actors, inbox
from entities.store.database import Tx
from entities.tools.hooks import ON_REVOKE, Revocation
from entities.tools.rights import has_lapsed


def end_lapsed_work(tx: Tx, now: float, only: str | None = None) -> set[str]:
    """In the whole fleet, or in `only` one Entity. Return the actors to nudge."""
    lapsed = cache(lambda entity, origin: has_lapsed(tx, entity, origin, now))
    found = tx.all(
        "SELECT actor, entity, id, kind, origin FROM inbox WHERE due_at IS NOT NULL AND cancelling = 0 "
        "AND kind <> ? AND entity = COALESCE(?, entity) ORDER BY actor",
        *(inbox.NOTICE, only),
    )
    items = [
        (row, origin) for row in found if lapsed(row["entity"], origin := Origin(**json.loads(row["origin"])))
    ]
    entities = sorted({row["entity"] for row, _ in items})
    for actor in sorted(actor for entity in entities for actor in actors.of_entity(entity)):
        actors.lock(tx, actor)
    revocation = Revocation(tx, now, only, entities, lapsed)
    touched = {actor for on_revoke in ON_REVOKE.every() for actor in on_revoke(revocation) or ()}
    for row, origin in items:
        if row["kind"] != inbox.TIMER:
            inbox.cancel(tx, row["actor"], origin.owner, row["id"])
            touched.add(row["actor"])
    return touched
