from typing import Annotated, Any

import typer

from entities.cli.client import Client
from entities.cli.connection import given
from entities.cli.shapes import Person
from entities.cli.terminal import AsJson, print_json, print_table
from populace.commands.token import Role

command = typer.Typer(help="List, add and change people, and link their tokens and chat accounts.")

Who = Annotated[str, typer.Argument(metavar="PERSON", help="A name or an id.")]
Account = Annotated[str, typer.Argument(help="Such as slack:U012AB, telegram:7 or token:ID.")]
ItsRole = Annotated[Role | None, typer.Option(case_sensitive=False)]
Zone = Annotated[str | None, typer.Option(help="Such as Europe/Berlin.")]
Approves = Annotated[
    list[str] | None,
    typer.Option(help="An Entity or a pattern on which this member approves; '' for none. Repeatable."),
]


def _show(*people: Person) -> None:
    rows = (
        (
            each["name"],
            each["role"],
            each["timezone"],
            " ".join(each["approves"]),
            " ".join(each["accounts"]),
            each["id"],
        )
        for each in people
    )
    print_table(["NAME", "ROLE", "ZONE", "APPROVES", "ACCOUNTS", "ID"], rows)


def _fields(approves: list[str] | None, **others: Any) -> Any:
    return given(others | {"approves": approves and list(filter(None, approves))})


@command.callback(invoke_without_command=True)
def list_(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        with Client() as client:
            people = sorted(client.people(), key=lambda each: each["name"].casefold())
        print_json({"people": people}) if as_json else _show(*people)


@command.command()
def add(name: str, role: ItsRole = None, timezone: Zone = None, approves: Approves = None) -> None:
    """Make a person. They can speak once they have a token or a linked chat account."""
    with Client() as client:
        _show(client.create_person(**_fields(approves, name=name, role=role, timezone=timezone)))


@command.command("set")
def set_(
    person: Who,
    name: str | None = None,
    role: ItsRole = None,
    timezone: Zone = None,
    approves: Approves = None,
) -> None:
    """Change a person. What is left out stays as it is."""
    with Client() as client:
        _show(client.change_person(person, **_fields(approves, name=name, role=role, timezone=timezone)))


@command.command()
def link(person: Who, account: Account) -> None:
    """Have a token or a chat account speak as this person, with their role and their memory."""
    with Client() as client:
        _show(client.link_account(person, account=account))


@command.command()
def unlink(person: Who, account: Account) -> None:
    """Make a chat account its own person again."""
    with Client() as client:
        _show(client.unlink_account(person, account))
