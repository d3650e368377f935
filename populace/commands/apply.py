from pathlib import Path
from typing import Annotated

import typer

from entities.catalog.changes import Changes
from entities.catalog.files import load
from entities.cli.client import Client
from entities.cli.terminal import Paths, Prune


def command(
    paths: Paths,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the difference and change nothing.")
    ] = False,
    prune: Prune = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Where a file and the console both changed a value, take the file's."),
    ] = False,
    restore: Annotated[
        bool, typer.Option("--restore", help="Bring back the deleted Entities that these files declare.")
    ] = False,
    rebase: Annotated[
        bool, typer.Option("--rebase", help="Start an older fleet's relative paths at the files' folder.")
    ] = False,
) -> None:
    """Change the running fleet to match the files, and print the difference. All files or none."""
    bundle = load(paths, Path.cwd())
    options = {"prune": prune, "dry_run": dry_run, "force": force, "restore": restore, "rebase": rebase}
    with Client() as client:
        answer = client.request("POST", "/api/apply", params=options, json=bundle.model_dump())
    typer.echo("\n".join(Changes.model_validate(answer).lines()))
