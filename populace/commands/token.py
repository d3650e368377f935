import time
from enum import StrEnum
from typing import Annotated
from urllib.parse import quote

import typer

from entities.cli.client import Client
from entities.cli.terminal import AsJson, print_json, print_table

command = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


class Role(StrEnum):
    operator = "operator"
    player = "player"
    guest = "guest"


@command.command()
def create(
    name: Annotated[str, typer.Argument(help="Whom or what the token is for.")],
    role: Annotated[Role, typer.Option(case_sensitive=False)] = Role.guest,
    entity: Annotated[
        list[str] | None, typer.Option(help="An id, or a pattern such as 'npc-*'. Repeatable.")
    ] = None,
    expires_in: Annotated[float | None, typer.Option(help="Seconds.")] = None,
    messages_per_minute: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. It can't be shown again."""
    if role != Role.operator and not entity:
        raise typer.BadParameter("say which Entities it reaches, or '*' for all", param_hint="--entity")
    limits = {"expires_in": expires_in, "messages_per_minute": messages_per_minute}
    with Client() as client:
        body = {"name": name, "role": role, "entities": entity or []} | limits
        issued = client.request("POST", "/api/tokens", json=body)
    print_json(issued) if as_json else print(issued["token"])


@command.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the tokens."""
    with Client() as client:
        listed = client.request("GET", "/api/tokens")
    if as_json:
        return print_json(listed)
    rows = (
        (
            row["id"],
            row["name"],
            row["role"],
            " ".join(row["entities"]),
            row["expires_at"] and time.ctime(row["expires_at"]),
        )
        for row in listed["tokens"]
    )
    print_table(["ID", "NAME", "ROLE", "ENTITIES", "EXPIRES"], rows)


@command.command()
def revoke(id: Annotated[str, typer.Argument(help="As `populace token list` shows it.")]) -> None:
    """Make a token fail from now on."""
    with Client() as client:
        client.request("DELETE", f"/api/tokens/{quote(id, safe='')}")
    print(f"Revoked {id}.")
