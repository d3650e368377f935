"""Switching inference off and on, for an Entity or the fleet."""

from dataclasses import dataclass

from entities.goals import orders, rows
from entities.goals.rows import coder_actor
from entities.placement import takes_a_place
from entities.store import actors, inbox
from entities.store.database import Tx
from surfaces.bridge.routing import Call, route
from surfaces.messages import require_entity


@dataclass(frozen=True, slots=True)
class Switched:
    paused: bool
    """An Entity stays paused for as long as the fleet is."""
    goals: list[str]
    """The goals that a pause stopped, or that a resume leaves paused. Each needs a resume of its own."""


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
        if paused:
            goals = orders.pause_all(tx, entity, "Inference was paused.", call.site.clock())
        else:
            goals = rows.headings(tx, entity, ["paused", "pausing"])
        if entity:
            tx.run("UPDATE entities SET paused = ? WHERE id = ?", int(paused), entity)
        else:
            tx.run("UPDATE fleet SET paused = ?", int(paused))
        awake = {row["name"] for row in actors.awake(tx)}
        concerned = awake.intersection(actors.of_entity(entity)) if entity else awake
        now_paused = inbox.is_paused(tx, entity) if entity else paused
        coders = {coder_actor(goal.entity) for goal in goals if paused}
        return Switched(now_paused, [goal.task_id for goal in goals]), concerned | coders

    switched, concerned = await call.site.store.write(switch)
    for actor in sorted(filter(takes_a_place, concerned)):
        call.site.fleet.nudge(actor)
    return switched


ROUTES = [pause_fleet, resume_fleet, pause_entity, resume_entity]
