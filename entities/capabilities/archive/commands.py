"""`populace export` and `populace import`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from entities.base.errors import UserError
from entities.base.home import Home
from entities.cli.client import Client, entity_path
from entities.cli.saving import destination, staged
from entities.cli.terminal import AsJson, EntityId, one_line, print_json


def export_entity(
    entity: EntityId,
    file: Annotated[Path | None, typer.Argument(help="Default: ID.populace.zip")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The same as FILE.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write an Entity's declaration, history, memory, timers, goals and files to one archive, without secrets."""
    from entities.capabilities.archive.export import export
    from entities.capabilities.archive.format import Summary, opened, read_manifest
    from entities.cli.stopped import is_stopped, with_store

    home = Home.of(os.environ)
    path = destination(file or output, f"{entity}.populace.zip", force=force)
    with staged(path) as partial:
        if not is_stopped(home):
            with Client() as client, partial.open("wb") as target:
                client.download(entity_path(entity, "export"), target)
        elif home.read("fleet"):
            with_store(home, lambda store, secrets: export(store, home, secrets, os.environ, entity, partial))
        else:
            raise UserError(f"No fleet was started from {home.root}. Set POPULACE_HOME or POPULACE_URL.")
        with opened(partial) as archive:
            summary = Summary.of(read_manifest(archive), [])
    if as_json:
        return print_json(summary.model_dump() | {"path": str(path)})
    for note in summary.notes:
        print(f"note: {one_line(note, 4000)}")
    print(f"Exported {summary.id} to {path} ({summary.line()}).")


def import_entity(
    file: Annotated[Path, typer.Argument(help="An archive from `populace export`.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Erase the Entity that has this id, with its history and files.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring an exported Entity into this fleet, where it carries on. All of it is imported, or nothing."""
    from entities.capabilities.archive.format import Summary, opened, read_manifest
    from entities.capabilities.archive.restore import restore
    from entities.cli.stopped import is_stopped, with_store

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


COMMANDS = {"export": export_entity, "import": import_entity}
