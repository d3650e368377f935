import json
from typing import Annotated

import typer

from entities.cli.client import Client
from entities.cli.shapes import AuditRecord
from entities.cli.terminal import AsJson, moment, one_line, print_json, print_table

PAGE = 1000


def _change(record: AuditRecord) -> str:
    before, after = record["before"], record["after"]
    if isinstance(before, dict) and isinstance(after, dict):
        return "; ".join(
            f"{key}: {_text(before.get(key))} → {_text(after.get(key))}" for key in before | after
        )
    return "" if before is None and after is None else _text(before if after is None else after)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def command(
    action: Annotated[
        str | None, typer.Option(help="Such as grant.added, or grant for all of that kind.")
    ] = None,
    subject: Annotated[str | None, typer.Option(help="What was changed, such as the grant sandbox.")] = None,
    entity: str | None = None,
    by: Annotated[str | None, typer.Option(help="A person's name or id.")] = None,
    count: Annotated[int, typer.Option("-n", min=1, help="How many of the latest.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who changed declarations, grants, tokens, people and servers, and who approved, exported or erased."""
    records: list[AuditRecord] = []
    with Client() as client:
        while (left := count - len(records)) and (
            page := client.list_audit(
                before=records[-1]["number"] if records else None,
                limit=min(left, PAGE),
                action=action,
                subject=subject,
                entity=entity,
                author=by,
            )["records"]
        ):
            records += page
    if as_json:
        return print_json({"records": records})
    if action and not records:
        return print(
            f"No record has the action {action!r}. Without --action, the table shows those that there are."
        )
    rows = (
        (
            moment(each["at"]),
            each["author_name"],
            each["action"],
            each["subject_name"],
            each["entity"],
            one_line(_change(each), 200),
        )
        for each in reversed(records)
    )
    print_table(["WHEN", "BY", "ACTION", "SUBJECT", "ENTITY", "CHANGE"], rows)
