import sys
import time
from enum import StrEnum
from typing import Annotated
from urllib.parse import quote

import typer

from entities.cli.client import Client, PopulaceError
from entities.cli.shapes import Person
from entities.cli.terminal import AsJson, print_json, print_table

command = typer.Typer(help="Create, list, rotate and revoke tokens.", no_args_is_help=True)


class Role(StrEnum):
    operator = "operator"
    member = "member"
    player = "player"
    guest = "guest"


@command.command()
def create(
    name: Annotated[
        str | None, typer.Argument(help="Whom or what the token is for. Default: its person.")
    ] = None,
    role: Annotated[
        Role | None, typer.Option(case_sensitive=False, help="Default: its person's, or guest.")
    ] = None,
    person: Annotated[
        str | None, typer.Option(help="Whose it is, by name or id. A new name makes a person.")
    ] = None,
    entity: Annotated[
        list[str] | None, typer.Option(help="An id, or a pattern such as 'npc-*'. Repeatable.")
    ] = None,
    expires_in: Annotated[float | None, typer.Option(help="Seconds.")] = None,
    messages_per_minute: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. It can't be shown again."""
    if not (name or person):
        raise typer.BadParameter("give a name, or --person", param_hint="NAME")
    limits = {"expires_in": expires_in, "messages_per_minute": messages_per_minute}
    with Client() as client:
        if role != Role.operator and not entity and not (person and _has_reach(client, person)):
            raise typer.BadParameter("say which Entities it reaches, or '*' for all", param_hint="--entity")
        body = {"name": name or person, "person": person, "role": role, "entities": entity or []} | limits
        is_new = person and not _called(client, person)
        issued = client.request("POST", "/api/tokens", json=body)
        if is_new:
            print(f"{person} is a new person: {issued['person']}.", file=sys.stderr)
        for id in [each for each in entity or [] if not {*each} & {*"*?["} and not _exists(client, each)]:
            print(f"There is no Entity {id!r} yet.", file=sys.stderr)
    print_json(issued) if as_json else print(issued["token"])


def _has_reach(client: Client, person: str) -> bool:
    """Whether a new token of theirs has Entities to take over."""
    holders = {token["person"] for token in client.list_tokens()["tokens"]}
    return any(each["id"] in holders or each["role"] == "operator" for each in _called(client, person))


def _called(client: Client, person: str) -> list[Person]:
    found = client.list_people(search=person)["people"]
    return [each for each in found if person.lower() in (each["id"], each["name"].lower(), *each["accounts"])]


def _exists(client: Client, entity: str) -> bool:
    try:
        return bool(client.get_entity(entity))
    except PopulaceError:
        return False


@command.command()
def rotate(id: Annotated[str, typer.Argument(help="As `populace token list` shows it.")]) -> None:
    """Print a new secret for a token. The old one fails from now on, and its routines and goals go on."""
    with Client() as client:
        print(client.rotate_token(id)["token"])


@command.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the tokens."""
    with Client() as client:
        listed = client.request("GET", "/api/tokens")
        names = {each["id"]: each["name"] for each in client.people()}
    if as_json:
        return print_json(listed)
    rows = (
        (
            row["id"],
            row["name"],
            names.get(row["person"], row["person"]),
            row["role"],
            " ".join(row["entities"]),
            row["expires_at"] and time.ctime(row["expires_at"]),
        )
        for row in listed["tokens"]
    )
    print_table(["ID", "NAME", "PERSON", "ROLE", "ENTITIES", "EXPIRES"], rows)


@command.command()
def revoke(id: Annotated[str, typer.Argument(help="As `populace token list` shows it.")]) -> None:
    """Make a token fail from now on."""
    with Client() as client:
        client.request("DELETE", f"/api/tokens/{quote(id, safe='')}")
    print(f"Revoked {id}.")
