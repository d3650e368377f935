"""What Ray knows of the cluster's nodes."""

from collections.abc import Mapping

import ray
from ray._private.state import available_resources_per_node, state
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from entities.runtime.placement import Node, as_labels

HEAD_RESOURCE = "node:__internal_head__"


def read_nodes(declared: Mapping[str, int] | None = None, cores: int | None = None) -> list[Node]:
    """The live nodes, the head first. `declared` is the memory that this fleet holds on each. This blocks."""
    draining, available = state.get_draining_nodes(), available_resources_per_node()
    nodes = []
    for entry in ray.nodes():
        if entry["Alive"]:
            id, resources = entry["NodeID"], entry["Resources"]
            memory = int(resources.get("memory", 0))
            free = int(available[id].get("memory", 0)) if id in available else memory
            node = Node(
                id,
                entry["NodeManagerAddress"],
                memory,
                taken=max(memory - free - (declared or {}).get(id, 0), 0),
                labels=as_labels(entry.get("Labels", {})),
                head=HEAD_RESOURCE in resources,
                has_cpus=bool(resources.get("CPU")),
                draining=id in draining,
                cores=cores or max(int(resources.get("CPU", 1)), 1),
            )
            nodes.append(node)
    return sorted(nodes, key=lambda node: (not node.head, node.ip))


def pinned_to(node: Node) -> NodeAffinitySchedulingStrategy:
    """If the node is lost, the actor or task fails rather than wait."""
    return NodeAffinitySchedulingStrategy(node.id, soft=False)
