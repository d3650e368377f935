"""Making people, and linking their tokens and chat accounts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field, StringConstraints

from entities.api.routing import Call, Name, Pattern, Shape, route
from entities.base.errors import Conflict, NotFound, UserError
from entities.base.manifests import registry
from entities.base.origin import KEPT_PREFIXES, Role
from entities.config.timezone import ZoneName
from entities.runtime.revoking import end_lapsed_work
from entities.store import people
from entities.store.database import Tx
from entities.store.patterns import like
from entities.store.people import Person
from entities.tools.hooks import ON_LINK

Label = Annotated[Name, StringConstraints(strip_whitespace=True)]


class PersonEdit(Shape):
    """What is left out stays as it is."""

    name: Label | None = None
    role: Role | None = None
    timezone: ZoneName | None = None
    approves: list[Pattern] | None = Field(
        None, max_length=1000, description="For a member: Entities, or patterns."
    )


class NewPerson(Shape):
    name: Label
    role: Role = "guest"
    timezone: ZoneName | None = None
    approves: list[Pattern] = Field([], max_length=1000)


class Account(Shape):
    account: Name = Field(description="Such as `token:ID`, `slack:U012AB` or `telegram:7`.")


class Seeking(Shape):
    search: Name | None = Field(None, description="Part of an id or a name.")
    after: Name | None = Field(None, description="The last id of the page before.")
    limit: int = Field(1000, ge=1, le=1000)


@dataclass(frozen=True, slots=True)
class People:
    people: list[Person]


@route("GET", "/api/people")
async def list_people(call: Call, query: Seeking) -> People:
    """Everyone with a role, a name or a zone, in order of id."""
    sql = (
        "SELECT * FROM people WHERE id > ? AND LOWER(id || ' ' || COALESCE(label, name, '')) LIKE LOWER(?) ESCAPE '!'"
        " ORDER BY id LIMIT ?"
    )
    given = query.after or "", f"%{like(query.search or '')}%", query.limit
    return People(
        await call.site.store.read(lambda tx: [people.of_row(tx, row) for row in tx.all(sql, *given)])
    )


@route("POST", "/api/people", status=201)
async def create_person(call: Call, body: NewPerson) -> Person:
    """They can speak once a token or a chat account is linked to them."""

    def create(tx: Tx) -> Person:
        tx.lock(people.LOCK)
        if people.find(tx, body.name):
            raise Conflict(f"There is already a person called {body.name!r}.")
        made = people.create(tx, body.name, body.role)
        return people.change(tx, made, replace(made, timezone=body.timezone, approves=tuple(body.approves)))

    return await call.site.store.write(create)


@route("PATCH", "/api/people/{person}")
async def change_person(call: Call, body: PersonEdit) -> Person:
    """A new role holds at once for all their tokens and accounts. Work that has rights which they lose is ended."""

    def change(tx: Tx, old: Person) -> None:
        new = replace(old, **body.model_dump(exclude_none=True, exclude={"approves"}))
        kept = old.approves if new.role == "member" else ()
        people.change(tx, old, replace(new, approves=kept if body.approves is None else tuple(body.approves)))

    return await _change(call, change)


@route("POST", "/api/people/{person}/accounts")
async def link_account(call: Call, body: Account) -> Person:
    """From now on it speaks as this person, in their role. What was remembered of it becomes theirs."""

    def link(tx: Tx, person: Person) -> None:
        kind, _, id = body.account.partition(":")
        if body.account.startswith(KEPT_PREFIXES):
            if not ((known := people.get(tx, body.account)) and known.role):
                raise NotFound(f"There is no {body.account}. `populace token list` has the tokens' ids.")
        elif kind not in registry().people or not (id.isascii() and id.isalnum()):
            kinds = ", ".join(f"{each}:ID" for each in ("token", *registry().people))
            raise UserError(f"An account is one of {kinds}.")
        for account in people.link(tx, person, body.account):
            for on_link in ON_LINK.every():
                on_link(tx, account, person.id)

    return await _change(call, link)


@route("DELETE", "/api/people/{person}/accounts/{account}")
async def unlink_account(call: Call) -> Person:
    """The chat account is its own person again, and its work ends. What was remembered stays with this one."""
    return await _change(
        call, lambda tx, person: people.unlink(tx, person, call.request.match_info["account"])
    )


async def _change(call: Call, change: Callable[[Tx, Person], None]) -> Person:
    def write(tx: Tx) -> tuple[Person, set[str]]:
        tx.lock(people.LOCK)
        change(tx, person := people.require(tx, call.request.match_info["person"]))
        return people.require(tx, person.id), end_lapsed_work(tx, call.site.clock())

    person, ended = await call.site.store.write(write)
    for actor in ended:
        call.site.fleet.nudge(actor)
    return person
