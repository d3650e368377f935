"""Switching inference off and on, for an Entity or the fleet."""

from entities.api.routing import Call, route
from entities.runtime import pausing
from entities.runtime.pausing import Switched
from entities.store.database import Tx
from entities.store.declarations import require_entity


@route("POST", "/api/pause")
async def pause_fleet(call: Call) -> Switched:
    """No model call begins. Messages are accepted and wait, and every active goal is paused."""
    return await _switch(call, None, paused=True)


@route("POST", "/api/resume")
async def resume_fleet(call: Call) -> Switched:
    """Waiting messages are answered. Goals, and Entities that were paused one by one, stay paused."""
    return await _switch(call, None, paused=False)


@route("POST", "/api/entities/{id}/pause")
async def pause_entity(call: Call) -> Switched:
    """No model call begins. Messages are accepted and wait, and its active goals are paused."""
    return await _switch(call, call.entity, paused=True)


@route("POST", "/api/entities/{id}/resume")
async def resume_entity(call: Call) -> Switched:
    """Waiting messages are answered. Its goals stay paused."""
    return await _switch(call, call.entity, paused=False)


async def _switch(call: Call, entity: str | None, *, paused: bool) -> Switched:
    def switch(tx: Tx) -> tuple[Switched, set[str]]:
        if entity:
            require_entity(tx, entity)
        return pausing.switch(tx, entity, paused, call.site.clock())

    switched, concerned = await call.site.store.write(switch)
    for actor in sorted(concerned):
        call.site.fleet.nudge(actor)
    return switched
