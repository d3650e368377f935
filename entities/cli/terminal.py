"""Printing what others wrote. It stays text: neither markup nor escape codes in it take effect."""

import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from entities.config.timezone import known_zone

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files and folders.")]
Prune = Annotated[bool, typer.Option("--prune", help="Remove the Entities whose files are not among these.")]
EntityId = Annotated[str, typer.Argument(metavar="ID", help="The Entity's id.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def console(*, stderr: bool = False) -> Console:
    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def plain(text: str) -> str:
    return _CONTROL.sub("", text)


def one_line(text: str, length: int = 120) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= length else line[: length - 1] + "…"


def local_zone() -> str | None:
    """This machine's time zone. A server's UTC says nothing of where its user is."""
    from tzlocal import get_localzone_name

    with suppress(KeyError, ValueError, OSError):
        name = known_zone(get_localzone_name() or "")
        return None if name.removeprefix("Etc/") in ("UTC", "UCT", "GMT", "Universal", "Zulu") else name
    return None


def moment(at: float | None) -> str:
    """On this machine's clock."""
    return "" if at is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else plain(str(cell)) for cell in row))
    out = console()
    if not out.is_terminal:
        out.width = 10_000  # a row stays one line, for grep
    out.print(table)


def describe(event: Mapping[str, Any]) -> str:
    """One line for an event."""
    match event["type"]:
        case "assistant":
            calls = [f"→ {call['name']} {call['arguments']}" for call in event["calls"]]
            return one_line(" ".join([event["text"], *calls]), 200)
        case "tool_result":
            return one_line(f"{'✗' if event['is_error'] else '✓'} {event['tool']}: {event['text']}", 200)
        case "tool_started":
            return one_line(event["tool"])
        case "refusal":
            return one_line(f"{event['tool']} ({event['gate']}): {event['reason']}", 200)
        case "approval_asked":
            id = event["approval"]
            return f"{one_line(event['tool'])} waits for an Operator: populace approvals approve {id}"
        case "tools_requested":
            return one_line(
                f"waits for the caller to run {', '.join(call['name'] for call in event['calls'])}"
            )
        case "approval_decided":
            return f"{event['approval']} was {event['decision']}"
        case "briefing":
            return one_line(f"notes for the model: {'; '.join(event['notes'])}", 200)
        case "delayed":
            return one_line(event["reason"], 800)
        case "compacted":
            return "older messages were summarised"
        case "turn_ended":
            tokens = "{input_tokens} tokens in, {output_tokens} out".format(**event["usage"])
            return one_line(f"{event['status']}, {tokens}. {event['error'] or ''}", 400)
    names = [f"[{file['name']}]" for file in event.get("files", ())]
    return one_line(" ".join([*names, event.get("text", "")]), 200)
