from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import typer

from entities.cli.client import Client, PopulaceError
from entities.cli.terminal import AsJson, print_json, print_table

_NUMBERS = ("inbox", "epoch", "node_ip", "pid", "host")
_NOTHING = {"tokens": 0, "usd": 0.0, "unpriced_tokens": 0}


def command(
    entity: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show only this Entity.")] = None,
    deleted: Annotated[
        bool, typer.Option("--deleted", help="List the deleted ones whose data is kept.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the Entities, which of them are awake, and what they have spent today."""
    with Client() as client:
        if deleted:
            listing = client.request("GET", "/api/entities", params={"deleted": True, "limit": 10_000})
            cells = ([row["id"], row["name"]] for row in listing["entities"])
            return print_json(listing) if as_json else print_table(["ID", "NAME"], cells)
        rows: list[Any] = [client.entity(entity)] if entity else list(client.entities())
        path = f"/api/entities/{rows[0]['id']}/spend" if entity else "/api/spend"
        today, queue = {}, None
        with suppress(PopulaceError):  # it is not an Operator's token, or the fleet lacks `budget`
            queue = client.request("GET", "/api/queue")["notice"]
            today = client.request("GET", path)
    for row in rows if today else ():
        row["spend"] = today["spend"] if entity else today["entities"].pop(row["id"], _NOTHING)
    today.pop("entities", None)
    if as_json:
        return print_json({"entities": rows, "total": len(rows), "spend": today or None})
    print_table(
        ["ID", "NAME", "STATE", "INBOX", "EPOCH", "NODE", "PID", "HOST", "TOKENS", "USD"], map(_cells, rows)
    )
    print(f"{sum(row['state'] == 'awake' for row in rows)} of {len(rows)} awake at {client.url}")
    if not entity and (hosts := Counter(row["host"] for row in rows if row["host"])):
        print(", ".join(f"{count:,} in {host}" for host, count in sorted(hosts.items())))
    if queue:
        print(queue)
    if today:
        print(*filter(None, [_summary(today), *today.get("warnings", ()), today.get("exhausted")]), sep="\n")


def _cells(row: Mapping[str, Any]) -> list[object]:
    spend = row.get("spend")
    costs = [f"{spend['tokens']:,}", _dollars(spend)] if spend else []
    return [
        row["id"],
        row["name"],
        row["state"] + ", paused" * row["paused"],
        *map(row.get, _NUMBERS),
        *costs,
    ]


def _dollars(spend: Mapping[str, Any]) -> str:
    if spend["unpriced_tokens"] and not spend["usd"]:
        return "?"
    return f"{spend['usd']:,.{4 if 0 < spend['usd'] < 0.1 else 2}f}" + "+" * bool(spend["unpriced_tokens"])


def _summary(today: Mapping[str, Any]) -> str:
    spend = today.get("fleet") or today["spend"]
    tokens = f"{spend['tokens']:,}" + f" of {today['daily_tokens']:,}" * bool(today["daily_tokens"])
    dollars = f"${_dollars(spend)}" + f" of ${today['daily_usd']:,.2f}" * bool(today["daily_usd"])
    unpriced = f" ({spend['unpriced_tokens']:,} tokens have no price: see budget.pricing)"
    return f"Spent today (UTC): {tokens} tokens, {dollars}" + unpriced * bool(spend["unpriced_tokens"])
