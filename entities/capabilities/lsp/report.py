"""A server's answers as short text, with places written `path:line:character`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from entities.capabilities.lsp.document import Document, Sources
from entities.capabilities.lsp.server import Json
from entities.interface import ToolError

MAX_ROWS = 200

_MAX_ROW_CHARS = 400
_MAX_QUOTED_CHARS = 10_000
"""Of a line of source. Far more than is shown, so that `capped` sees a secret whole."""
_MAX_DEPTH = 8
_SEVERITIES = {1: "error", 2: "warning", 3: "note"}
_KINDS = """file module namespace package class method property field constructor enum interface function variable
constant string number boolean array object key null member struct event operator type-parameter"""
_CALLABLES = (6, 9, 12)
_VALUES = (13, 14)

Redact = Callable[[str], str]


def diagnostics(document: Document, found: Sequence[Json], mildest: int = 3) -> list[str]:
    """Errors first. Hints, which editors show by fading text, are left out."""
    ranked = sorted(
        (
            one.get("severity") or 1,
            document.place(one["range"]["start"]),
            one["message"],
            str(one.get("code") or ""),
        )
        for one in found
    )
    return [
        f"{document.path}:{line}:{character}: {_SEVERITIES[severity]}: {' '.join(message.split())}"
        + (f" [{code}]" if code else "")
        for severity, (line, character), message, code in dict.fromkeys(ranked)
        if severity <= mildest
    ]


async def locations(sources: Sources, answer: Json | list[Json] | None) -> list[str]:
    """Each with its line of source, if the file tools could read that."""
    found = [answer] if isinstance(answer, dict) else answer or []
    starts = (
        (one.get("uri") or one["targetUri"], one.get("range") or one["targetSelectionRange"]) for one in found
    )
    places = sorted(
        {(sources.path(uri), at["start"]["line"], at["start"]["character"]) for uri, at in starts}
    )
    documents: dict[str, Document] = {}
    for path in dict.fromkeys(path for path, _, _ in places[:MAX_ROWS]):
        with suppress(ToolError):
            documents[path] = await sources.read(path)
    rows: list[str] = []
    for path, line, units in places:
        if document := documents.get(path):
            _, character = document.place({"line": line, "character": units})
            quoted = document.line(line)[:_MAX_QUOTED_CHARS].strip() if len(rows) < MAX_ROWS else ""
            rows.append(f"{path}:{line + 1}:{character}: {quoted}")
        else:
            rows.append(f"{path}:{line + 1}:{units + 1}")
    return rows


def hover(answer: Json | None) -> str:
    contents: Any = (answer or {}).get("contents") or []
    parts = contents if isinstance(contents, list) else [contents]
    return "\n\n".join(part if isinstance(part, str) else part["value"] for part in parts).strip()


def symbols(document: Document, found: Sequence[Json] | None, depth: int = 0) -> Iterator[str]:
    """An outline in the file's order, without functions' local variables."""
    kinds = dict(enumerate(_KINDS.split(), 1))

    def place(symbol: Json) -> tuple[int, int]:
        return document.place((symbol.get("selectionRange") or symbol["location"]["range"])["start"])

    for symbol in sorted(found or [], key=place):
        line, character = place(symbol)
        yield f"{'  ' * depth}{line}:{character} {kinds.get(symbol['kind'], 'symbol')} {symbol['name']}"
        children = symbol.get("children") or []
        if symbol["kind"] in _CALLABLES:
            children = [child for child in children if child["kind"] not in _VALUES]
        if depth < _MAX_DEPTH:
            yield from symbols(document, children, depth + 1)


def capped(rows: Sequence[str], redact: Redact, most: int = MAX_ROWS) -> list[str]:
    """Redacted before it is cut, since half of a secret is no longer recognised."""
    more = [f"[{len(rows) - most} more are not shown.]"] if len(rows) > most else []
    return [*(redact(row)[:_MAX_ROW_CHARS] for row in rows[:most]), *more]
