from typing import Annotated

import typer

from entities.cli.client import Client
from entities.cli.terminal import EntityId


def command(
    entity: EntityId,
    purge: Annotated[bool, typer.Option("--purge", help="Erase its data too, for good.")] = False,
) -> None:
    """Delete an Entity. Its data stays until it is purged; `populace status --deleted` lists those."""
    with Client() as client:
        client.delete(entity, purge=purge)
    print(f"{entity} is erased." if purge else f"{entity} is deleted, and its data is kept.")
