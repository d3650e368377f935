"""Answering the calls that wait for an Operator."""

from dataclasses import dataclass
from typing import Literal

from entities.api.routing import Call, Shape, route
from entities.store import approvals
from entities.store.approvals import Decision, Question


class Verdict(Shape):
    decision: Literal["approve", "deny"]


@dataclass(frozen=True, slots=True)
class Approvals:
    approvals: list[Question]


@dataclass(frozen=True, slots=True)
class Decided:
    id: str
    status: Decision


@route("GET", "/api/approvals")
async def list_approvals(call: Call) -> Approvals:
    """The open questions, oldest first."""
    return Approvals(await call.site.store.read(approvals.pending, call.site.clock()))


@route("POST", "/api/approvals/{approval}")
async def decide_approval(call: Call, body: Verdict) -> Decided:
    """The same decision again changes nothing. Any other, or one that comes too late, gets 409."""
    id = call.request.match_info["approval"]
    decision: Decision = "approved" if body.decision == "approve" else "denied"
    actor = await call.site.store.write(approvals.decide, id, decision, call.token.person, call.site.clock())
    call.site.fleet.nudge(actor)
    return Decided(id, decision)
