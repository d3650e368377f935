"""`populace spend`."""

import csv
import sys
from typing import Annotated

import typer

from entities.interface.commands import AsJson, Client, plain, print_json, print_table

_COUNTS = ("calls", "input_tokens", "output_tokens", "cached_tokens")
_STARTS_A_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def spend(
    first: Annotated[
        str | None, typer.Option("--from", help="A UTC date, as 2030-01-31. Default: --to.")
    ] = None,
    to: Annotated[str | None, typer.Option(help="The last day that counts. Default: today.")] = None,
    by: Annotated[str, typer.Option(help="Some of day,entity,person,model.")] = "day,entity",
    entity: Annotated[str | None, typer.Option(help="Only this Entity's.")] = None,
    person: Annotated[str | None, typer.Option(help="Only this person's.")] = None,
    model: Annotated[str | None, typer.Option(help="Only this model's.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show tokens and dollars by day, Entity, person or model."""
    with Client() as client:
        asked = {"from": first, "to": to, "by": by, "entity": entity, "person": person, "model": model}
        found = client.request("GET", "/api/spend", params=asked)
    if as_json:
        return print_json(found)
    rows, keys = found["rows"], list(dict.fromkeys(key.strip() for key in (by or "day").split(",")))
    keys += ["name"] * ("person" in keys)
    if as_csv:
        writer, columns = csv.writer(sys.stdout), [*keys, *_COUNTS, "usd", "unpriced_tokens"]
        return writer.writerows([columns, *([_cell(row[key]) for key in columns] for row in rows)])
    total = {key: sum(row[key] for row in rows) for key in (*_COUNTS, "usd", "unpriced_tokens")}
    print_table(
        [*(key.upper() for key in keys), "CALLS", "IN", "OUT", "CACHED", "USD"],
        (
            [
                *(row.get(key) for key in keys),
                *(f"{row[key]:,}" for key in _COUNTS),
                f"{row['usd']:,.4f}{'+' * bool(row['unpriced_tokens'])}",
            ]
            for row in [*rows, total | {keys[0]: "total"}]
        ),
    )
    if total["unpriced_tokens"]:
        print(
            f"+ leaves out {total['unpriced_tokens']:,} tokens of models with no known price. See budget.pricing."
        )


def _cell(value: str | float) -> str:
    """People choose their own names, and a spreadsheet runs a cell that looks like a formula."""
    if not isinstance(value, str):
        return f"{value:.6f}" if isinstance(value, float) else str(value)
    text = " ".join(plain(value).split())
    # Where the list separator is a semicolon, one starts a new cell.
    return ";".join("'" * part.lstrip(' "').startswith(_STARTS_A_FORMULA) + part for part in text.split(";"))


COMMANDS = {"spend": spend}
