"""What an Entity reads as it wakes. Nothing here imports YAML or a tool family."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from entities.base.errors import NotFound
from entities.config.declaration import Declaration, Settings
from entities.config.merging import as_declaration, as_settings, merge_entity
from entities.store.batches import batches
from entities.store.database import Tx

LOCK = "catalog"
"""Taken by every transaction that changes a declaration, a grant or a server."""

DEFAULTS = ("defaults", "default")
"""The kind and name of `default.yaml` among the documents."""

_counted: dict[tuple[str, int], int] = {}


def fleet_folders(tx: Tx) -> list[Path]:
    """Those that the Entities' files were applied from."""
    query = "SELECT DISTINCT base_dir FROM entities WHERE source = 'file' AND declaration IS NOT NULL"
    return sorted(map(Path, tx.column(query)))


def revision(tx: Tx, id: str) -> tuple[int, int] | None:
    """Changes whenever the Entity's declaration or grants may have. None if it is not declared."""
    return standing(tx, id)[0]


def standing(tx: Tx, id: str) -> tuple[tuple[int, int] | None, bool]:
    """Its `revision`, and whether it is paused."""
    row = tx.one(
        "SELECT e.revision AS own, f.revision AS shared, e.paused + f.paused AS paused FROM entities e, fleet f"
        " WHERE e.id = ? AND declaration IS NOT NULL",
        id,
    )
    return ((row["own"], row["shared"]), bool(row["paused"])) if row else (None, False)


def load_declaration(tx: Tx, id: str) -> Declaration | None:
    row = tx.one(
        "SELECT declaration, base_dir, players_words FROM entities WHERE id = ? AND declaration IS NOT NULL",
        id,
    )
    if row is None:
        return None
    layers = [json.loads(row["declaration"])]
    while template := layers[0].get("extends"):
        layers.insert(0, _document(tx, "template", template))
    return as_declaration(
        merge_entity(id, _document(tx, *DEFAULTS), layers),
        row["base_dir"],
        players_words=row["players_words"] != "[]",
    )


def require_declaration(tx: Tx, id: str) -> Declaration:
    if (entity := load_declaration(tx, id)) is None:
        raise no_such_entity(id)
    return entity


def require_entity(tx: Tx, entity: str) -> None:
    if revision(tx, entity) is None:
        raise no_such_entity(entity)


def count_entities(tx: Tx) -> int:
    """For a read. It counts only after a change, since counting a million takes a while."""
    (fleet,) = tx.all("SELECT id, changes FROM fleet")
    if (count := _counted.get(version := (fleet["id"], fleet["changes"]))) is None:
        _counted.clear()
        count = _counted[version] = tx.value("SELECT COUNT(*) FROM entities WHERE declaration IS NOT NULL")
    return count


def mentioning(tx: Tx, ids: Sequence[str] | None, *texts: str) -> list[str]:
    """Of these Entities, or of all, those whose settings may hold one of the texts. None of them is loaded."""
    rows = tx.all("SELECT kind, name, body FROM documents WHERE kind IN ('defaults', 'template')")
    signs = list(texts)
    for sign in signs:  # the list grows by each template that has one, or extends one that has
        for row in rows:
            heir = f'"extends":"{row["name"]}"' if row["kind"] == "template" else ""
            if sign in row["body"] and heir not in signs:
                signs.append(heir)
    patterns = ["%"] if "" in signs or len(signs) > 100 else [f"%{sign}%" for sign in signs]
    select = f"SELECT id FROM entities WHERE ({' OR '.join(['declaration LIKE ?'] * len(patterns))})"
    if ids is None:
        return tx.column(f"{select} ORDER BY id", *patterns)
    return [
        id
        for marks, some in batches(ids)
        for id in tx.column(f"{select} AND id IN ({marks}) ORDER BY id", *patterns, *some)
    ]


def granted(tx: Tx, id: str) -> list[str]:
    return sorted(tx.column("SELECT name FROM grants WHERE entity = ?", id))


def load_settings(tx: Tx) -> Settings:
    return as_settings(_document(tx, *DEFAULTS))


def no_such_entity(id: str) -> NotFound:
    return NotFound(f"There is no Entity {id[:80]!a}. `populace status` lists them.")


def _document(tx: Tx, kind: str, name: str) -> dict[str, Any]:
    body = tx.value("SELECT body FROM documents WHERE kind = ? AND name = ?", kind, name)
    return json.loads(body) if body else {}
