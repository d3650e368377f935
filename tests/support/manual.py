"""The README and the pages under docs/, as Markdown reads them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - set(ROOT.glob("docs/reference/*")))]
TUTORIALS = {page.stem: page for page in PAGES if page.parent.name == "tutorials"}


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def file(self):
        """The path that a comment on its first line gives it, from the fleet's folder."""
        named = re.match(r"# (?:my-fleet/)?([\w/-]+\.(?:ya?ml|py))\b", self.text)
        return named and named[1]


@cache
def blocks(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def examples(*languages, pages=PAGES):
    return [
        Example(page, block.map[0] + 1, block.content)
        for page in pages
        for block in blocks(page)
        if block.type == "fence" and block.info in languages
    ]


def inlines(page, *types):
    """Each with the line of its paragraph."""
    return [
        (block.map[0] + 1, child)
        for block in blocks(page)
        for child in block.children or ()
        if child.type in types
    ]


def code_spans(pattern):
    return [
        Example(page, line, span.content)
        for page in PAGES
        for line, span in inlines(page, "code_inline")
        if re.match(pattern, span.content)
    ]


def anchors(page):
    """As GitHub makes them."""
    headings = (
        "".join(child.content for child in inline.children)
        for opening, inline in zip(blocks(page), blocks(page)[1:], strict=False)
        if opening.type == "heading_open"
    )
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
