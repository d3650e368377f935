"""The scraper's actions. Beautiful Soup does them in a child process, which runs this file."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from entities.capabilities.web.child import MAX_ANSWER_BYTES, Declined, serve

if TYPE_CHECKING:
    from bs4 import BeautifulSoup, Tag

SCRIPT = __file__
DEFAULT_LIMIT = 100

_BLOCKS = (
    "address, article, aside, blockquote, br, caption, dd, div, dt, figcaption, footer, form, h1, h2, h3, h4, "
    "h5, h6, header, hr, li, main, nav, option, p, pre, section, table, title, tr"
)
_SPACERS = dict.fromkeys(_BLOCKS.split(", "), "\n") | {"td": " ", "th": " "}


def _answer(call: dict[str, Any], data: bytes) -> str:
    from bs4 import BeautifulSoup

    if call["parser"] in ("xml", "lxml-xml"):
        soup = _xml(data, call["charset"])
    else:
        soup = BeautifulSoup(data, call["parser"], from_encoding=call["charset"])
    wanted, action = call.get("find_params"), call["action"]
    limit = (wanted or {}).get("limit", DEFAULT_LIMIT)
    if action == "scrape_url":
        return _overview(soup, call["url"])
    if action == "parse":
        return soup.prettify()
    if action == "modify":
        for change in call["modifications"]:
            _modify(soup, change)
        return str(soup)
    if action == "extract_text" and wanted is None:
        return _text(soup)

    found = _navigate(soup, call["navigation"]) if action == "navigate" else _find(soup, wanted or {})
    if action == "extract_text":
        return _listing(len(found), map(_text, found[:limit]))
    if action == "extract_attrs":
        found = [tag for tag in found if tag.attrs]
        return _listing(len(found), ({"name": tag.name, "attrs": tag.attrs} for tag in found[:limit]))
    return _listing(
        len(found),
        (
            {"name": tag.name, "attrs": tag.attrs, "text": _text(tag), "html": str(tag)}
            for tag in found[:limit]
        ),
    )


def _xml(data: bytes, charset: str | None) -> "BeautifulSoup":
    """lxml reads it first. Alone, Beautiful Soup drops text after a mistake or an entity, and says nothing."""
    from bs4 import BeautifulSoup
    from lxml import etree

    data = data.lstrip()
    parser = etree.XMLParser(encoding=charset, recover=True, resolve_entities="internal")
    root = etree.fromstring(data or b" ", parser)
    for error in parser.error_log.filter_from_errors():
        if error.domain != etree.ErrorDomains.NAMESPACE:  # an excerpt may lack its prefixes' declarations
            raise Declined(
                f"This is not well-formed XML. Line {error.line}: {error.message.strip()[:200]}. "
                "The parser html.parser is more forgiving."
            )
    if (dtd := root.getroottree().docinfo.internalDTD) is not None and dtd.entities():
        data, charset = etree.tostring(root), None
    return BeautifulSoup(data, "xml", from_encoding=charset)


def _overview(soup: "BeautifulSoup", url: str) -> str:
    def absolute(base: str, tag: "Tag", attribute: str) -> str:
        with suppress(ValueError):
            return urljoin(base, str(tag[attribute]).strip())
        return str(tag[attribute])

    base = absolute(url, tag, "href") if (tag := soup.select_one("base[href]")) else url
    overview = {
        "title": _text(soup.title) if soup.title else None,
        "text": _text(soup),
        "links": [{"text": _text(a), "href": absolute(base, a, "href")} for a in soup.select("a[href]")],
        "images": [
            {"alt": image.get("alt", ""), "src": absolute(base, image, "src")}
            for image in soup.select("img[src]")
        ],
    }
    return json.dumps(overview, ensure_ascii=False)


def _text(tag: "Tag") -> str:
    """A line for each block. `get_text` would either run blocks together or split words at inline tags."""
    from bs4.element import CData, NavigableString, Tag

    pieces: list[str] = []
    stack: list[tuple[object, bool]] = [(tag, tag.find_parent("pre") is not None)]
    while stack:
        node, in_pre = stack.pop()
        if isinstance(node, Tag):
            spacer = "\n" if node.known_xml else _SPACERS.get(node.name, "")
            stack += [(each, in_pre or node.name == "pre") for each in (spacer, *node.contents[::-1], spacer)]
        elif type(node) is str:
            pieces.append(node)
        elif isinstance(node, NavigableString) and (
            type(node) in (NavigableString, CData) or (node.parent is tag and tag.name in ("script", "style"))
        ):
            pieces.append(node if in_pre else node.replace("\n", " "))
    return "\n".join(filter(None, (" ".join(line.split()) for line in "".join(pieces).split("\n"))))


def _select(soup: "BeautifulSoup", selector: str) -> list["Tag"]:
    from soupsieve import SelectorSyntaxError

    try:
        return list(soup.select(selector))
    except (SelectorSyntaxError, NotImplementedError) as error:
        raise Declined(f"That is not a CSS selector: {error}") from None


def _find(soup: "BeautifulSoup", wanted: dict[str, Any]) -> list["Tag"]:
    attrs = wanted.get("attrs", {}) | ({"class": wanted["class_"]} if wanted.get("class_") else {})
    name = wanted.get("name") or ""
    found = list(soup.find_all((name if soup.is_xml else name.lower()) or True, attrs))
    if wanted.get("selector"):
        selected = set(map(id, _select(soup, wanted["selector"])))
        found = [tag for tag in found if id(tag) in selected]
    if wanted.get("string"):
        found = [tag for tag in found if wanted["string"] in _text(tag)]
    return found


def _navigate(soup: "BeautifulSoup", navigation: dict[str, str]) -> list["Tag"]:
    if not (starts := _select(soup, navigation["element"])):
        raise Declined(f"No element matches {navigation['element']!r}.")
    start, direction = starts[0], navigation["direction"]
    found = {
        "parent": start.find_parents,
        "parents": start.find_parents,
        "children": lambda _: start.find_all(True, recursive=False),
        "descendants": start.find_all,
        "next_sibling": start.find_next_siblings,
        "next_siblings": start.find_next_siblings,
        "previous_sibling": start.find_previous_siblings,
        "previous_siblings": start.find_previous_siblings,
    }[direction](True)  # type: ignore[operator]
    only_one = direction in ("parent", "next_sibling", "previous_sibling")
    return list(islice((tag for tag in found if tag is not soup), 1 if only_one else None))


def _modify(soup: "BeautifulSoup", change: dict[str, Any]) -> None:
    from bs4 import BeautifulSoup

    def fragment() -> list[Any]:
        if soup.is_xml:
            return list(
                _xml(f"<x>{change['content']}</x>".encode(errors="replace"), "utf-8").select("x")[0].contents
            )
        return list(BeautifulSoup(change["content"], "html.parser").contents)

    if not (targets := _select(soup, change["target"])):
        raise Declined(f"No element matches {change['target']!r}, so there is no result.")
    for tag in reversed(targets):  # the inner ones first, while they are still in the tree
        match change["action"]:
            case "append":
                tag.extend(fragment())
            case "insert":
                for node in reversed(fragment()):
                    tag.insert(0, node)
            case "replace":
                tag.insert_before(*fragment())
                tag.extract()
            case "remove":
                tag.extract()
            case "clear":
                tag.clear()
            case "unwrap":
                tag.unwrap()
            case "set_attrs":
                tag.attrs = {k: v for k, v in (tag.attrs | change["attrs"]).items() if v is not None}


def _listing(matched: int, items: Iterable[object]) -> str:
    """Nested matches repeat their content, so the size is checked as it grows."""
    listed, size = [], 0
    for item in items:
        listed.append(json.dumps(item, ensure_ascii=False))
        if (size := size + len(listed[-1])) > MAX_ANSWER_BYTES // 2:
            raise Declined("The matches are too large. Narrow find_params, or lower its limit.")
    return f'{{"matched": {matched}, "listed": {len(listed)}, "elements": [{", ".join(listed)}]}}'


if __name__ == "__main__":
    serve(_answer)
