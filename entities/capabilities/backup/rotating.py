"""Encrypts every stored secret under a new key, in one transaction."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from entities.base.manifests import registry
from entities.capabilities.archive.tables import SECRET_COLUMN, Table, every_table
from entities.gates.sealing import SEALED, purpose_of
from entities.interface import ConfigError, Home, Tx, UserError
from entities.services.vault import NEXT_KEY, Vault
from entities.store import audit
from entities.store.database import Database

OLD, NEW = "POPULACE_SECRET_KEY", "POPULACE_NEW_SECRET_KEY"
MIN_KEY_CHARS = 16
_ROW_ID = {"sqlite": "rowid", "postgres": "CAST(ctid AS TEXT)"}
_AT_ROW = {"sqlite": "rowid = ?", "postgres": "ctid = CAST(? AS tid)"}

Reseal = Callable[[str, str], str | None]


@dataclass(slots=True)
class Rotated:
    count: int = 0
    unreadable: int = 0


async def rotate(store: Database, home: Home, environ: Mapping[str, str], *, force: bool) -> Rotated:
    """Safe to repeat. A key that is kept in the home is there beside the old one until the store has committed."""
    old, kept, begun = (
        environ.get(OLD) or home.read("secret_key"),
        home.read("secret_key"),
        home.read(NEXT_KEY),
    )
    if not old:
        raise UserError(f"This home keeps no secret key. Set {OLD} to the fleet's, and {NEW} to a new one.")
    if environ.get(OLD) and not environ.get(NEW):
        raise UserError(f"The key comes from {OLD}, which only you can change. Set {NEW} to the new one.")
    new = environ.get(NEW) or begun or secrets.token_urlsafe()
    if len(new) < MIN_KEY_CHARS or new != new.strip() or new == old:
        raise UserError(
            f"{NEW} needs {MIN_KEY_CHARS} characters or more, no space at its ends, and must be new."
        )
    if begun not in (None, new):
        raise UserError(
            f"A rotation to the key in {home.root / NEXT_KEY} broke off. Finish it with that key."
        )
    vault, rotated = Vault(new, old), Rotated()

    @cache  # a call's copies must stay equal
    def reseal(sealed: str, purpose: str) -> str | None:
        try:
            value = vault.open(sealed, purpose)
        except ConfigError:
            return None
        rotated.count += 1
        return vault.seal(value, purpose)

    def write(tx: Tx) -> None:
        for table in every_table(tx).values():
            if SECRET_COLUMN in table.columns:
                rotated.unreadable += _reseal_column(tx, table, reseal)
            elif table.parents.get("entity") == "entities":
                _reseal_arguments(tx, table, reseal)
        if rotated.unreadable and not force:
            raise UserError(
                f"{rotated.unreadable} stored secrets don't open with the present key, so nothing was changed. "
                f"Check {OLD}, or pass --force to leave those as they are."
            )
        audit.record(tx, "key.rotated", "fleet")
        if kept:
            home.write(NEXT_KEY, new)

    await store.write(write)
    if kept:
        (home.root / NEXT_KEY).replace(home.root / "secret_key")
    await store.erase_remains(thoroughly=True)
    return rotated


def _reseal_column(tx: Tx, table: Table, reseal: Reseal) -> int:
    """Return how many would not open."""
    known = [each.load("sealed").PURPOSES for each in registry().usable.values() if each.has("sealed")]
    purpose = next((each[table.name] for each in known if table.name in each), "")
    rows = tx.all(f'SELECT * FROM "{table.name}" WHERE {SECRET_COLUMN} IS NOT NULL')
    pairs = [(reseal(row[SECRET_COLUMN], purpose.format_map(row)), row[SECRET_COLUMN]) for row in rows]
    sql = f'UPDATE "{table.name}" SET {SECRET_COLUMN} = ? WHERE {SECRET_COLUMN} = ?'
    tx.many(sql, [pair for pair in pairs if pair[0]])
    return sum(new is None for new, _ in pairs)


def _reseal_arguments(tx: Tx, table: Table, reseal: Reseal) -> None:
    """A tool's secret argument is sealed inside the text of its call. What only looks like one stays."""
    for column in (name for name, kind in table.columns.items() if kind is str):
        sql = f'SELECT {_ROW_ID[tx.dialect]} AS id, entity, "{column}" AS text FROM "{table.name}"'
        for row in tx.all(f'{sql} WHERE CAST("{column}" AS TEXT) LIKE ?', "%[sealed v%"):
            text = row["text"]
            for sealed in SEALED.findall(text):
                text = text.replace(sealed, reseal(sealed, purpose_of(row["entity"])) or sealed)
            tx.run(f'UPDATE "{table.name}" SET "{column}" = ? WHERE {_AT_ROW[tx.dialect]}', text, row["id"])
