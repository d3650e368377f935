import os
from pathlib import Path
from typing import Annotated

import typer

from entities.errors import UserError
from entities.home import Home
from populace.client import Client
from populace.terminal import AsJson, one_line, print_json


def command(
    file: Annotated[Path, typer.Argument(help="An archive from `populace export`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Erase the Entity that has this id, with its history and files.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring an exported Entity into this fleet, where it carries on. All of it is imported, or nothing."""
    from entities.archive.format import Summary, opened, read_manifest
    from entities.archive.restore import restore
    from populace.stopped import is_stopped, with_store

    home = Home.of(os.environ)
    try:
        with opened(file) as archive:  # before a long upload
            read_manifest(archive)
    except OSError as error:
        raise UserError(f"Can't read {file}: {error.strerror}.") from None
    if is_stopped(home):
        summary = with_store(
            home, lambda store, secrets: restore(store, home, secrets, file, replace=replace)
        )
        summary.notes.append(
            f"The fleet in {home.root} is not running. {summary.id} carries on when it starts."
        )
    else:
        with Client() as client, file.open("rb") as source:
            answer = client.request("POST", "/api/import", params={"replace": replace}, content=source)
        summary = Summary.model_validate(answer)
    if as_json:
        return print_json(summary.model_dump())
    for note in summary.notes:
        print(f"note: {one_line(note, 4000)}")
    print(f"Imported {summary.id} ({summary.line()}).")
