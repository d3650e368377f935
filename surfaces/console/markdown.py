"""Markdown as a tree of elements. The page builds nodes from it, and so never parses HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markdown_it.token import Token

from surfaces.markdown import parser

MAX_DEPTH = 24


@dataclass(frozen=True, slots=True)
class Element:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)


def parse(text: str) -> list[Element | str]:
    """HTML stays text, an image becomes a link to it, and a link leads only to the web or to mail."""
    root = Element("")
    path = [root]
    for token in _flat(parser().parse(text)):
        if token.nesting < 0:
            path.pop()
        elif token.type == "text":
            lines = [part for line in token.content.split("\n") for part in (Element("br"), line)]
            path[-1].children.extend(part for part in lines[1:] if part != "")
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
        return Element("a", {"href": str(token.attrs["href"])})
    if token.tag == "li" and token.info:
        return Element("li", {"value": token.info})
    if "start" in token.attrs:
        return Element(token.tag, {"start": str(token.attrs["start"])})
    if "style" in token.attrs:
        return Element(token.tag, {"align": str(token.attrs["style"]).removeprefix("text-align:")})
    return Element(token.tag)


def _leaf(token: Token) -> Element | str:
    match token.type:
        case "fence":
            return Element("pre", {}, [token.content.removesuffix("\n")])
        case "code_inline":
            return Element("code", {}, [token.content])
        case "hr":
            return Element("hr")
        case "image":
            address = str(token.attrs["src"])
            return Element("a", {"href": address}, [f"Image: {token.content or address}"])
    return token.content
