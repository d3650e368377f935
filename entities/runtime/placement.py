"""Which node an actor goes to, and how many each node takes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from entities.base.manifests import registry
from entities.store.database import Tx

BYTES_PER_PLACE = 200 * 2**20
"""An awake Entity takes about a third of this. The rest is for its tools, Ray and the machine."""
SPARE_CONNECTIONS = 10
"""For the supervisor, MCP servers, bots and commands. Each node's bridge has one more."""
CONNECTIONS_PER_HOST = 4
"""On PostgreSQL. Each resident keeps to one of them."""
MOVE_SECONDS = 15.0
"""How long an Entity has to finish its step and leave a place that is draining, or no longer fits it."""
HOSTS = "host/"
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
    cores: int = 1

    def __str__(self) -> str:
        return f"node {self.ip}"

    @property
    def bridge(self) -> str:
        return BRIDGES + self._short_name

    def host(self, number: int) -> str:
        return f"{HOSTS}{self._short_name}/{number}"

    @property
    def _short_name(self) -> str:
        return "head" if self.head else self.id[:12]


@dataclass(slots=True)
class Plan:
    """The nodes as one sweep sees them, and what it has put on each."""

    nodes: Sequence[Node]
    max_awake: int | None = None
    connections: int | None = None
    """What the store allows, which bounds the defaults of `max_awake` and `max_hosts`."""
    hosts_per_node: int | None = None
    max_residents: int = 1
    live_hosts: int = 0
    awake: Counter[str] = field(default_factory=Counter)
    """By the node's id."""
    _fitting: dict[Labels, list[Node]] = field(default_factory=dict)

    @property
    def workers(self) -> list[Node]:
        """The nodes that take work."""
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
            places = min(places, self._connections_of_a_node(less=self.live_hosts * CONNECTIONS_PER_HOST))
        return max(places, 1)

    def max_hosts(self, node: Node) -> int:
        if self.hosts_per_node or self.connections is None:
            return self.hosts_per_node or node.cores
        share = self._connections_of_a_node()
        return max(min(node.cores, (share - (self.max_awake or share // 2)) // CONNECTIONS_PER_HOST), 1)

    def _connections_of_a_node(self, less: int = 0) -> int:
        assert self.connections is not None
        return (self.connections - less - SPARE_CONNECTIONS - len(self.nodes)) // max(len(self.workers), 1)

    def memory_of_a_place(self, node: Node) -> int:
        """What an Entity declares to Ray. It is less where `max_awake` asks for more places than fit."""
        return min(BYTES_PER_PLACE, node.memory // self.places(node))

    def share_of_a_place(self) -> int:
        """The memory to ask an autoscaler for, such that a node with `max_awake` places counts as full."""
        if self.max_awake and self.workers:
            return min(node.memory for node in self.workers) // self.max_awake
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
