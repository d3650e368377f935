"""Answering the calls that wait for an Operator."""

from dataclasses import dataclass
from typing import Literal

from entities.api.routing import Call, Shape, route
from entities.store import approvals, people
from entities.store.approvals import Decision, Question
from entities.store.database import Tx


class Verdict(Shape):
    decision: Literal["approve", "deny"]


@dataclass(frozen=True, slots=True)
class Approvals:
    approvals: list[Question]


@dataclass(frozen=True, slots=True)
class Decided:
    id: str
    status: Decision


@route("GET", "/api/approvals", "member")
async def list_approvals(call: Call) -> Approvals:
    """The open questions that the caller may decide, oldest first."""

    def read(tx: Tx) -> list[Question]:
        reached = (
            each for each in approvals.pending(tx, call.site.clock()) if call.token.reaches(each.entity)
        )
        return [
            each for each in reached if people.may_approve(tx, call.token.origin(), each.entity, each.person)
        ]

    return Approvals(await call.site.store.read(read))


@route("POST", "/api/approvals/{approval}", "member")
async def decide_approval(call: Call, body: Verdict) -> Decided:
    """The same decision again changes nothing. Any other, or one that comes too late, gets 409."""
    id = call.request.match_info["approval"]
    decision: Decision = "approved" if body.decision == "approve" else "denied"

    def decide(tx: Tx) -> str:
        if entity := tx.value("SELECT entity FROM approvals WHERE id = ?", id):
            call.reach(entity)
        return approvals.decide(tx, id, decision, call.token.origin(), call.site.clock())

    call.site.fleet.nudge(await call.site.store.write(decide))
    return Decided(id, decision)
