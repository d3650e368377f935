from typing import Annotated

import typer

from entities.cli.client import Client
from entities.cli.terminal import EntityId, plain


def command(
    entity: EntityId, revision: Annotated[int, typer.Argument(help="As `populace history` shows it.")]
) -> None:
    """Give an Entity an earlier revision's declaration and grants. Its files, history and memories stay as they are."""
    with Client() as client:
        now = client.roll_back(entity, revision=revision)
    print(plain(f"{entity} is at revision {now['number']}, which is the same as {revision}."))
