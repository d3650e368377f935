from typing import Annotated

import typer

from entities.cli.client import Client, entity_path


def command(
    entity: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: the whole fleet.")] = None,
) -> None:
    """Switch inference off. Messages wait, and coding goals are paused."""
    with Client() as client:
        switched = client.request("POST", "/api/pause" if entity is None else entity_path(entity, "pause"))
    print(f"{entity or 'The fleet'} is paused.")
    for goal in switched["goals"]:
        print(f"Goal {goal} pauses once the tool that it is running returns.")
