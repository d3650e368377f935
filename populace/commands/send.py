import math
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from entities.cli.client import Client, Reply, entity_path
from entities.cli.terminal import AsJson, EntityId, plain, print_json

POLL_SECONDS = 3.0


def _why_waiting(answer: Reply[Any]) -> str | None:
    return answer.error or (
        "It waits for an Operator: see `populace approvals`." if answer.status == "waiting" else None
    )


def _files(
    client: Client, entity: str, answer: Reply[Any], conversation: str, person: str | None
) -> Iterator[dict[str, Any]]:
    """Those that the turn sent. Its notices, as of a file that was not read, are printed on the way."""
    params = {"conversation": conversation, "person": person, "newest": True, "limit": 1000}
    for event in client.request("GET", entity_path(entity, "events"), params=params)["events"]:
        if event["turn"] == answer.id and event["type"] == "notice":
            print(plain(f"populace: {event['text']}"), file=sys.stderr)
        if event["turn"] == answer.id and event["type"] == "said":
            yield from (file | {"event": event["seq"]} for file in event["files"])


def command(
    entity: EntityId,
    text: Annotated[str, typer.Argument(help="The message, or - to read it from standard input.")],
    conversation: Annotated[str, typer.Option(help="Each conversation has its own history.")] = "main",
    person: Annotated[str | None, typer.Option(help="Speak for this person, with a guest's rights.")] = None,
    name: Annotated[str | None, typer.Option(help="What the Entity calls the person, from now on.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The person's zone, from now on.")] = None,
    image: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="Attach a picture.")
    ] = None,
    file: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="Attach a file.")
    ] = None,
    wait: Annotated[float | None, typer.Option(min=0, help="Stop waiting after this many seconds.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one message and print the reply. Exits with 1 unless the turn ended well."""
    with Client() as client:
        message = sys.stdin.read() if text == "-" else text
        deadline = time.monotonic() + (math.inf if wait is None else wait)
        answer = client.send(
            *(entity, message),
            conversation=conversation,
            person=person,
            name=name,
            timezone=timezone,
            images=image or (),
            files=file or (),
            wait=min(POLL_SECONDS, POLL_SECONDS if wait is None else wait),
        )
        told = None
        while not answer.ended and (left := deadline - time.monotonic()) > 0:
            if (reason := _why_waiting(answer)) and reason != told:
                print(plain(f"populace: {reason}"), file=sys.stderr, flush=True)
                told = reason
            answer = client.wait(entity, answer.id, person=person, seconds=min(left, POLL_SECONDS))
        files = list(_files(client, entity, answer, conversation, person))
    if as_json:
        print_json(asdict(answer) | {"files": files})
    else:
        saving = (
            f"[{each['name']}] Save it with: populace download {entity} {each['event']}" for each in files
        )
        print(*(plain(line) + "\n" for line in (answer.reply, *saving) if line), sep="", end="")
    if answer.status != "done":
        print(plain(f"populace: message {answer.id}: {answer.status}. {answer.error or ''}"), file=sys.stderr)
        raise typer.Exit(1)
