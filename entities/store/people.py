"""People's names and time zones. Each is kept from the last message that gave it."""

from dataclasses import replace

from entities.base.origin import OPERATOR, Origin
from entities.store.database import Tx
from entities.store.tokens import PERSON_PREFIX


def recognise(tx: Tx, origin: Origin) -> Origin:
    """The origin, with what it leaves out filled in from what is known."""
    known = tx.one("SELECT name, timezone FROM people WHERE id = ?", origin.person) or {}
    return replace(
        origin, name=origin.name or known.get("name"), timezone=origin.timezone or known.get("timezone")
    )


def introduce(tx: Tx, origin: Origin) -> Origin:
    """Like `recognise`, and what the origin gives is kept."""
    if origin.name or origin.timezone:
        tx.run(
            "INSERT INTO people (id, name, timezone) VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
            "name = COALESCE(excluded.name, people.name), timezone = COALESCE(excluded.timezone, people.timezone)",
            *(origin.person, origin.name, origin.timezone),
        )
    return recognise(tx, origin)


def name_of(tx: Tx, origin: Origin) -> str:
    """What the model calls this person."""
    if origin.name or not origin.person.startswith(PERSON_PREFIX):
        return origin.name or origin.person
    if origin.person == OPERATOR:
        return "Operator"
    if named := origin.person.partition("/")[2]:
        return named
    sql = "SELECT name FROM tokens WHERE id = ?"
    return str(tx.value(sql, origin.person.removeprefix(PERSON_PREFIX)) or origin.person)
