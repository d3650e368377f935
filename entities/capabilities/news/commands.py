from typing import Annotated

import typer

from entities.interface.commands import Client


def broadcast(
    text: str,
    entity: Annotated[
        list[str] | None, typer.Option(help="An id, or a pattern such as 'npc-*'. Default: all.")
    ] = None,
    reply: Annotated[bool, typer.Option("--reply", help="Wake them, and have each answer.")] = False,
) -> None:
    """Tell many Entities something, for all their conversations."""
    with Client() as client:
        told = client.broadcast(text, entity or ["*"], reply=reply)
    print(f"Told {told['told']:,}." + f" {told['asked']:,} will answer." * reply)


COMMANDS = {"broadcast": broadcast}
