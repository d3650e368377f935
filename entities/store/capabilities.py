"""The capabilities that this store has known, and which of them can't be used now."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from entities.base.errors import CapabilityError
from entities.base.manifests import registry
from entities.store.database import Tx


@dataclass(frozen=True, slots=True)
class Unavailable:
    message: str
    grants: tuple[str, ...]
    settings: tuple[str, ...]

    def concerns(self, grants: Collection[str], merged: Mapping[str, Any]) -> bool:
        """Whether an Entity holds one of its grants, or has one of its blocks at the top of its settings."""
        held = (grant.partition(":")[0] for grant in grants)
        return not {*self.grants}.isdisjoint(held) or not merged.keys().isdisjoint(self.settings)


def unavailable(tx: Tx) -> tuple[Unavailable, ...]:
    found = []
    for row in tx.all("SELECT * FROM capabilities ORDER BY name"):
        if (name := row["name"]) not in registry().usable:
            why = registry().problems.get(name) or CapabilityError(name, "is not installed")
            message = f"{why} Its grants and settings do nothing, and its data is kept."
            found.append(
                Unavailable(message, *(tuple(json.loads(row[key])) for key in ("grants", "settings")))
            )
    return tuple(found)


def warnings(known: Collection[Unavailable]) -> list[str]:
    """Of those, and of the ones that have never worked here."""
    messages = [each.message for each in known]
    return messages + [text for text in registry().problems.values() if text not in "".join(messages)]
