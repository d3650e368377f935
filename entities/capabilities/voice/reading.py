"""What of a Markdown text is read aloud."""

import re
import textwrap
import unicodedata

from markdown_it import MarkdownIt

MAX_PASSAGE_CHARS = 400
"""Piper takes a sentence whole, and its memory grows with the square of the length."""

_ADDRESS = re.compile(r"https?://([\w.-]*\w)(\S*[\w/])?")
_SENTENCE_END = re.compile(r"(?<=[.!?。！？])\s+")
_FIRST_PICTOGRAM = "\u2190"


def passages(markdown: str) -> list[str]:
    """Its prose, a sentence at a time: no markup, code blocks or emoji, and of an address only the host."""
    found = []
    for block in MarkdownIt("js-default").parse(markdown):
        prose = "".join(" " if span.type.endswith("break") else span.content for span in block.children or ())
        for sentence in _SENTENCE_END.split("".join(map(_audible, _ADDRESS.sub(r"\1", prose)))):
            found += textwrap.wrap(" ".join(sentence.split()), MAX_PASSAGE_CHARS)
    return [passage for passage in found if any(map(str.isalnum, passage))]


def _audible(char: str) -> str:
    """Piper would take what stands in double brackets for phonemes, and read out the name of an emoji."""
    kind = unicodedata.category(char)
    pictogram = char >= _FIRST_PICTOGRAM and (kind in ("So", "Sk") or char == "\ufe0f")
    return " " if char in "[]" or pictogram or kind in ("Cc", "Cs", "Cn") else char
