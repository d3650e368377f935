"""Brings a store up to date with this release and its capabilities."""

import json
from contextlib import suppress

from entities.base.errors import ConfigError, StoreUnavailable, UserError
from entities.base.home import Home
from entities.base.manifests import registry
from entities.catalog.layout import layout
from entities.catalog.rows import encode, read_entities, read_shared, stored
from entities.store import schema
from entities.store.database import Database, Tx

LISTS_GRANTS = 15
"""The migration that `_list_implied_grants` is part of."""


async def open_store(store: Database, home: Home) -> None:
    settings = layout().settings  # this sets aside the plugins that are broken, so that none is migrated

    def prepare(tx: Tx) -> bool:
        is_upgrade = LISTS_GRANTS in schema.prepare(tx, home)[1:]
        tx.many(
            "UPDATE capabilities SET grants = ?, settings = ? WHERE name = ?",
            [
                (encode([*each.grants, *each.bundles]), encode(settings[name]), name)
                for name, each in registry().usable.items()
            ],
        )
        if is_upgrade:
            _list_implied_grants(tx)
        return is_upgrade

    try:
        await store.write(schema.create_if_named)
        if await store.write(prepare):
            await store.erase_remains(thoroughly=True)
    except StoreUnavailable as error:
        raise UserError(f"The store can't be opened. {error}") from None
    await store.write(schema.sign_home, home)


def _list_implied_grants(tx: Tx) -> None:
    """`allow_local` and `enabled: true` once granted. What they gave is written under `grants`."""
    resolver = read_shared(tx, skill_bodies=False).resolver({})
    for id, row in read_entities(tx).items():
        with suppress(ConfigError):  # then its rows in `grants` stay as they are
            resolved = resolver.resolve(id, stored(row.declaration, f"Entity {id}"))
            if implied := [each for each in json.loads(row.declared_grants) if each in resolved.ungranted]:
                grants = [*resolved.merged.get("grants", ()), *implied]
                body = json.loads(row.declaration) | {"grants": grants}
                tx.run("UPDATE entities SET declaration = ? WHERE id = ?", encode(body), id)
