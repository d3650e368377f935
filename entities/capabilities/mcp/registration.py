"""Finds a server's settings, whether it is shared or an Entity's own."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from entities.base.origin import TOKEN
from entities.config.servers import McpServer
from entities.interface import Declaration, Origin, Row, Tx, load_declaration
from entities.store import people
from entities.tools.rights import has_lapsed

SUSPENDED = "The Player who registered it no longer has access."

_SHARED = "SELECT servers.*, sealed FROM servers LEFT JOIN mcp_secrets ON server = name AND source = 'api'"


@dataclass(frozen=True, slots=True)
class Registration:
    name: str
    server: McpServer
    base_dir: Path
    entity: str | None = None
    """The Entity whose own server it is."""
    source: str = "file"
    player: str | None = None
    """The Player who registered it. Then `${…}` is only text, and only public addresses are allowed."""
    sealed: str | None = None
    """The values of `headers` and `env`, if they came through the bridge. `server` then has only their names."""

    @property
    def connection(self) -> str:
        """The name of its actor."""
        return f"mcp/{self.entity}/{self.name}" if self.entity else f"mcp/{self.name}"

    @property
    def subject(self) -> str:
        """What the audit trail calls it."""
        return self.connection.removeprefix("mcp/")

    @property
    def parents(self) -> tuple[str | None, str | None]:
        """The `server` and `entity` columns of the rows that are deleted with it."""
        return (None, self.entity) if self.entity else (self.name, None)

    @property
    def fingerprint(self) -> str:
        settings = [self.server.model_dump(exclude={"trusted"}), str(self.base_dir), self.player, self.sealed]
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def shared(tx: Tx, name: str) -> Registration | None:
    row = tx.one(f"{_SHARED} WHERE name = ?", name)
    return _from_row(row) if row else None


def all_shared(tx: Tx) -> list[Registration]:
    return [_from_row(row) for row in tx.all(f"{_SHARED} ORDER BY name")]


def own(entity: Declaration, name: str) -> Registration | None:
    server = entity.mcp_servers.get(name)
    return Registration(name, server, entity.base_dir, entity.id) if server else None


def of_connection(tx: Tx, connection: str) -> Registration | None:
    entity, _, name = connection.removeprefix("mcp/").rpartition("/")
    if not entity:
        return shared(tx, name)
    declaration = load_declaration(tx, entity)
    return own(declaration, name) if declaration else None


def own_by_name(tx: Tx, name: str) -> Iterator[Registration]:
    """Entities' own servers of this name. To declare one is to grant it, which narrows the search."""
    holders = "SELECT id FROM entities WHERE declared_grants LIKE ? ORDER BY id"
    for entity in tx.column(holders, f'%"mcp:{name}"%'):
        if found := of_connection(tx, f"mcp/{entity}/{name}"):
            yield found


def is_suspended(tx: Tx, registration: Registration, now: float) -> bool:
    """A Player's server acts with their credentials, so it is used only while they have access."""
    if registration.player is None:
        return False
    ids = people.ids_of(tx, registration.player)
    ways_in = (Origin(ids[0], "player", account=id) for id in ids if id.startswith(TOKEN))
    return all(has_lapsed(tx, "", origin, now) for origin in ways_in)


def _from_row(row: Row) -> Registration:
    server = McpServer.model_validate(json.loads(row["body"]))
    return Registration(
        row["name"],
        server,
        Path(row["base_dir"]),
        source=row["source"],
        player=row["owner"],
        sealed=row["sealed"],
    )
