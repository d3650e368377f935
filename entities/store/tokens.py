"""Bearer tokens. Only a hash is kept; a token has 256 random bits, so a fast hash is enough."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from fnmatch import fnmatchcase

from entities.base.errors import NotFound
from entities.base.events import to_json
from entities.base.origin import Role
from entities.store.database import Row, Tx

PERSON_PREFIX = "token:"


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    name: str
    role: Role
    entities: tuple[str, ...]
    """Ids or patterns such as `npc-*`."""
    messages_per_minute: int | None = None
    expires_at: float | None = None
    shares_people: bool = False
    """The people that it names on /v1 are those whom the fleet's own token names."""

    @property
    def person(self) -> str:
        return PERSON_PREFIX + self.id

    def reaches(self, entity: str) -> bool:
        return self.role == "operator" or any(fnmatchcase(entity, pattern) for pattern in self.entities)


def new_id() -> str:
    return secrets.token_hex(6)


def issue(tx: Tx, token: Token, now: float) -> str:
    """Return the secret, which can't be had again."""
    secret = "pop_" + secrets.token_urlsafe(32)
    tx.run(
        "INSERT INTO tokens (id, hash, name, role, entities, messages_per_minute, created_at, expires_at) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(token.id, _hash(secret), token.name, token.role, to_json(token.entities)),
        *(token.messages_per_minute, now, token.expires_at),
    )
    return secret


def find(tx: Tx, secret: str, now: float) -> Token | None:
    row = tx.one(
        "SELECT * FROM tokens WHERE hash = ? AND (expires_at IS NULL OR expires_at > ?)", _hash(secret), now
    )
    return _token(row) if row else None


def id_behind(person: str) -> str | None:
    """The token that is this person, or that named them."""
    return person.removeprefix(PERSON_PREFIX).partition("/")[0] if person.startswith(PERSON_PREFIX) else None


def is_valid(tx: Tx, id: str, now: float) -> bool:
    return bool(
        tx.one("SELECT 1 FROM tokens WHERE id = ? AND (expires_at IS NULL OR expires_at > ?)", id, now)
    )


def any_expired(tx: Tx, after: float, until: float) -> bool:
    return bool(tx.one("SELECT 1 FROM tokens WHERE expires_at > ? AND expires_at <= ? LIMIT 1", after, until))


def every(tx: Tx) -> list[Token]:
    return [_token(row) for row in tx.all("SELECT * FROM tokens ORDER BY created_at")]


def revoke(tx: Tx, id: str) -> None:
    if not tx.run("DELETE FROM tokens WHERE id = ?", id):
        raise NotFound(f"There is no token {id!r}.")


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _token(row: Row) -> Token:
    entities = tuple(json.loads(row["entities"]))
    limits = row["messages_per_minute"], row["expires_at"]
    return Token(row["id"], row["name"], row["role"], entities, *limits, bool(row["shares_people"]))
