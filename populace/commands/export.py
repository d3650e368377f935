import os
from pathlib import Path
from typing import Annotated

import typer

from entities.errors import UserError
from entities.home import Home
from populace.client import Client, entity_path
from populace.saving import destination, staged
from populace.terminal import AsJson, EntityId, one_line, print_json


def command(
    entity: EntityId,
    file: Annotated[Path | None, typer.Argument(help="Default: ID.populace.zip")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The same as FILE.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write an Entity's declaration, history, memory, timers, goals and files to one archive, without secrets."""
    from entities.archive.export import export
    from entities.archive.format import Summary, opened, read_manifest
    from populace.stopped import is_stopped, with_store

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
