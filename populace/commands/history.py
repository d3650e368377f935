from typing import Annotated

import typer
import yaml

from entities.base.errors import UserError
from entities.cli.client import Client
from entities.cli.terminal import AsJson, EntityId, moment, plain, print_json, print_table


def command(
    entity: EntityId,
    revision: Annotated[int | None, typer.Argument(help="Print this revision's declaration.")] = None,
    as_json: AsJson = False,
) -> None:
    """List who changed an Entity's declaration or grants, when, and what."""
    with Client() as client:
        revisions = client.list_revisions(entity)["revisions"]
    if revision is not None:
        if not (revisions := [each for each in revisions if each["number"] == revision]):
            raise UserError(f"{entity} has no revision {revision}.")
        if not as_json:
            shown = (revisions[0]["declaration"] or {}) | {"grants": revisions[0]["grants"]}
            return print(plain(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True)), end="")
    if as_json:
        return print_json({"revisions": revisions})
    rows = (
        (each["number"], moment(each["at"]), each["author_name"], ", ".join(each["changes"]))
        for each in revisions
    )
    print_table(["REVISION", "WHEN", "BY", "CHANGES"], rows)
