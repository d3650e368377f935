"""People. One outlives their tokens, and may come through several accounts."""

import json
import secrets
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase

from entities.base.errors import Conflict, NotFound, UserError
from entities.base.events import to_json
from entities.base.origin import OPERATOR, PERSON, TOKEN, Origin, Role, namer_of
from entities.store import audit
from entities.store.database import Row, Tx

LOCK = "people"
_LINKED = "COALESCE((SELECT person FROM accounts WHERE account = ?), ?)"


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str
    role: Role | None = None
    """None for someone who has only spoken. They have the rights that they came in with."""
    timezone: str | None = None
    approves: tuple[str, ...] = ()
    """The Entities, or patterns of them, on which this member decides others' approvals."""
    accounts: tuple[str, ...] = ()
    """The tokens and chat accounts that are linked to them."""


def recognise(tx: Tx, origin: Origin) -> Origin:
    """The origin as the person whom its account is linked to, with what it leaves out filled in."""
    if not (known := tx.one(f"SELECT * FROM people WHERE id = {_LINKED}", origin.person, origin.person)):
        return origin
    if known["id"] != origin.person:
        origin = replace(origin, person=known["id"], role=known["role"], account=origin.person, name=None)
    name = origin.name or known["name"] or known["label"]
    return replace(origin, name=name, timezone=origin.timezone or known["timezone"])


def introduce(tx: Tx, origin: Origin) -> Origin:
    """Like `recognise`, and the name and zone that the origin gives are kept."""
    if origin.name or origin.timezone:
        tx.run(
            f"INSERT INTO people (id, name, timezone) VALUES ({_LINKED}, ?, ?) ON CONFLICT (id) DO UPDATE SET "
            "name = COALESCE(excluded.name, people.name), timezone = COALESCE(excluded.timezone, people.timezone)",
            *(origin.person, origin.person, origin.name, origin.timezone),
        )
    return recognise(tx, origin)


def name_of(tx: Tx, origin: Origin) -> str:
    """What the model calls this person."""
    return origin.name or name_for(tx, origin.person)


def name_for(tx: Tx, person: str) -> str:
    """What others are shown. Where an Operator named them, they can't pass for someone else."""
    name = tx.value(f"SELECT COALESCE(label, name) FROM people WHERE id = {_LINKED}", person, person)
    return str(name or (namer_of(person) and person.partition("/")[2]) or person)


def ids_of(tx: Tx, person: str) -> list[str]:
    """Every id under which their data may stand."""
    id = tx.value(f"SELECT {_LINKED}", person, person)
    return [id, *tx.column("SELECT account FROM accounts WHERE person = ? ORDER BY account", id)]


def get(tx: Tx, id: str) -> Person | None:
    row = tx.one(f"SELECT * FROM people WHERE id = {_LINKED}", id, id)
    return of_row(tx, row) if row else None


def of_row(tx: Tx, row: Row) -> Person:
    id, approves = row["id"], tuple(json.loads(row["approves"]))
    return Person(id, name_for(tx, id), row["role"], row["timezone"], approves, tuple(ids_of(tx, id)[1:]))


def find(tx: Tx, wanted: str) -> Person | None:
    """Among those with a role: by id, by account, or by the name that an Operator gave."""
    if (person := get(tx, wanted)) and person.role:
        return person
    rows = tx.all("SELECT * FROM people WHERE role IS NOT NULL AND LOWER(label) = LOWER(?) LIMIT 5", wanted)
    if len(rows) > 1:
        raise UserError(
            f"Several people are called {wanted!r}. Give an id: {', '.join(row['id'] for row in rows)}."
        )
    return of_row(tx, rows[0]) if rows else None


def meant_by(tx: Tx, wanted: str, table: str, column: str) -> str:
    """For an Operator's filter: the id itself if it has rows there, or else whoever has that name."""
    is_there = tx.one(f"SELECT 1 FROM {table} WHERE {column} = ? LIMIT 1", wanted)
    return ids_of(tx, person.id if not is_there and (person := find(tx, wanted)) else wanted)[0]


def require(tx: Tx, wanted: str) -> Person:
    if person := find(tx, wanted):
        return person
    raise NotFound(f"There is no person {wanted[:80]!r} with a role. `populace people` lists them.")


