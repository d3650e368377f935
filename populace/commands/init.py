import shlex
from pathlib import Path
from typing import Annotated

import typer

from entities.catalog.starter import write_starter


def command(folder: Annotated[Path, typer.Argument(help="Made if need be.")] = Path()) -> None:
    """Write a commented starter folder. Nothing is overwritten."""
    for file, written in write_starter(folder):
        typer.echo(f"wrote {file}" if written else f"kept  {file}, which exists")
    typer.echo(f"Next: populace up {shlex.quote(str(folder))} --chat")
