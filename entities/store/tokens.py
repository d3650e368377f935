"""Bearer tokens. Only a hash is kept; a token has 256 random bits, so a fast hash is enough."""

import hashlib
import json
import secrets
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase

from entities.base.errors import NotFound
from entities.base.events import to_json
from entities.base.origin import TOKEN, Origin, Role
from entities.store import audit
from entities.store.database import Row, Tx

_SELECT = f"SELECT t.*, a.person FROM tokens t LEFT JOIN accounts a ON a.account = '{TOKEN}' || t.id"


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    name: str
    person: str
    role: Role
    """Its person's."""
    entities: tuple[str, ...]
    """Ids or patterns such as `npc-*`."""
    messages_per_minute: int | None = None
    expires_at: float | None = None
    shares_people: bool = False
    """The people that it names on /v1 are those whom the fleet's own token names."""

    @property
    def account(self) -> str:
        return TOKEN + self.id

    def origin(self, conversation: str = "main") -> Origin:
        return Origin(
            self.person,
            self.role,
            conversation,
            account=self.account if self.account != self.person else None,
        )

    def reaches(self, entity: str) -> bool:
        return self.role == "operator" or any(fnmatchcase(entity, pattern) for pattern in self.entities)


def new_id() -> str:
    return secrets.token_hex(6)


def issue(tx: Tx, token: Token, now: float) -> str:
    """Return the secret, which can't be had again."""
    secret = _new_secret()
    tx.run(
        "INSERT INTO tokens (id, hash, name, role, entities, messages_per_minute, created_at, expires_at) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(token.id, _hash(secret), token.name, token.role, to_json(token.entities)),
        *(token.messages_per_minute, now, token.expires_at),
    )
    audit.record(tx, "token.created", token.account, after=asdict(token))
    return secret


def rotate(tx: Tx, id: str) -> str:
    secret = _new_secret()
    if not tx.run("UPDATE tokens SET hash = ? WHERE id = ?", _hash(secret), id):
        raise _no_such_token(id)
    audit.record(tx, "token.rotated", TOKEN + id)
    return secret


def find(tx: Tx, secret: str, now: float) -> Token | None:
    row = tx.one(f"{_SELECT} WHERE hash = ? AND (expires_at IS NULL OR expires_at > ?)", _hash(secret), now)
    return _token(row) if row else None


def is_valid(tx: Tx, id: str, now: float) -> bool:
    return bool(
        tx.one("SELECT 1 FROM tokens WHERE id = ? AND (expires_at IS NULL OR expires_at > ?)", id, now)
    )


def any_expired(tx: Tx, after: float, until: float) -> bool:
    return bool(tx.one("SELECT 1 FROM tokens WHERE expires_at > ? AND expires_at <= ? LIMIT 1", after, until))


def every(tx: Tx) -> list[Token]:
    return [_token(row) for row in tx.all(f"{_SELECT} ORDER BY created_at")]


def revoke(tx: Tx, id: str) -> None:
    if not (row := tx.one(f"{_SELECT} WHERE id = ?", id)):
        raise _no_such_token(id)
    tx.run("DELETE FROM tokens WHERE id = ?", id)
    audit.record(tx, "token.revoked", TOKEN + id, before=asdict(_token(row)))


def _no_such_token(id: str) -> NotFound:
    return NotFound(f"There is no token {id!r}.")


def _new_secret() -> str:
    return "pop_" + secrets.token_urlsafe(32)


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _token(row: Row) -> Token:
    entities = tuple(json.loads(row["entities"]))
    limits = row["messages_per_minute"], row["expires_at"]
    person = row["person"] or TOKEN + row["id"]
    return Token(row["id"], row["name"], person, row["role"], entities, *limits, bool(row["shares_people"]))
