"""The part of a migration that SQL can't do."""

import json
from contextlib import suppress

from entities.catalog.rows import encode, read_entities, read_shared, stored
from entities.config.layout import layout
from entities.errors import ConfigError
from entities.store.database import Tx

LISTS_GRANTS = 15


def list_implied_grants(tx: Tx) -> None:
    """`allow_local` and `enabled: true` once granted. What they gave is written under `grants`."""
    resolver = read_shared(tx, skill_bodies=False).resolver(layout(), {})
    for id, row in read_entities(tx).items():
        with suppress(ConfigError):  # then its rows in `grants` stay as they are
            resolved = resolver.resolve(id, stored(row.declaration, f"Entity {id}"))
            if implied := [each for each in json.loads(row.declared_grants) if each in resolved.ungranted]:
                body = json.loads(row.declaration) | {
                    "grants": [*resolved.merged.get("grants", ()), *implied]
                }
                tx.run("UPDATE entities SET declaration = ? WHERE id = ?", encode(body), id)
