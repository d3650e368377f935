"""Whether an Entity may run in a shared host."""

from collections.abc import Collection

from entities.base.manifests import registry
from entities.config.declaration import Declaration
from entities.services.hook import is_active

BY_SETTING = "runtime.isolation is `actor`"


def reason_for_own_actor(entity: Declaration, grants: Collection[str]) -> str | None:
    if entity.runtime.isolation == "actor":
        return BY_SETTING
    for each in registry().usable.values():
        if each.process == "own" and is_active(each, entity, grants):
            given = (name for name in (*each.bundles, *each.grants) if name in grants)
            return f"`{next(given, each.name)}` needs a process of its own"
    return None
