"""Slack's documented rules for a message's blocks, and what a client shows of them."""

import json
import re

_STYLES = {"bold", "italic", "strike", "code"}


class Refusal(Exception):
    def __init__(self, error, **more):
        self.body = {"ok": False, "error": error, **more}


def _require(condition, error="invalid_blocks"):
    if not condition:
        raise Refusal(error)


def shown(blocks):
    """The text, and each button's value by its label."""
    _require(0 < len(blocks) <= 50)
    _require(len(json.dumps(blocks, ensure_ascii=False)) <= 13_000, "msg_blocks_too_long")
    lines, buttons = [], {}
    for block in blocks:
        _require(elements := block["elements"])
        if block["type"] == "actions":
            _require(len({one["action_id"] for one in elements}) == len(elements) <= 25)
            for one in elements:
                _require(one["type"] == "button" and len(one["value"]) <= 2000)
                buttons[_plain_text(one["text"], 75)] = one["value"]
        elif block["type"] == "context":
            _require(len(elements) <= 10)
            lines += [_plain_text(one, 3000) for one in elements]
        else:
            _require(block["type"] == "rich_text")
            lines.append("".join(map(_rich_text, elements)))
    return "\n".join(lines), buttons


def pings(fallback):
    return re.findall(r"<[!@][^>]*>", fallback)


def _plain_text(element, most):
    _require(element["type"] == "plain_text" and 0 < len(element["text"]) <= most)
    return element["text"]


def _rich_text(part):
    _require(part["type"] in ("rich_text_section", "rich_text_preformatted") and part["elements"])
    for one in part["elements"]:
        _require(one["type"] in ("text", "link") and one["text"] and one.get("style", {}).keys() <= _STYLES)
        _require(one["type"] == "text" or re.match(r"https?://|mailto:", one["url"], re.IGNORECASE))
    return "".join(one["text"] for one in part["elements"])
