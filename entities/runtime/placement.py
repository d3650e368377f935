"""Which node an actor goes to, and how many each node takes."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from entities.base.errors import ConfigError
from entities.base.manifests import registry
from entities.store.batches import batches
from entities.store.database import Tx
from entities.store.declarations import load_declaration

BYTES_PER_PLACE = 200 * 2**20
"""An awake Entity takes about a third of this. The rest is for its tools, Ray and the machine."""
SPARE_CONNECTIONS = 10
"""For the supervisor, MCP servers, bots and commands. Each node's bridge has one more."""
BRIDGES = "surface/bridge/"
HEAD_BRIDGE = f"{BRIDGES}head"

Labels = frozenset[tuple[str, str]]
NO_LABELS: Labels = frozenset()


def takes_a_place(name: str) -> bool:
    return name.startswith(registry().workers)


def is_runnable(name: str) -> bool:
    """False for an actor of a capability that is not installed. Its work waits."""
    return name.startswith(("entity/", BRIDGES, *registry().actors))


def as_labels(labels: Mapping[str, str]) -> Labels:
    return frozenset(labels.items())


def shown(labels: Labels) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(labels))


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    ip: str
    memory: int
    """The bytes that Ray may give out on it."""
    taken: int = 0
    """Those of them that are not this fleet's to take."""
    labels: Labels = NO_LABELS
    head: bool = False
    has_cpus: bool = True
    """A node with none, such as KubeRay's head, is meant to run no work."""
    draining: bool = False

    def __str__(self) -> str:
        return f"node {self.ip}"

    @property
    def bridge(self) -> str:
        return HEAD_BRIDGE if self.head else f"{BRIDGES}{self.id[:12]}"


@dataclass(slots=True)
class Plan:
    """The nodes as one sweep sees them, and what it has put on each."""

    nodes: Sequence[Node]
    max_awake: int | None = None
    connections: int | None = None
    """What the store allows, which bounds the default of `max_awake`."""
    awake: Counter[str] = field(default_factory=Counter)
    """By the node's id."""
    _fitting: dict[Labels, list[Node]] = field(default_factory=dict)

    @property
    def hosts(self) -> list[Node]:
        return self.fitting(NO_LABELS)

    def fitting(self, labels: Labels) -> list[Node]:
        if labels not in self._fitting:
            matching = [node for node in self.nodes if not node.draining and labels <= node.labels]
            self._fitting[labels] = [node for node in matching if node.has_cpus] or matching
        return self._fitting[labels]

    def places(self, node: Node) -> int:
        if self.max_awake:
            return self.max_awake
        places = node.memory // BYTES_PER_PLACE
        if self.connections is not None:
            share = (self.connections - SPARE_CONNECTIONS - len(self.nodes)) // max(len(self.hosts), 1)
            places = min(places, share)
        return max(places, 1)

    def memory_of_a_place(self, node: Node) -> int:
        """What an Entity declares to Ray. It is less where `max_awake` asks for more places than fit."""
        return min(BYTES_PER_PLACE, node.memory // self.places(node))

    def share_of_a_place(self) -> int:
        """The memory to ask an autoscaler for, such that a node with `max_awake` places counts as full."""
        if self.max_awake and self.hosts:
            return min(node.memory for node in self.hosts) // self.max_awake
        return BYTES_PER_PLACE

    def room(self, node: Node) -> int:
        unclaimed = (node.memory - node.taken) // max(self.memory_of_a_place(node), 1)
        return min(self.places(node), unclaimed) - self.awake[node.id]

    def place(self, name: str, labels: Labels) -> Node | None:
        """Choose the emptiest node that fits, and count the actor there. None if it has to wait."""
        if name.startswith(BRIDGES):
            return next((node for node in self.nodes if node.bridge == name), None)
        nodes = [node for node in self.fitting(labels) if not takes_a_place(name) or self.room(node) > 0]
        node = min(nodes, key=lambda node: (self.awake[node.id] / self.places(node), node.head), default=None)
        if node and takes_a_place(name):
            self.awake[node.id] += 1
        return node

    def bridges(self, every_node: bool) -> list[Node]:
        """The nodes that run a bridge, the head first. Nodes that share an address would share its port."""
        by_address: dict[str, Node] = {}
        for node in sorted(self.nodes, key=lambda node: not node.head):
            if node.head or (every_node and not node.draining):
                by_address.setdefault(node.ip, node)
        return list(by_address.values())


def connections_allowed(tx: Tx) -> int | None:
    """How many connections the server, the database and the role all allow. None on SQLite."""
    if tx.dialect == "sqlite":
        return None
    limits = tx.column(
        "SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int"
        " UNION ALL SELECT datconnlimit FROM pg_database WHERE datname = current_database()"
        " UNION ALL SELECT rolconnlimit FROM pg_roles WHERE rolname = current_user"
    )
    return int(min(limit for limit in limits if limit >= 0))


def write_bridges(tx: Tx, names: Collection[str]) -> None:
    """Want these bridges and no others, each with the settings of the head's."""
    for name in tx.column("SELECT name FROM surfaces WHERE name LIKE ?", f"{BRIDGES}%"):
        if name not in names and name != HEAD_BRIDGE:
            tx.run("DELETE FROM surfaces WHERE name = ?", name)
    copy = (
        "INSERT INTO surfaces (name, settings) SELECT CAST(? AS TEXT), settings FROM surfaces WHERE name = ?"
    )
    for name in names:
        tx.run(f"{copy} ON CONFLICT (name) DO NOTHING", name, HEAD_BRIDGE)


class WantedLabels:
    """The labels of the Entities behind some actors. A declaration is read only if it may have any."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[int, int], Labels]] = {}
        self._revision: int | None = None
        self._inherited = False

    def read(self, tx: Tx, names: Iterable[str], revision: int) -> dict[str, Labels]:
        mention = f"%{json.dumps('node_labels')}%"
        if revision != self._revision:
            sql = "SELECT 1 FROM documents WHERE kind <> 'skill' AND body LIKE ?"
            self._revision, self._inherited = revision, bool(tx.one(sql, mention))
        owners = {name: owner for name in names if (owner := _owner(name))}
        known, self._known = self._known, {}
        for marks, ids in batches(sorted(set(owners.values()))):
            sql = f"SELECT id, revision FROM entities WHERE id IN ({marks}) AND declaration LIKE ?"
            for row in tx.all(sql, *ids, "%" if self._inherited else mention):
                id, now = row["id"], (row["revision"], revision)
                self._known[id] = known[id] if id in known and known[id][0] == now else (now, _labels(tx, id))
        return {name: self._known[owner][1] for name, owner in owners.items() if owner in self._known}


def _owner(name: str) -> str | None:
    kind, *rest = name.split("/")
    return rest[0] if takes_a_place(name) or (kind == "mcp" and len(rest) == 2) else None


def _labels(tx: Tx, id: str) -> Labels:
    try:
        declaration = load_declaration(tx, id)
    except ConfigError:
        return NO_LABELS  # the Entity wakes, and tells whoever wrote to it what is wrong
    return as_labels(declaration.runtime.node_labels) if declaration else NO_LABELS
