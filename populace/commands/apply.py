from pathlib import Path
from typing import Annotated

import typer

from entities.catalog.changes import Changes
from entities.config.files import load
from populace.client import Client


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files and folders.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the difference and change nothing.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the Entities that came from files and are not in these.")
    ] = False,
) -> None:
    """Change the running fleet to match the files, and print the difference. All files or none."""
    bundle = load(paths, Path.cwd())
    options = {"prune": prune, "dry_run": dry_run}
    with Client() as client:
        answer = client.request("POST", "/api/apply", params=options, json=bundle.model_dump())
    typer.echo("\n".join(Changes.model_validate(answer).lines()))
