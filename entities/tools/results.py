"""A tool's result as the model reads it, and the way to the rest of one that is too long."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from entities.base.errors import ToolError
from entities.base.events import to_json
from entities.base.output import cap, mark_untrusted
from entities.store.database import Tx
from entities.tools.excerpt import excerpt
from entities.tools.tool import Context

KEPT_RESULTS = 10
MAX_KEPT_CHARS = 1_000_000
_WHERE = "WHERE entity = ? AND owner = ? AND conversation = ?"


def as_text(content: str | Mapping[str, Any]) -> str:
    """A mapping is JSON, unless it holds text of several lines, which JSON would escape."""
    if isinstance(content, str):
        return content
    return "\n".join(_outline(content)).strip("\n") if _has_lines(content) else _json(content)


def fit(tx: Tx, ctx: Context, seq: int, text: str, *, untrusted: bool) -> str:
    """Cap the text of the result that is to be the event `seq`. If that cuts it, all of it is kept."""
    limit = ctx.entity.performance.max_tool_output_chars
    if limit and len(text) > limit:
        key, kept = _key(ctx), cap(text, MAX_KEPT_CHARS)
        oldest = f"SELECT seq FROM cut_results {_WHERE} ORDER BY seq DESC LIMIT 1 OFFSET {KEPT_RESULTS - 1}"
        tx.run(f"DELETE FROM cut_results {_WHERE} AND seq <= ({oldest})", *key, *key)
        tx.run(
            "INSERT INTO cut_results (entity, owner, conversation, seq, text, untrusted) VALUES (?, ?, ?, ?, ?, ?)",
            *(*key, seq, to_json(kept), int(untrusted)),
        )
        text = cap(text, limit, f"To read them, call {_reading(seq)}{{start}}")
    return mark_untrusted(text) if untrusted else text


def read_on(tx: Tx, ctx: Context, seq: int, offset: int) -> str:
    row = tx.one(f"SELECT text, untrusted FROM cut_results {_WHERE} AND seq = ?", *_key(ctx), seq)
    if row is None:
        raise ToolError(
            f"There is no cut result {seq}. Only this conversation's last {KEPT_RESULTS} are kept."
        )
    text = excerpt(ctx, json.loads(row["text"]), offset, call=_reading(seq))
    return mark_untrusted(text) if row["untrusted"] else text


def _reading(seq: int) -> str:
    return f"manage_messages with action=read, result={seq}, start="


def _key(ctx: Context) -> tuple[str, str, str]:
    return ctx.entity.id, ctx.origin.owner, ctx.origin.conversation


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _has_lines(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_has_lines, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and "\n" in value


def _outline(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in sorted(value.items(), key=lambda pair: _has_lines(pair[1])):
            yield f"{key}:{chr(10) if _has_lines(inner) else ' '}{chr(10).join(_outline(inner))}"
    elif isinstance(value, list | tuple) and _has_lines(value):
        for number, inner in enumerate(value, 1):
            yield f"--- {number} of {len(value)}"
            yield from _outline(inner)
    else:
        yield value if isinstance(value, str) else _json(value)
