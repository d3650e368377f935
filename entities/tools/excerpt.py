"""Gives a long text in parts that pass the output cap whole, each saying how to read on."""

from entities.base.errors import ToolError
from entities.tools.tool import Context

UNCAPPED_CHARS = 50_000
"""The size of a part when the output cap is off."""

_MIN_CHARS = 100
_RESERVED_CHARS = 400
"""For the last line, and for what the tool runner wraps around untrusted text."""


def excerpt(ctx: Context, text: str, offset: int, heading: str = "", call: str = "again with offset=") -> str:
    """For a tool that has an `offset` argument."""
    text = ctx.redactor(text)  # before the cut, which could halve a secret
    if offset and offset >= len(text):
        raise ToolError(f"The offset is past the end. The text has {len(text)} characters.")
    cap = ctx.entity.performance.max_tool_output_chars or UNCAPPED_CHARS
    end = offset + max(cap - len(heading) - _RESERVED_CHARS, _MIN_CHARS)
    if end >= len(text):
        return heading + text[offset:]
    rest = f"[Cut at character {end} of {len(text)}. To read on, call {call}{end}.]"
    return f"{heading}{text[offset:end]}\n\n{rest}"
