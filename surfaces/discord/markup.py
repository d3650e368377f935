"""Styled text in Discord's own Markdown, where a backslash makes any mark an ordinary character."""

import re
from itertools import groupby

from surfaces.chat.styling import Style, Styled, plain, units

MAX_CHARS = 2000

_MARKS = {"bold": "**", "italic": "*", "strike": "~~"}
_SPECIAL = re.compile(
    r"(?P<address>https?://[^\s<]+<?)"  # Discord reads no backslash in one
    r"|(?P<before>^ *\d+(?=[.)] )|^ *(?=[#>-]))?(?P<mark>(?(before).|(?:[\\*_~|`\[]|<(?=\S+>)|:(?=[\w+-]+:))))",
    re.MULTILINE,
)


def fits(text: Styled) -> bool:
    return units(written(text)) <= MAX_CHARS


def written(text: Styled, depth: int = 0) -> str:
    return "".join(
        _wrapped(style[0], list(runs), depth) if style else _escaped(plain(list(runs)))
        for style, runs in groupby(text, lambda run: run.styles[depth : depth + 1])
    )


def _wrapped(style: Style, text: Styled, depth: int) -> str:
    raw = plain(text)
    match style.kind:
        case "marker":
            return raw.replace("•", "-")
        case "block":  # nothing is escaped in code, so code that would end itself goes as text
            return _escaped(raw) if "```" in raw else f"```{style.value}\n{raw}\n```"
        case "code":
            return _escaped(raw) if "`" in raw else f"`{raw}`"
        case "link" if raw == style.value:
            return f"<{raw}>"
        case "link" if "://" in raw or not style.value.startswith("http"):  # Discord masks neither
            return f"{written(text, depth + 1)} (<{style.value}>)"
        case "link":
            return f"[{written(text, depth + 1)}](<{style.value}>)"
    inner, mark = written(text, depth + 1), _MARKS[style.kind]
    words = inner.strip()
    return inner.replace(words, f"{mark}{words}{mark}", 1) if words else inner


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: found["address"] or f"{found['before'] or ''}\\{found['mark']}", text)
