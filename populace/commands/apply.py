from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer

import populace
from entities.catalog.changes import Changes
from entities.config.files import load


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
    query = urlencode({"prune": prune, "dry_run": dry_run}).lower()
    answer = populace.Client().request("POST", f"/api/apply?{query}", json=bundle.model_dump())
    typer.echo("\n".join(Changes.model_validate(answer).lines()))
