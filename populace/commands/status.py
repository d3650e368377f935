from typing import Annotated

import typer

from populace.client import Client
from populace.terminal import AsJson, print_json, print_table


def command(
    entity: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show only this Entity.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the Entities, and which of them are awake."""
    with Client() as client:
        rows = [client.entity(entity)] if entity else list(client.entities())
    if as_json:
        return print_json({"entities": rows, "total": len(rows)})
    print_table(
        ["ID", "NAME", "STATE", "INBOX", "EPOCH", "NODE", "PID"],
        (
            (row["id"], row["name"], row["state"] + ", paused" * row["paused"], *map(row.get, _NUMBERS))
            for row in rows
        ),
    )
    print(f"{sum(row['state'] == 'awake' for row in rows)} of {len(rows)} awake at {client.url}")


_NUMBERS = ("inbox", "epoch", "node_ip", "pid")
