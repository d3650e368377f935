"""Styled text as Slack's rich text, in which no character is markup and nothing pings anyone."""

import json
from collections.abc import Iterator, Mapping
from html import escape
from itertools import groupby
from typing import Any

from surfaces.chat.styling import WEB_ADDRESS, Run, Styled, plain

MAX_UNITS = 3000
MAX_BLOCK_BYTES = 11_000
"""Slack refuses blocks from about 13,000 in all, and does not say how it counts."""
MAX_FALLBACK_BYTES = 3900
"""`chat.update` takes 4,000."""
MAX_ADDRESS_CHARS = 3000


def fits(text: Styled) -> bool:
    return len(json.dumps(_rich_text(text), ensure_ascii=False).encode()) <= MAX_BLOCK_BYTES


def message(
    text: Styled, buttons: Mapping[str, str] | None = None, *, quietly: bool = False
) -> dict[str, Any]:
    """The fields of a post or an edit. Its `text` is for notifications and screen readers."""
    blocks = [aside(plain(text)) if quietly else _rich_text(text)]
    if buttons:
        elements = [
            {"type": "button", "text": {"type": "plain_text", "text": label}, "action_id": label, "value": id}
            for label, id in buttons.items()
        ]
        blocks.append({"type": "actions", "elements": elements})
    fallback = escape(plain(text), quote=False).encode()[:MAX_FALLBACK_BYTES].decode(errors="ignore")
    return {"blocks": blocks, "text": fallback, "parse": "none"}


def aside(text: str) -> dict[str, Any]:
    return {"type": "context", "elements": [{"type": "plain_text", "text": text, "emoji": False}]}


def _rich_text(text: Styled) -> dict[str, Any]:
    elements = []
    for is_block, runs in groupby(text, lambda run: any(style.kind == "block" for style in run.styles)):
        if is_block:
            kind, inner = "rich_text_preformatted", [{"type": "text", "text": plain(list(runs))}]
        else:
            kind, inner = "rich_text_section", [element for run in runs for element in _elements(run)]
        elements.append({"type": kind, "elements": inner})
    return {"type": "rich_text", "elements": elements}


def _elements(run: Run) -> Iterator[dict[str, Any]]:
    styles = dict(run.styles)
    style = {kind: True for kind in styles if kind in ("bold", "italic", "strike", "code")}
    # Slack makes no link of an address in rich text by itself.
    pieces = [run.text] if styles.keys() & {"link", "code"} else WEB_ADDRESS.split(run.text)
    for index, piece in enumerate(pieces):
        url = piece if index % 2 else styles.get("link", "")
        kind = {"type": "link", "url": url} if 0 < len(url) <= MAX_ADDRESS_CHARS else {"type": "text"}
        if piece:
            yield kind | {"text": piece} | ({"style": style} if style else {})
