import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from populace.client import Client
from populace.terminal import AsJson, EntityId, plain, print_json


def command(
    entity: EntityId,
    text: Annotated[str, typer.Argument(help="The message, or - to read it from standard input.")],
    conversation: Annotated[str, typer.Option(help="Each conversation has its own history.")] = "main",
    person: Annotated[str | None, typer.Option(help="Speak for this person, with a guest's rights.")] = None,
    image: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="Attach a picture.")
    ] = None,
    wait: Annotated[float | None, typer.Option(min=0, help="Stop waiting after this many seconds.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one message and print the reply. Exits with 1 unless the turn ended well."""
    with Client() as client:
        message = sys.stdin.read() if text == "-" else text
        answer = client.send(
            entity, message, conversation=conversation, person=person, images=image or (), wait=wait
        )
    if as_json:
        print_json(asdict(answer))
    elif answer.reply:
        print(plain(answer.reply))
    if answer.status != "done":
        print(plain(f"populace: message {answer.id}: {answer.status}. {answer.error or ''}"), file=sys.stderr)
        raise typer.Exit(1)
