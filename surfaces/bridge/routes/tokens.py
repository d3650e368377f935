"""Issuing and revoking tokens."""

from dataclasses import dataclass

from pydantic import Field, model_validator

from entities.api.routing import Call, Name, Pattern, Shape, route
from entities.base.origin import Role
from entities.runtime.revoking import end_lapsed_work
from entities.store import tokens
from entities.store.database import Tx
from entities.store.tokens import Token


class NewToken(Shape):
    name: Name
    role: Role
    entities: list[Pattern] = Field([], max_length=1000, description="Ids, or patterns such as npc-*.")
    expires_in: float | None = Field(None, gt=0, description="Seconds.")
    messages_per_minute: int | None = Field(None, ge=1, le=1_000_000)

    @model_validator(mode="after")
    def _operators_reach_everything(self) -> "NewToken":
        if self.role == "operator" and self.entities not in ([], ["*"]):
            raise ValueError("an Operator's token reaches every Entity, so it takes no list of entities")
        return self


@dataclass(frozen=True, slots=True)
class Issued:
    id: str
    token: str


@dataclass(frozen=True, slots=True)
class Tokens:
    tokens: list[Token]


@route("POST", "/api/tokens", status=201)
async def create_token(call: Call, body: NewToken) -> Issued:
    """The token is shown this once."""
    now = call.site.clock()
    expires_at = now + body.expires_in if body.expires_in else None
    token = Token(
        tokens.new_id(), body.name, body.role, tuple(body.entities), body.messages_per_minute, expires_at
    )
    return Issued(token.id, await call.site.store.write(tokens.issue, token, now))


@route("GET", "/api/tokens")
async def list_tokens(call: Call) -> Tokens:
    """Every token but the fleet's own."""
    return Tokens(await call.site.store.read(tokens.every))


@route("DELETE", "/api/tokens/{token}")
async def revoke_token(call: Call) -> dict[str, str]:
    """The token fails from its next request, and its open WebSockets close. Its routines, goals and turns end."""
    id = call.request.match_info["token"]

    def revoke(tx: Tx) -> set[str]:
        tokens.revoke(tx, id)
        return end_lapsed_work(tx, call.site.clock())

    for actor in await call.site.store.write(revoke):
        call.site.fleet.nudge(actor)
    return {"id": id}
