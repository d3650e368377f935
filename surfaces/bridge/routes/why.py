"""Asking why an Entity is silent."""

from dataclasses import dataclass

from entities.api.routing import Call, route
from entities.runtime import diagnosis
from entities.tools.hooks import Reason


@dataclass(frozen=True, slots=True)
class Why:
    id: str
    reasons: list[Reason]


@route("GET", "/api/entities/{id}/why")
async def why(call: Call) -> Why:
    """What holds an Entity up, if anything. This does not wake it."""
    return Why(call.entity, await call.site.store.read(diagnosis.reasons, call.entity, call.site.clock()))
