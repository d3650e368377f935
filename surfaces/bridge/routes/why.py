"""Asking why an Entity is silent."""

from dataclasses import dataclass

from entities import silence
from surfaces.bridge.routing import Call, route


@dataclass(frozen=True, slots=True)
class Why:
    id: str
    reasons: list[silence.Reason]


@route("GET", "/api/entities/{id}/why")
async def why(call: Call) -> Why:
    """What holds an Entity up, if anything. This does not wake it."""
    return Why(call.entity, await call.site.store.read(silence.reasons, call.entity, call.site.clock()))


ROUTES = [why]
