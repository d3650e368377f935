"""Declares, changes and deletes one Entity, as the bridge does."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from entities.base.errors import ConfigError, Conflict, NotOperator, TooLarge
from entities.base.events import to_json
from entities.base.origin import Role
from entities.catalog.cleaning import NAME_RULE, Notes, clean, is_name
from entities.catalog.grants import announce_change, check_count, check_peer
from entities.catalog.persona import persona_texts, still_in
from entities.catalog.problems import Document, listed, shown
from entities.catalog.rows import EntityRow, EntityWrites, encode, read_entities, read_shared
from entities.config.declaration import PERSONA
from entities.store import audit
from entities.store.actors import fence_all
from entities.store.batches import batches
from entities.store.database import Tx
from entities.store.declarations import LOCK, no_such_entity, revision
from entities.store.inbox import cancel_all

MAX_DECLARATION_BYTES = 2**20


def document(tx: Tx, id: str) -> dict[str, Any]:
    """The Entity as it was declared: without its templates and defaults, and with its `${NAME}`s unread."""
    if not is_name(id) or (row := read_entities(tx, [id]).get(id)) is None:
        raise no_such_entity(id)
    return {"id": id, **json.loads(row.declaration)}


def put(
    tx: Tx, id: str, document: Mapping[str, Any], *, base_dir: Path | str, role: Role, restore: bool = False
) -> bool:
    """Returns True if the Entity is new. One that exists keeps its `base_dir`, and so its workspace."""
    tx.lock(LOCK)
    if not is_name(id):
        raise ConfigError(f"`{shown(id)}` is not an id: {NAME_RULE}")
    if not isinstance(document, Mapping):
        raise ConfigError('A declaration is a JSON object, such as {"name": "Ada"}.')
    body = dict(document)
    if body.pop("id", None) not in (id, None):
        raise ConfigError(f"The declaration's `id` must be {id}, as in the address, or be left out.")
    old = read_entities(tx, [id]).get(id)
    before = json.loads(old.declaration) if old else {}
    if role != "operator":
        if role != "player" or old is None:
            raise NotOperator("Only an Operator may declare an Entity.")
        body = _as_a_player_may(body, before)
    if old is None and not restore and is_deleted(tx, id):
        raise Conflict(
            f"{id} is the id of a deleted Entity, whose memories, chats and routines are kept. "
            "Add ?restore=true to have them back, or ?purge=true to erase them and start afresh."
        )

    resolver = read_shared(tx, skill_bodies=False).resolver({})
    cleaned = clean(Document(body, id), "entity", resolver.layout.shape, Notes())
    if role == "player":
        persona = {key: value for key, value in cleaned.body.items() if key in PERSONA}
        cleaned = Document({key: value for key, value in before.items() if key not in PERSONA} | persona, id)
    excused = [*before.get("grants", ()), *json.loads(old.declared_grants if old else "[]")]
    resolved = resolver.resolve(id, cleaned, excused=excused)
    check_count(cleaned.body.get("grants", ()), before.get("grants", ()))
    for grant in set(cleaned.body.get("grants", ())) - set(before.get("grants", ())):
        check_peer(tx, grant, id)
    declaration = old.declaration if old and cleaned.body == before else encode(cleaned.body)
    size = len(to_json(cleaned.body).encode())
    if size > MAX_DECLARATION_BYTES and (old is None or len(declaration) > len(old.declaration)):
        raise TooLarge("A declaration may hold 1 MiB at most.")
    words = json.loads(old.players_words) if old else []
    if role == "player":
        words.extend(persona_texts(cleaned.body) - persona_texts(before))
    new = EntityRow(
        resolved.merged["name"],
        declaration,
        old.source if old else "api",
        old.base_dir if old else str(base_dir),
        old.declared_grants if old and role == "player" else encode(resolved.grants),
        old.applied if old else None,
        still_in(words, cleaned.body),
    )
    if new != old:
        writes = EntityWrites()
        writes.add(id, old, new)
        writes.write(tx)
        announce_change(tx, [id])
    return old is None


def is_deleted(tx: Tx, id: str) -> bool:
    return bool(tx.one("SELECT 1 FROM entities WHERE id = ? AND declaration IS NULL", id))


def delete(tx: Tx, id: str, *, purge: bool = False) -> None:
    """Without `purge` its history stays, in case it is restored. Its folder is the caller's."""
    tx.lock(LOCK)
    if not is_name(id) or not (
        tx.one("SELECT 1 FROM entities WHERE id = ?", id) if purge else revision(tx, id)
    ):
        raise no_such_entity(id)
    if purge:
        fence_all(tx, id)
        tx.run("DELETE FROM entities WHERE id = ?", id)
        audit.blank(tx, id, "entity")
        audit.record(tx, "entity.purged", id, entity=id)
    else:
        undeclare(tx, [id])
    announce_change(tx, [id])


def undeclare(tx: Tx, ids: Sequence[str]) -> None:
    for marks, some in batches(ids):
        tx.run(
            "UPDATE entities SET declaration = NULL, declared_grants = '[]', revision = revision + 1"
            f" WHERE id IN ({marks})",
            *some,
        )
        tx.run(f"DELETE FROM grants WHERE entity IN ({marks})", *some)
        open_work = f"SELECT DISTINCT entity FROM inbox WHERE due_at IS NOT NULL AND entity IN ({marks})"
        for id in tx.column(open_work, *some):
            cancel_all(tx, id, time.time())


def _as_a_player_may(body: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    """The persona that results. What a Player leaves out stays as it was."""
    if others := [
        shown(key) for key, value in body.items() if key not in PERSONA and value != before.get(key)
    ]:
        raise NotOperator(
            f"Only an Operator may change {listed(others)}. A Player may change {listed(PERSONA)}."
        )
    return {key: value for key, value in {**before, **body}.items() if key in PERSONA}
