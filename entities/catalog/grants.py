"""Who holds which grant, and who may change that."""

import hashlib
import json
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from functools import cache

from pydantic import BaseModel, ConfigDict

from entities.base.errors import ConfigError, NotOperator, Outdated, TooLarge
from entities.base.manifests import registry
from entities.base.origin import Role
from entities.catalog import auditing
from entities.catalog.granting import Grantable, covers, is_pattern, server_of
from entities.catalog.problems import shown
from entities.config.declaration import Declaration
from entities.store import audit, revisions
from entities.store.batches import batches
from entities.store.database import Tx
from entities.store.declarations import LOCK, granted, require_declaration, revision
from entities.tools.family import families_of, family_names, load_family
from entities.tools.hooks import ON_CHANGE

MAX_GRANTS = 1000


class _Shown(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Option(_Shown):
    grant: str
    name: str
    description: str = ""
    tools: list[str] = []
    enabled: bool = True
    """False where the grant gives nothing until the Entity's settings switch its family on."""


class Available(_Shown):
    builtin: list[Option]
    mcp_servers: list[Option]
    skills: list[Option]


class View(_Shown):
    grants: list[str]
    available: Available
    """What this person may grant."""
    locked: list[str]
    """Those of `grants` that this person can neither give nor take."""

    @property
    def etag(self) -> str:
        """With its quotes, as the header carries it."""
        return _etag(self.grants)


class Holder(_Shown):
    entity: str
    grants: list[str]
    """Those that give it all or part of what was asked about."""


def view(tx: Tx, id: str, *, role: Role, person: str) -> View:
    return _view(tx, _Rights.of(tx, id, role, person))


def replace(
    tx: Tx, id: str, grants: Sequence[str], *, role: Role, person: str, if_match: str | None = None
) -> View:
    """Make these the Entity's grants. Those that are locked for this person stay, listed or not."""
    tx.lock(LOCK)
    rights = _Rights.of(tx, id, role, person)
    held = set(granted(tx, id))
    if if_match and not {"*", _etag(sorted(held)).strip('"')} & set(map(_bare_tag, if_match.split(","))):
        raise Outdated("These grants have changed since they were read. Read them again, then save.")
    check_count(grants, held)
    added = sorted(set(grants) - held)
    removed = [grant for grant in held - set(grants) if rights.allow(grant)]
    for grant in added:
        rights.check(grant)
        check_peer(tx, grant, id)
    revoke(tx, [(id, grant) for grant in removed])
    tx.many("INSERT INTO grants (entity, name) VALUES (?, ?)", [(id, grant) for grant in added])
    if added or removed:
        tx.run("UPDATE entities SET revision = revision + 1 WHERE id = ?", id)
        announce_change(tx, [id])
    return _view(tx, rights)


def announce_change(tx: Tx, ids: Sequence[str] | None) -> None:
    """The last step of a change to these Entities, or with None to what they all draw on."""
    tx.run("UPDATE fleet SET changes = changes + 1")
    changed = revisions.record(tx, ids)
    audit.record_each(tx, (change for each in changed for change in auditing.of_entity(*each)))
    for on_change in ON_CHANGE.every():
        on_change(tx, ids)


def holders(tx: Tx, grant: str, *, limit: int = 100, after: str | None = None) -> list[Holder]:
    """Who can use this, in order of id: through the grant itself, a wider one, or one for a part of it."""
    if not grant.isprintable() or not (after or "").isprintable():
        return []
    # `sandbox`, `mcp:<server>` and `entity:<pattern>` each stand for other grants.
    names = {grant, *registry().bundles, *families_of(grant)}
    if kind := next((kind for kind in ("mcp:", "entity:") if grant.startswith(kind)), None):
        prefix = f"mcp:{server_of(grant)}" if kind == "mcp:" else kind
        names.update(
            tx.column("SELECT DISTINCT name FROM grants WHERE substr(name, 1, ?) = ?", len(prefix), prefix)
        )
    related = [name for name in names if covers(name, grant) or covers(grant, name)]
    among = f"name IN ({', '.join('?' * len(related))})"
    rows = tx.all(
        f"SELECT entity, name FROM grants WHERE {among} AND entity IN"
        f" (SELECT DISTINCT entity FROM grants WHERE {among} AND entity > ? ORDER BY entity LIMIT ?)"
        " ORDER BY entity",
        *(*related, *related, after or "", limit),
    )
    found: dict[str, list[str]] = {}
    for row in rows:
        found.setdefault(row["entity"], []).append(row["name"])
    return [Holder(entity=entity, grants=sorted(names)) for entity, names in found.items()]


def drop_server(tx: Tx, name: str) -> None:
    """Remove a shared server and its grants. An Entity with its own server of that name keeps its grants."""
    tx.lock(LOCK)
    prefix = f"mcp:{name}/"
    held = "grants.name = ? OR substr(grants.name, 1, ?) = ?"
    rows = tx.all(
        f"SELECT entity, grants.name, declaration FROM grants JOIN entities ON id = entity WHERE {held}",
        *(f"mcp:{name}", len(prefix), prefix),
    )
    templates = {
        row["name"]: row["body"] for row in tx.all("SELECT * FROM documents WHERE kind = 'template'")
    }

    def has_its_own(text: str) -> bool:
        body = json.loads(text)
        return name in body.get("mcp_servers", ()) or bool(
            body.get("extends") and in_template(body["extends"])
        )

    in_template = cache(lambda template: has_its_own(templates[template]))
    revoke(tx, [(row["entity"], row["name"]) for row in rows if not has_its_own(row["declaration"])])
    tx.run("DELETE FROM servers WHERE name = ?", name)
    tx.run("UPDATE fleet SET revision = revision + 1")
    announce_change(tx, sorted({row["entity"] for row in rows}))


def revoke(tx: Tx, pairs: Iterable[tuple[str, str]]) -> None:
    """Take many grants away, each given as (Entity, grant)."""
    by_grant: dict[str, list[str]] = {}
    for id, grant in pairs:
        by_grant.setdefault(grant, []).append(id)
    for grant, ids in by_grant.items():
        for marks, some in batches(ids):
            tx.run(f"DELETE FROM grants WHERE name = ? AND entity IN ({marks})", grant, *some)


def check_count(grants: Sized, held: Sized) -> None:
    if len(grants) > max(MAX_GRANTS, len(held)):
        raise TooLarge(f"An Entity may hold {MAX_GRANTS:,} grants at most.")


def check_peer(tx: Tx, grant: str, holder: str) -> None:
    """An `entity:` grant names a declared Entity, unless it is a pattern."""
    kind, _, id = grant.partition(":")
    if kind == "entity" and not is_pattern(id) and id != holder and revision(tx, id) is None:
        raise ConfigError(f"`{shown(grant)}` names no Entity.")


@dataclass(frozen=True, slots=True)
class _Rights:
    """What one person may grant to one Entity."""

    entity: Declaration
    role: Role
    person: str
    owners: dict[str, str | None]
    """Of each server that the Entity can reach; None for an Operator's."""
    grantable: Grantable

    @classmethod
    def of(cls, tx: Tx, id: str, role: Role, person: str) -> "_Rights":
        if role not in ("operator", "player"):
            raise NotOperator("Only an Operator or a Player may see and change grants.")
        entity = require_declaration(tx, id)
        owners = {row["name"]: row["owner"] for row in tx.all("SELECT name, owner FROM servers")}
        owners |= dict.fromkeys(entity.mcp_servers)  # so a Player can't claim one by registering its name
        skills = tx.column("SELECT name FROM documents WHERE kind = 'skill'")
        families = {name: load_family(name) for name in family_names()}
        return cls(entity, role, person, owners, Grantable(families, owners, skills))

    def allow(self, grant: str) -> bool:
        if self.role == "operator" or grant.startswith("skill:"):
            return True
        if owner := self.owners.get(server_of(grant) or ""):
            return owner == self.person
        return any(covers(listed, grant) for listed in self.entity.players.grantable)

    def check(self, grant: str) -> None:
        fault = self.grantable.fault(grant)
        # A Player learns nothing of others' servers: neither that one exists, nor a hint at its name.
        if not self.allow(grant) and (not fault or server_of(grant) is not None):
            raise NotOperator(f"Only an Operator may grant `{shown(grant)}`.")
        if fault:
            raise ConfigError(fault if self.role == "operator" else f"`{shown(grant)}` names nothing.")


def _view(tx: Tx, rights: _Rights) -> View:
    grants = granted(tx, rights.entity.id)
    servers = [Option(grant=f"mcp:{name}", name=name) for name in sorted(rights.owners)]
    skills = [
        Option(
            grant=f"skill:{row['name']}", name=row["name"], description=json.loads(row["body"])["description"]
        )
        for row in tx.all("SELECT name, body FROM documents WHERE kind = 'skill' ORDER BY name")
    ]
    available = Available(
        builtin=[_builtin(grant, rights) for grant in rights.grantable.builtin() if rights.allow(grant)],
        mcp_servers=[server for server in servers if rights.allow(server.grant)],
        skills=skills,
    )
    return View(
        grants=grants, available=available, locked=[grant for grant in grants if not rights.allow(grant)]
    )


def _builtin(grant: str, rights: _Rights) -> Option:
    known = rights.grantable.families
    families = [known[name] for name in families_of(grant) if name in known]
    return Option(
        grant=grant,
        name=grant,
        description=" ".join(family.summary for family in families),
        tools=[tool.name for family in families for tool in family.tools],
        enabled=any(family.enabled(rights.entity) for family in families),
    )


def _etag(grants: list[str]) -> str:
    return f'"{hashlib.sha256(json.dumps(grants).encode()).hexdigest()[:20]}"'


def _bare_tag(tag: str) -> str:
    return tag.strip().removeprefix("W/").strip('"')
