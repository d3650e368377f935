"""Issuing and revoking tokens."""

from dataclasses import dataclass

from pydantic import Field, model_validator

from entities.api.routing import Call, Name, Pattern, Shape, route
from entities.base.errors import Conflict
from entities.base.origin import TOKEN, Role
from entities.runtime.revoking import end_lapsed_work
from entities.store import people, tokens
from entities.store.database import Tx
from entities.store.tokens import Token


class NewToken(Shape):
    name: Name
    role: Role | None = Field(None, description="Default: its person's, or guest.")
    person: Name | None = Field(None, description="An id or a name. One who is not there yet is made.")
    entities: list[Pattern] = Field(
        [], max_length=1000, description="Ids or patterns. Default: as its person's last token."
    )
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
    person: str


@dataclass(frozen=True, slots=True)
class Tokens:
    tokens: list[Token]


@route("POST", "/api/tokens", status=201)
async def create_token(call: Call, body: NewToken) -> Issued:
    """The token is shown this once."""
    now = call.site.clock()
    expires_at = now + body.expires_in if body.expires_in else None

    def issue(tx: Tx) -> Issued:
        tx.lock(people.LOCK)
        id = tokens.new_id()
        if not (person := body.person and people.find(tx, body.person)):
            if body.person and ":" in body.person:
                people.require(tx, body.person)  # it is meant as an id
            person = people.create(
                tx, body.person or body.name, body.role or "guest", None if body.person else TOKEN + id
            )
        assert person.role
        if body.role not in (None, person.role):
            raise Conflict(
                f"{person.name} has the role {person.role}, and so have their tokens. Change it first."
            )
        entities = body.entities
        if not entities and person.role != "operator":
            entities = next(
                (list(each.entities) for each in reversed(tokens.every(tx)) if each.person == person.id), []
            )
        token = Token(
            id, body.name, person.id, person.role, tuple(entities), body.messages_per_minute, expires_at
        )
        if token.account != person.id:
            tx.run("INSERT INTO accounts (account, person) VALUES (?, ?)", token.account, person.id)
        return Issued(id, tokens.issue(tx, token, now), person.id)

    return await call.site.store.write(issue)


@route("POST", "/api/tokens/{token}/rotate")
async def rotate_token(call: Call) -> dict[str, str]:
    """Give it a new secret, which is shown this once. The old one fails from now on, and its work goes on."""
    id = call.request.match_info["token"]
    return {"id": id, "token": await call.site.store.write(tokens.rotate, id)}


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
