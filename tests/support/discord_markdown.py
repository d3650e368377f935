"""What a Discord client shows of a message's content. The rules are tried in order at each place, as it does."""

import re

_RULES = [
    (re.compile(pattern, re.DOTALL), kind)
    for pattern, kind in [
        (r"```(?:[\w+#.-]+\n)?\n*(.+?)\n*```", "verbatim"),
        (r"(?<![^\n]) *(?:#{1,3}|-#|>>>|>) ()", "verbatim"),
        (r"(?<![^\n])( *)(?:[-*]|\d+\.) (?=\S)", "item"),
        (r"\\([^0-9A-Za-z\s])", "verbatim"),
        (r"<([^: >]+:/[^ >]+)>", "verbatim"),
        (r"(https?://[^\s<]+[^<.,:;\"')\]\s])", "verbatim"),
        (r"\[((?:\\.|[^\[\]\\])*)\]\(<?https?://[^\s>)]+>?\)", "nested"),
        (r"\*\*((?:\\.|[^\\])+?)\*\*(?!\*)", "nested"),
        (r"__((?:\\.|[^\\])+?)__(?!_)", "nested"),
        (r"_((?:__|\\.|[^\\_])+?)_\b", "nested"),
        (r"\*(?=\S)((?:\*\*|\\.|[^*\\])+?)\*(?!\*)", "nested"),
        (r"~~(.+?)~~(?!_)", "nested"),
        (r"\|\|(.+?)\|\|", "nested"),
        (r"`+([^`]+)`+", "verbatim"),
        (r"<(?:@[!&]?|#|t:|a?:\w+:)\d+[:\w]*>()|:[\w+-]+:", "picture"),
        (r"(.)", "verbatim"),
    ]
]


def shown(content):
    parts, at = [], 0
    while at < len(content):
        found, kind = next((found, kind) for rule, kind in _RULES if (found := rule.match(content, at)))
        inner = found[1] or ""
        parts.append(
            shown(inner) if kind == "nested" else inner + {"item": "• ", "picture": "▣"}.get(kind, "")
        )
        at = found.end()
    return "".join(parts)
