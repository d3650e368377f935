"""Calls the functions that capabilities have in their `personal_data.py`."""

from typing import Any

from entities.base.manifests import registry

MODULE = "personal_data"


def call(name: str, *arguments: Any) -> list[Any]:
    """What each returned."""
    results = []
    for capability in registry().usable.values():
        if capability.has(MODULE) and (function := getattr(capability.load(MODULE), name, None)):
            with capability.named(f"{MODULE}.{name}"):
                results.append(function(*arguments))
    return results
