import json
from urllib.parse import quote

import typer

from entities.cli.client import Client
from entities.cli.terminal import AsJson, print_json, print_table

command = typer.Typer(help="List the tool calls that wait for approval, and answer them.")


@command.callback(invoke_without_command=True)
def _default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_(as_json)


@command.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the open questions."""
    with Client() as client:
        listed = client.request("GET", "/api/approvals")
    if as_json:
        return print_json(listed)
    if not listed["approvals"]:
        return print("Nothing waits for approval.")
    rows = (
        (
            row["id"],
            row["entity"],
            f"{row['name']} ({row['role']})",
            row["tool"],
            json.dumps(row["arguments"]),
        )
        for row in listed["approvals"]
    )
    print_table(["ID", "ENTITY", "ASKED BY", "TOOL", "ARGUMENTS"], rows)


@command.command()
def approve(id: str) -> None:
    """Let the call run."""
    _decide(id, "approve")


@command.command()
def deny(id: str) -> None:
    """Refuse the call. The turn goes on without it."""
    _decide(id, "deny")


def _decide(id: str, decision: str) -> None:
    with Client() as client:
        decided = client.request("POST", f"/api/approvals/{quote(id, safe='')}", json={"decision": decision})
    print(f"{decided['id']} is {decided['status']}.")
