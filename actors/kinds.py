"""Which class stands behind each actor's name."""

from importlib import import_module
from typing import Any

from entities.base.manifests import registry

KINDS = {
    "supervisor": "entities.runtime.supervisor:Supervisor",
    "entity/": "entities.runtime.entity:Entity",
    "host/": "entities.runtime.host:Host",
    "surface/bridge/": "surfaces.bridge.app:Bridge",
}


def actor_class(name: str) -> type[Any]:
    for prefix, place in (KINDS | registry().actors).items():
        if name.startswith(prefix):
            module, _, attribute = place.partition(":")
            found: type[Any] = getattr(import_module(module), attribute)
            return found
    raise LookupError(f"no kind of actor is named {name}")
