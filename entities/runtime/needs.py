"""What an actor needs of its place: a node with certain labels, and a process of its own or not."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from entities.base.errors import ConfigError
from entities.config.declaration import Declaration
from entities.runtime.placement import NO_LABELS, Labels, as_labels, takes_a_place
from entities.store import residents
from entities.store.batches import batches
from entities.store.database import Tx
from entities.store.declarations import granted, load_declaration
from entities.tools.isolation import reason_for_own_actor

_MENTIONS = ('%"node_labels"%', '%"isolation"%')


class Needs(NamedTuple):
    labels: Labels = NO_LABELS
    shared: bool = False


def needs_of(entity: Declaration, grants: Collection[str]) -> Needs:
    return Needs(as_labels(entity.runtime.node_labels), not reason_for_own_actor(entity, grants))


class NeedsReader:
    """For the supervisor. A declaration is loaded only if it may ask for anything."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[int, int], Needs]] = {}
        self._revision: int | None = None
        self._inherited = False

    def read(self, tx: Tx, names: Iterable[str], revision: int, now: float) -> dict[str, Needs]:
        """Those that need nothing in particular may be left out."""
        if revision != self._revision:
            sql = "SELECT 1 FROM documents WHERE kind <> 'skill' AND (body LIKE ? OR body LIKE ?)"
            self._revision, self._inherited = revision, bool(tx.one(sql, *_MENTIONS))
        owners = {name: owner for name in names if (owner := _owner(name))}
        known, self._known = self._known, {}
        for marks, ids in batches(sorted(set(owners.values()))):
            sql = f"SELECT id, revision FROM entities WHERE id IN ({marks})"
            sql += " AND (declaration LIKE ? OR declaration LIKE ?)"
            for row in tx.all(sql, *ids, *(("%", "%") if self._inherited else _MENTIONS)):
                id, version = row["id"], (row["revision"], revision)
                is_known = id in known and known[id][0] == version
                self._known[id] = known[id] if is_known else (version, _load(tx, id))
        found = {name: self._known[owner][1] for name, owner in owners.items() if owner in self._known}
        shared = {name for name, needs in found.items() if needs.shared and name.startswith("entity/")}
        shared -= residents.kept_apart(tx, shared, now).keys()
        return {name: Needs(needs.labels, name in shared) for name, needs in found.items()}


def _owner(name: str) -> str | None:
    kind, *rest = name.split("/")
    return rest[0] if takes_a_place(name) or (kind == "mcp" and len(rest) == 2) else None


def _load(tx: Tx, id: str) -> Needs:
    try:
        declaration = load_declaration(tx, id)
    except ConfigError:
        return Needs()  # the Entity wakes, and tells whoever wrote to it what is wrong
    return needs_of(declaration, granted(tx, id)) if declaration else Needs()
