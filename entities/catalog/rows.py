"""The catalog's rows, read and written in bulk."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from entities.catalog.granting import Grantable, server_of
from entities.catalog.grants import revoke
from entities.catalog.layout import Layout, layout
from entities.catalog.problems import Document
from entities.catalog.resolving import Resolver
from entities.store.batches import BATCH, batches
from entities.store.capabilities import Unavailable, unavailable
from entities.store.database import Tx
from entities.store.declarations import DEFAULTS


class EntityRow(NamedTuple):
    name: str
    declaration: str
    source: str
    base_dir: str
    declared_grants: str
    applied: str | None = None
    players_words: str = "[]"


class ServerRow(NamedTuple):
    source: str
    owner: str | None
    body: str
    base_dir: str


@dataclass(frozen=True, slots=True)
class Shared:
    """What every declaration draws on."""

    documents: dict[tuple[str, str], str] = field(default_factory=dict)
    servers: dict[str, ServerRow] = field(default_factory=dict)
    keeps_folders: bool = False
    """Whether relative paths go on starting where they do, wherever the files are."""
    unavailable: tuple[Unavailable, ...] = ()

    def layout(self) -> Layout:
        return layout(tuple(path for each in self.unavailable for path in each.settings))

    def names(self, kind: str) -> list[str]:
        return [name for found, name in self.documents if found == kind]

    def resolver(self, fresh: Mapping[tuple[str, str], Document]) -> Resolver:
        """`fresh` holds those of the documents that come from files, and so know their lines."""

        def document(key: tuple[str, str], label: str) -> Document:
            return fresh.get(key) or stored(self.documents.get(key, "{}"), label)

        templates = {
            name: document(("template", name), f"template {name}") for name in self.names("template")
        }
        servers = {name for name, server in self.servers.items() if server.owner is None}
        dormant = {grant for each in self.unavailable for grant in each.grants}
        grantable = Grantable(self.layout().families, servers, set(self.names("skill")), dormant)
        return Resolver(self.layout(), document(DEFAULTS, "default.yaml"), templates, grantable)


def encode(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def stored(body: str, label: str) -> Document:
    return Document(json.loads(body), f"the stored {label}", stored=True)


def read_shared(tx: Tx, *, skill_bodies: bool = True) -> Shared:
    body = "body" if skill_bodies else "CASE kind WHEN 'skill' THEN '' ELSE body END AS body"
    documents = tx.all(f"SELECT kind, name, {body} FROM documents")
    servers = tx.all("SELECT name, source, owner, body, base_dir FROM servers")
    return Shared(
        {(row["kind"], row["name"]): row["body"] for row in documents},
        {row["name"]: ServerRow(*map(row.__getitem__, ServerRow._fields)) for row in servers},
        bool(tx.value("SELECT keeps_folders FROM fleet")),
        unavailable(tx),
    )


def read_entities(tx: Tx, ids: Collection[str] | None = None) -> dict[str, EntityRow]:
    """The declared Entities: all of them, or those among `ids`."""
    select = f"SELECT id, {', '.join(EntityRow._fields)} FROM entities WHERE declaration IS NOT NULL AND"

    def pages() -> Iterator[list[Mapping[str, Any]]]:
        if ids is None:
            after = ""
            while page := tx.all(f"{select} id > ? ORDER BY id LIMIT {BATCH}", after):
                after = page[-1]["id"]
                yield page
        else:
            for marks, some in batches(list(ids)):
                yield tx.all(f"{select} id IN ({marks})", *some)

    return {
        row["id"]: EntityRow(*map(row.__getitem__, EntityRow._fields)) for page in pages() for row in page
    }


def read_deleted(tx: Tx) -> dict[str, str | None]:
    """Each deleted Entity that is not purged, and its file if that was still there."""
    return {
        row["id"]: row["applied"]
        for row in tx.all("SELECT id, applied FROM entities WHERE declaration IS NULL")
    }


@dataclass(slots=True)
class EntityWrites:
    rows: dict[str, EntityRow] = field(default_factory=dict)
    granted: list[tuple[str, str]] = field(default_factory=list)
    revoked: list[tuple[str, str]] = field(default_factory=list)

    def add(self, id: str, old: EntityRow | None, new: EntityRow) -> list[str]:
        """Only the grants that changed in the declaration change, so one revoked by hand stays revoked.

        Returns them, marked + and -.
        """
        self.rows[id] = new
        before, after = (
            set(json.loads(old.declared_grants) if old else ()),
            set(json.loads(new.declared_grants)),
        )
        granted, revoked = sorted(after - before), sorted(before - after)
        self.granted += [(id, grant) for grant in granted]
        self.revoked += [(id, grant) for grant in revoked]
        return [f"+{grant}" for grant in granted] + [f"-{grant}" for grant in revoked]

    def write(self, tx: Tx) -> None:
        updates = ", ".join(f"{column} = excluded.{column}" for column in EntityRow._fields)
        _insert(
            tx,
            f"entities (id, {', '.join(EntityRow._fields)})",
            [(id, *row) for id, row in self.rows.items()],
            f"ON CONFLICT (id) DO UPDATE SET {updates}, revision = entities.revision + 1",
        )
        revoke(tx, self.revoked + self._orphans(tx))
        _insert(tx, "grants (entity, name)", self.granted, "ON CONFLICT DO NOTHING")

    def _orphans(self, tx: Tx) -> list[tuple[str, str]]:
        """Grants of single tools of an Entity's own server that is gone. They would reach the next of its name."""
        gone = {(id, grant) for id, grant in self.revoked if grant == f"mcp:{server_of(grant)}"}
        if not gone:
            return []
        shared = set(tx.column("SELECT name FROM servers WHERE owner IS NULL"))
        rows = tx.all("SELECT entity, name FROM grants WHERE name LIKE 'mcp:%/%'")
        return [
            (row["entity"], row["name"])
            for row in rows
            if (server := server_of(row["name"])) not in shared and (row["entity"], f"mcp:{server}") in gone
        ]


def _insert(tx: Tx, into: str, rows: Sequence[Sequence[Any]], conflict: str) -> None:
    for marks, some in batches(rows, f"({', '.join('?' * len(rows[0]))})") if rows else ():
        tx.run(f"INSERT INTO {into} VALUES {marks} {conflict}", *(value for row in some for value in row))
