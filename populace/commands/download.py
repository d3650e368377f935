from pathlib import Path
from typing import Annotated

import typer

from entities.base.attachments import plain_name
from entities.base.errors import NotFound
from entities.cli.client import Client, entity_path
from entities.cli.saving import destination, staged
from entities.cli.terminal import EntityId, plain


def command(
    entity: EntityId,
    event: Annotated[int, typer.Argument(min=1, help="The event's number, as `populace log` shows it.")],
    out: Annotated[Path, typer.Option(exists=True, file_okay=False, help="The folder to save in.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace a file of the same name.")] = False,
) -> None:
    """Save the files that came with a message."""
    with Client() as client:
        params = {"after": event - 1, "limit": 1}
        found = client.request("GET", entity_path(entity, "events"), params=params)["events"]
        if not (files := [file for one in found if one["seq"] == event for file in one.get("files", ())]):
            raise NotFound(f"Event {event} of {entity} has no files.")
        for file in files:
            path = destination(out, plain_name(file["name"]), force=force)
            with staged(path) as partial, partial.open("wb") as target:
                client.download(entity_path(entity, "events", str(event), "files", file["id"]), target)
            print(plain(str(path)))