def create(tx: Tx, name: str, role: Role, id: str | None = None) -> Person:
    id = id or PERSON + secrets.token_hex(6)
    tx.run("INSERT INTO people (id, label, role) VALUES (?, ?, ?)", id, name, role)
    audit.record(tx, "person.created", id, after={"name": name, "role": role})
    return Person(id, name, role)


def change(tx: Tx, old: Person, new: Person) -> Person:
    """Their tokens take the new role. Work that they began in the old one is the caller's to end."""
    if old.id == OPERATOR and new.role != "operator":
        raise Conflict("The fleet's own token is always an Operator's.")
    if new.approves and new.role != "member":
        raise UserError("Only a member is given `approves`. An Operator approves everywhere.")
    if new != old:
        sql = "UPDATE people SET label = ?, role = ?, timezone = ?, approves = ? WHERE id = ?"
        tx.run(sql, new.name, new.role, new.timezone, to_json(new.approves), old.id)
        tx.run("UPDATE people SET name = NULL WHERE id = ? AND label <> ?", old.id, old.name)
        _give_role(tx, new)
        audit.record(tx, "person.changed", old.id, asdict(old), asdict(new))
    return new


def link(tx: Tx, person: Person, account: str) -> list[str]:
    """Return the ids that now stand for this person too. One who is linked brings their own accounts along."""
    ids = ids_of(tx, account)
    if ids[0] == person.id:
        return []
    if ids[0] != account or account == OPERATOR:
        raise Conflict(f"{account} is {name_for(tx, account)}'s, and can't be linked to another.")
    tx.run("UPDATE accounts SET person = ? WHERE person = ?", person.id, account)
    tx.run("DELETE FROM people WHERE id = ?", account)
    tx.run("INSERT INTO accounts (account, person) VALUES (?, ?)", account, person.id)
    _give_role(tx, person)
    audit.record(tx, "person.linked", person.id, after={"accounts": ids})
    return ids


def unlink(tx: Tx, person: Person, account: str) -> None:
    if account.startswith((TOKEN, PERSON)):
        raise Conflict("A token can't be unlinked. Revoke it.")
    if not tx.run("DELETE FROM accounts WHERE account = ? AND person = ?", account, person.id):
        raise NotFound(f"{account[:80]!r} is not linked to {person.name}.")
    audit.record(tx, "person.unlinked", person.id, before={"accounts": [account]})


def remove(tx: Tx, person: str) -> None:
    """With their accounts and tokens. The audit trail keeps what they did, under their id alone."""
    for id in ids_of(tx, person):
        if id.startswith(TOKEN):
            tx.run("DELETE FROM tokens WHERE id = ?", id.removeprefix(TOKEN))
        audit.blank(tx, id, "person", "token")
        if id == OPERATOR:
            tx.run("UPDATE people SET name = NULL, timezone = NULL, label = 'Operator' WHERE id = ?", id)
        else:
            tx.run("DELETE FROM people WHERE id = ?", id)


def may_approve(tx: Tx, by: Origin, entity: str, asker: str) -> bool:
    if by.role != "member" or not (person := get(tx, by.person)):
        return by.role == "operator"
    is_own = (namer_of(asker) or asker) in (person.id, *person.accounts)
    return not is_own and any(fnmatchcase(entity, pattern) for pattern in person.approves)


def has_lost_role(tx: Tx, origin: Origin) -> bool:
    """Whether the work has rights that its person no longer has, or came through an account that is not theirs now."""
    if origin.account is None and origin.role == "guest":
        return False
    account, id = origin.account or origin.person, namer_of(origin.person) or origin.person
    row = tx.one(
        f"SELECT id, role, {_LINKED} AS asker FROM people WHERE id = {_LINKED}", id, id, account, account
    )
    if row is None or row["role"] is None:
        return origin.account is not None
    return row["id"] != row["asker"] or not (
        origin.role in ("guest", row["role"]) or row["role"] == "operator"
    )


def _give_role(tx: Tx, person: Person) -> None:
    ids = [id.removeprefix(TOKEN) for id in ids_of(tx, person.id) if id.startswith(TOKEN)]
    tx.many("UPDATE tokens SET role = ? WHERE id = ?", [(person.role, id) for id in ids])
