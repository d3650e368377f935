"""Asking why an Entity is silent."""

from dataclasses import dataclass

from entities.api.routing import Call, route
from entities.runtime import diagnosis
from entities.tools.hooks import Reason


@dataclass(frozen=True, slots=True)
class Why:
    id: str
    reasons: list[Reason]
    place: str
    """Where it runs, and why."""


@dataclass(frozen=True, slots=True)
class Queue:
    notice: str | None


@route("GET", "/api/entities/{id}/why")
async def why(call: Call) -> Why:
    """What holds an Entity up, if anything. This does not wake it."""
    id, now = call.entity, call.site.clock()
    return await call.site.store.read(
        lambda tx: Why(id, diagnosis.reasons(tx, id, now), diagnosis.place(tx, id, now))
    )


@route("GET", "/api/queue")
async def get_queue(call: Call) -> Queue:
    """Has a notice while Entities wait for a place or a process."""
    return Queue(await call.site.store.read(diagnosis.queue, call.site.clock()))
