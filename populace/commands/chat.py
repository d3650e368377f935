from typing import Annotated

import typer

from entities.cli.client import Client
from entities.cli.terminal import EntityId


def command(
    entity: EntityId,
    conversation: Annotated[str, typer.Option(help="Each conversation has its own history.")] = "main",
) -> None:
    """Talk with an Entity. Ctrl-C stops a reply, and Ctrl-D leaves."""
    from populace.chat import Chat

    with Client() as client:
        Chat(client, entity, conversation).run()
