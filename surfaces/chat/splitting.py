"""Cuts Markdown into messages. A code block that is cut is closed, and opened again in the next."""

import re

_FENCE = re.compile(r"(?P<marks> {0,8}(?:`{3,10}|~{3,10}))(?P<info>[^`]{0,40})")
_CLOSING_UNITS = 19


def units(text: str) -> int:
    """The length in UTF-16 code units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split(text: str, limit: int) -> list[str]:
    """Each part has at most `limit` units, and none is blank."""
    parts, rest = [], text.rstrip()
    fence: re.Match[str] | None = None
    while rest:
        head = f"{fence[0]}\n" if fence else ""
        if units(head + rest[: limit + 1]) <= limit:
            parts.append(head + rest)
            break
        cut = _cut(rest, limit - units(head) - _CLOSING_UNITS)
        piece, rest = rest[:cut], rest[cut:]
        lines = piece.removesuffix("\n").split("\n")
        for line in lines:
            fence = _fence_after(line, fence)
        following, _, beyond = rest.partition("\n")
        if fence and len(lines) > 1 and fence.string is lines[-1]:  # the block has only just begun
            rest, fence = piece[piece.rindex(lines.pop()) :] + rest, None
        elif fence:
            lines.append(fence["marks"])
            if _fence_after(following, fence) is None:
                rest, fence = beyond, None
        parts.append(head + "\n".join(lines))
    return [part for part in parts if part.strip()]


def _cut(text: str, room: int) -> int:
    """After a paragraph, a line or a word, if one ends far enough in. Never inside a character."""
    fitting = text[:room].encode("utf-16-le", "replace")[: 2 * room].decode("utf-16-le", "ignore")
    for gap, share in (("\n\n", 0.6), ("\n", 0.2), (" ", 0.6)):
        if (found := fitting.rfind(gap)) >= share * len(fitting):
            return found + len(gap)
    return len(fitting)


def _fence_after(line: str, opened: re.Match[str] | None) -> re.Match[str] | None:
    """The opening line of the code block that the text is in after this line."""
    if (found := _FENCE.fullmatch(line)) is None:
        return opened
    if opened is None:
        return found
    closes = found["marks"].strip().startswith(opened["marks"].strip()) and not found["info"].strip()
    return None if closes else opened
