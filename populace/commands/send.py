import math
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from entities.cli.client import Client, Reply
from entities.cli.terminal import AsJson, EntityId, plain, print_json

POLL_SECONDS = 3.0


def _why_waiting(answer: Reply) -> str | None:
    return answer.error or (
        "It waits for an Operator: see `populace approvals`." if answer.status == "waiting" else None
    )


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
            wait=min(POLL_SECONDS, POLL_SECONDS if wait is None else wait),
        )
        told = None
        while not answer.ended and (left := deadline - time.monotonic()) > 0:
            if (reason := _why_waiting(answer)) and reason != told:
                print(plain(f"populace: {reason}"), file=sys.stderr, flush=True)
                told = reason
            answer = client.wait(entity, answer.id, person=person, seconds=min(left, POLL_SECONDS))
    if as_json:
        print_json(asdict(answer))
    elif answer.reply:
        print(plain(answer.reply))
    if answer.status != "done":
        print(plain(f"populace: message {answer.id}: {answer.status}. {answer.error or ''}"), file=sys.stderr)
        raise typer.Exit(1)
