"""`populace recordings`"""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from entities.cli.client import Client, entity_path
from entities.cli.saving import destination, staged
from entities.cli.terminal import AsJson, EntityId, one_line, plain, print_json, print_table

command = typer.Typer(help="List, read, export and resume an Entity's recordings.", no_args_is_help=True)

Number = Annotated[int, typer.Argument(metavar="RECORDING", help="Its number.")]
SnapshotId = Annotated[int, typer.Argument(metavar="SNAPSHOT", help="Its number.")]


@command.command("list")
def list_(entity: EntityId, as_json: AsJson = False) -> None:
    """List its recordings, the newest first."""
    with Client() as client:
        listed = client.request("GET", _path(entity))
    if as_json:
        return print_json(listed)
    if not listed["recordings"]:
        return print(f"{entity} has no recordings. Set `session_recorder.enabled: true` for it.")
    rows = (
        (
            row["number"],
            _when(row["began_at"]),
            _when(row["ended_at"]) or "running",
            row["events"],
            row["file"],
        )
        for row in listed["recordings"]
    )
    print_table(["RECORDING", "BEGAN", "ENDED", "EVENTS", "FILE"], rows)


@command.command()
def events(entity: EntityId, number: Number, as_json: AsJson = False) -> None:
    """Print a recording's timeline."""
    if as_json:
        return print_json({"events": list(_pages(entity, number, "events"))})
    for event in _pages(entity, number, "events"):
        data = one_line(json.dumps(event["data"], ensure_ascii=False), 200)
        print(f"{event['seq']:>6}  {_when(event['timestamp_ns'] / 1e9)}  {event['event_type']:<17}  {data}")


@command.command()
def snapshots(entity: EntityId, number: Number, as_json: AsJson = False) -> None:
    """List a recording's snapshots, one for each turn."""
    found = list(_pages(entity, number, "snapshots"))
    if as_json:
        return print_json({"snapshots": found})
    rows = (
        (
            *(row["snapshot_id"], _when(row["timestamp"]), row["owner"], row["conversation"]),
            *(one_line(row["last_query"], 60), one_line(row["error"] or row["last_result"], 60)),
        )
        for row in found
    )
    print_table(["SNAPSHOT", "AT", "OWNER", "CONVERSATION", "MESSAGE", "ANSWER"], rows)


@command.command()
def replay(entity: EntityId, number: Number, snapshot: SnapshotId, as_json: AsJson = False) -> None:
    """Print the conversation as the model would read it at a snapshot. This changes nothing."""
    with Client() as client:
        preview = client.request("GET", _path(entity, number, "snapshots", snapshot))
    if as_json:
        return print_json(preview)
    for message in preview["messages"]:
        calls = [f"→ {call['name']} {call['arguments']}" for call in message.get("calls", ())]
        print(plain(f"{message.get('tool', message['role'])}: {' '.join([message['text'], *calls]).strip()}"))


@command.command()
def resume(
    entity: EntityId,
    number: Number,
    snapshot: SnapshotId,
    conversation: Annotated[str | None, typer.Option(help="A name that is not in use.")] = None,
    person: Annotated[str | None, typer.Option(help="Whose it becomes. Default: yours.")] = None,
    as_json: AsJson = False,
) -> None:
    """Begin a new conversation with a snapshot's history."""
    with Client() as client:
        path = _path(entity, number, "snapshots", snapshot, "resume")
        resumed = client.request("POST", path, json={"conversation": conversation, "person": person})
    if as_json:
        return print_json(resumed)
    state = "goes on" if resumed["status"] == "done" else f"is {resumed['status']}, to go on"
    print(f"The conversation {resumed['conversation']} {state} from snapshot {snapshot}.")


@command.command()
def save(entity: EntityId, as_json: AsJson = False) -> None:
    """End the running recording, save its ZIP in the Entity's folder, and begin the next."""
    with Client() as client:
        saved = client.request("POST", _path(entity))
    if as_json:
        return print_json(saved)
    print(f"Saved recording {saved['number']} as entities/{entity}/{saved['file']} in the fleet's home.")


@command.command()
def export(
    entity: EntityId,
    number: Number,
    file: Annotated[Path | None, typer.Argument(help="Default: ID-recording-N.zip")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Download a recording's ZIP. A running recording goes on."""
    path = destination(file, f"{entity}-recording-{number}.zip", force=force)
    with staged(path) as partial, Client() as client, partial.open("wb") as target:
        client.download(_path(entity, number, "zip"), target)
    print(f"Exported recording {number} of {entity} to {path}.")


def _path(entity: str, *rest: object) -> str:
    return entity_path(entity, "recordings", *map(str, rest))


def _pages(entity: str, number: int, kind: str) -> Iterator[dict[str, Any]]:
    with Client() as client:
        after = 0
        while after is not None:
            page = client.request("GET", _path(entity, number, kind), params={"after": after, "limit": 500})
            yield from page[kind]
            after = page["next"]


def _when(seconds: float | None) -> str:
    return "" if seconds is None else f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S}"


COMMANDS = {"recordings": command}
