import json
import time
from typing import Annotated

import typer

from entities.cli.client import Client, entity_path
from entities.cli.terminal import EntityId, describe, one_line

FOLLOW_SECONDS = 0.5


def command(
    entity: EntityId,
    conversation: Annotated[str | None, typer.Option(help="Show only this conversation.")] = None,
    person: Annotated[
        str | None, typer.Option(help="Show only this person's conversations, by id or name.")
    ] = None,
    after: Annotated[int, typer.Option(min=0, help="Start after this event.")] = 0,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, help="Show only the last events.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new events.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON; with --follow, one event a line.")
    ] = False,
) -> None:
    """Print an Entity's events, without waking it."""
    with Client() as client:
        if person and not client.list_events(entity, person=person, limit=1)["events"]:
            named = (
                client.list_people(search=person)["people"] if client.whoami()["role"] == "operator" else []
            )
            person = next((each["id"] for each in named if each["name"].lower() == person.lower()), person)
        if limit:
            params = {
                "after": after,
                "conversation": conversation,
                "person": person,
                "limit": limit,
                "newest": True,
            }
            last = client.request("GET", entity_path(entity, "events"), params=params)["events"]
            after = last[0]["seq"] - 1 if last else after
        while True:
            events = client.events(entity, after=after, conversation=conversation, person=person)
            if as_json and not follow:
                return print(json.dumps({"events": list(events)}, indent=2))
            for event in events:
                after, when = event["seq"], time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event["at"]))
                where = one_line(f"{event['owner']}/{event['conversation']}", 40)
                line = f"{after:>5} {when} {where} {event['type']:<12} {describe(event)}"
                print(json.dumps(event) if as_json else line, flush=True)
            if not follow:
                return None
            time.sleep(FOLLOW_SECONDS)
