"""Markdown as a tree of elements. The page builds nodes from it, and so never parses HTML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token

MAX_DEPTH = 24
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Element:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)


def parse(text: str) -> list[Element | str]:
    """HTML stays text, an image becomes a link to it, and a link leads only to the web or to mail."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    root = Element("")
    path = [root]
    for token in _flat(parser.parse(text)):
        if token.nesting < 0:
            path.pop()
        elif token.nesting == 0:
            path[-1].children.append(_leaf(token))
        elif token.hidden or len(path) > MAX_DEPTH:
            path.append(path[-1])  # what it holds goes to its parent
        else:
            path[-1].children.append(opened := _opened(token))
            path.append(opened)
    return root.children


def _flat(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from (token.children or ()) if token.type == "inline" else (token,)


def _opened(token: Token) -> Element:
    if token.tag == "a":
        return _link(str(token.attrs["href"]))
    if "start" in token.attrs:
        return Element(token.tag, {"start": str(token.attrs["start"])})
    if "style" in token.attrs:
        return Element(token.tag, {"align": str(token.attrs["style"]).removeprefix("text-align:")})
    return Element(token.tag)


def _leaf(token: Token) -> Element | str:
    match token.type:
        case "fence" | "code_block":
            return Element("pre", {}, [token.content.removesuffix("\n")])
        case "code_inline":
            return Element("code", {}, [token.content])
        case "softbreak" | "hardbreak" | "hr":
            return Element(token.tag)
        case "image":
            return _link(str(token.attrs["src"]), f"Image: {token.content or token.attrs['src']}")
    return token.content


def _link(address: str, *text: str) -> Element:
    if _SAFE_LINK.match(address):
        return Element("a", {"href": address}, [*text])
    return Element("span", {}, [*text])
