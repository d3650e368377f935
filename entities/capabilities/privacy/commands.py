"""`populace erase` and `populace export-person`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from entities.base.errors import UserError
from entities.base.home import Home
from entities.base.origin import OPERATOR
from entities.cli.client import Client
from entities.cli.connection import path_of
from entities.cli.saving import destination, staged
from entities.cli.terminal import one_line

PersonId = Annotated[
    str, typer.Argument(metavar="PERSON", help="Their id or an account, as `populace people` shows.")
]


def erase(
    person: PersonId,
    conversation: Annotated[str | None, typer.Option(help="Only this conversation of theirs.")] = None,
    entity: Annotated[str | None, typer.Option(help="Only from this Entity.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
) -> None:
    """Erase a person, or one conversation, from every Entity, for good."""
    from entities.cli.stopped import is_stopped, with_store

    if "" in (person, conversation, entity):
        raise UserError("An argument is empty, so nothing was erased.")
    what = f"the conversation {conversation!r} of {person}" if conversation else f"all data of {person}"
    what = one_line(f"{what} from {entity or 'every Entity'}", 600)
    if not yes and not (sys.stdin.isatty() and typer.confirm(f"Erase {what}? This can't be undone.")):
        raise UserError("Nothing was erased. Pass --yes to erase without being asked.")
    if is_stopped(home := _home()):
        from entities.capabilities.privacy import stopped

        with_store(
            home, lambda *its: stopped.erase(stopped.services(home, *its), person, conversation, entity)
        )
    else:
        with Client() as client:
            scope = {"conversation": conversation, "entity": entity, "wait": 0}
            found = client.request("DELETE", path_of("/api/people/{}", person), params=scope)
            while not found["done"]:
                found = client.request("GET", f"/api/erasures/{found['id']}", params={"wait": 5})
                if found["error"]:
                    raise UserError(f"The erasure is not done, and the fleet keeps trying. {found['error']}")
    print(f"Erased {what}.")


def export_person(
    person: PersonId,
    file: Annotated[Path | None, typer.Argument(help="Default: person.zip")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Write a person's conversations, memories and files, from every Entity, to one ZIP file."""
    from entities.cli.stopped import is_stopped, with_store

    with staged(path := destination(file, "person.zip", force=force)) as partial:
        if is_stopped(home := _home()):
            from entities.capabilities.privacy import exporting, stopped

            with_store(
                home, lambda *its: exporting.export(stopped.services(home, *its), person, partial, OPERATOR)
            )
        else:
            with Client() as client, partial.open("wb") as target:
                client.download(path_of("/api/people/{}/export", person), target)
    print(f"Exported {one_line(person)} to {path}.")


def _home() -> Home:
    home = Home.of(os.environ)
    if not (home.read("fleet") or os.environ.get("POPULACE_URL")):
        raise UserError(f"No fleet was started from {home.root}. Set POPULACE_HOME or POPULACE_URL.")
    return home


COMMANDS = {"erase": erase, "export-person": export_person}
