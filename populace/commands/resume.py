from typing import Annotated

import typer

from entities.cli.client import Client, entity_path


def command(
    entity: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: the whole fleet.")] = None,
) -> None:
    """Switch inference on again. Each paused goal needs `populace goals resume`."""
    with Client() as client:
        switched = client.request("POST", "/api/resume" if entity is None else entity_path(entity, "resume"))
    if switched["paused"]:
        print(f"{entity} stays paused for as long as the fleet is: populace resume")
    else:
        print(f"{entity or 'The fleet'} is resumed.")
    for goal in switched["goals"]:
        print(f"A goal stays paused: populace goals resume {goal}")
