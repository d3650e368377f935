"""Text with its styles beside it. Each platform writes this in its own way, and none is given Markdown to read."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from markdown_it.token import Token

from surfaces.markdown import parser

Kind = Literal["bold", "italic", "strike", "code", "block", "link", "marker"]
"""A marker begins a line of a list or a quotation."""

WEB_ADDRESS = re.compile(r"(https?://[^\s<>]*[^\s<>.,:;!?\"')\]])")
_KINDS: dict[str, Kind] = {"strong": "bold", "em": "italic", "s": "strike", "a": "link"}
_MARKER = re.compile(r"(?<=\n)( *[-*>] )(?=\S)")


class Style(NamedTuple):
    kind: Kind
    value: str = ""
    """A link's address, or a block's language."""


class Run(NamedTuple):
    text: str
    styles: tuple[Style, ...] = ()
    """The outermost first."""


Styled = Sequence[Run]


def plain(text: Styled) -> str:
    return "".join(run.text for run in text)


def units(text: str) -> int:
    """The length in UTF-16 code units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def styled(markdown: str) -> Styled:
    """A heading is bold and a table is a block. All else keeps its lines as they are written."""
    lines = re.split(r"\r\n?|\n", markdown)
    tokens, runs, done = parser().parse(markdown), list[Run](), 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.type not in ("fence", "table_open", "heading_open", "paragraph_open") or not token.map:
            continue
        start, end = token.map
        source = "\n".join(lines[start:end])
        runs += [Run(f"{line}\n") for line in lines[done:start]]
        if token.type == "fence":
            language = re.match(r"[\w+#-]{0,30}", token.info.strip())
            assert language
            runs.append(Run(token.content.removesuffix("\n"), (Style("block", language[0]),)))
        elif token.type == "table_open":
            runs.append(Run(source, (Style("block"),)))
        elif token.type == "heading_open" and token.level == 0 and following:
            runs += _inline(following.children or (), [Style("bold")])
        else:
            runs += _inline(parser().parseInline(source)[0].children or (), [])
        runs.append(Run("\n"))
        done = end
    runs += [Run(f"{line}\n") for line in lines[done:]]
    return [run for run in runs if run.text] if plain(runs).strip() else [Run(markdown)]


def _inline(tokens: Sequence[Token], styles: list[Style]) -> Iterator[Run]:
    for index, token in enumerate(tokens):
        address = str(token.attrs.get("href") or token.attrs.get("src") or "")
        here = tuple(dict.fromkeys(styles))
        if token.nesting > 0:
            styles.append(Style(_KINDS[token.tag], address))
        elif token.nesting < 0:
            if (closed := styles.pop()).value and tokens[index - 1].nesting > 0:
                yield Run(closed.value, here)  # a link with no words
        elif token.type == "image":
            yield Run(token.content or address, (*here, Style("link", address)))
        elif token.type == "code_inline":
            yield Run(token.content, (*here, Style("code")))
        elif styles:
            yield Run(token.content, here)
        else:
            pieces = _MARKER.split("\n" * (index == 0) + token.content)
            pieces[0] = pieces[0][index == 0 :]
            for number, piece in enumerate(pieces):
                yield Run(piece.replace("*", "•"), (Style("marker"),)) if number % 2 else Run(piece)


def split(text: Styled, limit: int, fits: Callable[[Styled], bool]) -> Iterator[Styled]:
    """Into messages of at most `limit` units, or fewer where the platform's notation takes room. None is blank."""
    whole, start = plain(text).rstrip(), 0
    while start < len(whole):
        room = limit
        while True:
            end = start + _cut(whole[start : start + room + 1], room)
            piece = whole[start:end]
            part = _between(text, end - len(piece.lstrip("\n")), start + len(piece.rstrip("\n")))
            if room <= 2 or fits(part):
                break
            room = max(units(piece) * 4 // 5, 2)
        if plain(part).strip():
            yield part
        start = end


def _cut(text: str, room: int) -> int:
    """After a paragraph, a line or a word, if one ends far enough in. Never inside a character."""
    if units(text) <= room:
        return len(text)
    fitting = text[:room].encode("utf-16-le", "replace")[: 2 * room].decode("utf-16-le", "ignore")
    for gap, share in (("\n\n", 0.6), ("\n", 0.2), (" ", 0.6)):
        if (found := fitting.rfind(gap)) >= share * len(fitting):
            return found + len(gap)
    return len(fitting)


def _between(text: Styled, start: int, end: int) -> Styled:
    runs: list[Run] = []
    at = 0
    for run in text:
        if at >= end:
            break
        if piece := run.text[max(start - at, 0) : end - at]:
            before = runs.pop().text if runs and runs[-1].styles == run.styles else ""
            runs.append(Run(before + piece, run.styles))
        at += len(run.text)
    return runs
