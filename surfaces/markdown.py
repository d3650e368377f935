"""The Markdown that every surface reads: CommonMark, less the rules that take characters out of ordinary text.

So `2*3*4`, `__init__`, `C:\\*.txt`, `&amp;`, `<b>`, `a[0](x)` and `>>> 1` stay as they are written.
"""

import re
from collections.abc import Callable
from functools import cache, partial

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline

BlockRule = Callable[[StateBlock, int, int, bool], bool]

_SAFE_LINK = re.compile(r"(https?://|mailto:)[^\s/]", re.IGNORECASE)
_UNSPACED = "\u0e00-\u0eff\u2e80-\ud7af\uff00-\uffef"
"""Scripts in which no space comes between a word and its neighbour."""
_BEFORE_OPENER = re.compile(rf"(?:^|[\s{_UNSPACED}—–…“‘«„¿¡]|\w\*\*/)[(\[\"'*_~]*\Z")
_AFTER_SINGLE_OPENER = re.compile(r"[\"'“‘«„¿¡(\[`$*_~]{0,4}[^\s!-/:-@\[-`{-~]")
_AFTER_CLOSER = re.compile(rf"[)\]\"'*_~.,;:!?]{{0,8}}(?:$|[\s{_UNSPACED}—–…”’»“]|\]\(|['’]s\b|-\w|/\*\*\w)")
_INTERRUPTS = ["paragraph", "reference", "blockquote"]


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


@cache
def parser() -> MarkdownIt:
    """A link leads only to the web or to mail. Line ends are part of the text, as is the space around them."""
    made = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    made.disable(["code", "reference", "lheading", "escape", "entity", "newline"])
    inline, block = made.inline.ruler, made.block.ruler
    inline.at("emphasis", partial(_around_words, rules_inline.emphasis.tokenize))
    inline.at("strikethrough", partial(_around_words, rules_inline.strikethrough.tokenize))
    inline.at(
        "autolink",
        lambda state, silent: (
            state.src.startswith("<http", state.pos) and rules_inline.autolink(state, silent)
        ),
    )
    block.at("table", _table, {"alt": _INTERRUPTS[:2]})
    block.at("heading", _only(r"#+ +[^\s#](?!.*\s#+\s*$)", rules_block.heading), {"alt": _INTERRUPTS})
    block.at("list", _only(r"\s*([-*]|\d+[.)])\s+\S", rules_block.list_block), {"alt": _INTERRUPTS})
    block.at("blockquote", _only(r"\s*> +\S", rules_block.blockquote), {"alt": [*_INTERRUPTS, "list"]})
    made.core.ruler.after("block", "indentation", _keep_indentation)
    return made


def _around_words(rule: Callable[[StateInline, bool], bool], state: StateInline, silent: bool) -> bool:
    """Marks count only at the outer ends of words, and two underscores never do."""
    start, known = state.pos, len(state.delimiters)
    if not rule(state, silent):
        return False
    source, end = state.src, state.pos
    is_name = source.startswith("__", start)
    opens = (
        _BEFORE_OPENER.search(source, max(start - 8, 0), start)
        and (end - start > 1 or _AFTER_SINGLE_OPENER.match(source, end))
        and not source.startswith(("/*", "/."), end)
    )
    closes = source[start - 1 : start] not in "/\\" and _AFTER_CLOSER.match(source, end)
    for delimiter in state.delimiters[known:]:
        delimiter.open &= bool(opens) and not is_name
        delimiter.close &= bool(closes) and not is_name
    return True


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] : state.eMarks[number]]


def _only(pattern: str, rule: BlockRule) -> BlockRule:
    begins = re.compile(pattern).match
    return lambda state, start, end, silent: (
        bool(begins(_line(state, start))) and rule(state, start, end, silent)
    )


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A row's cells beyond the header's would be dropped, so a table with such a row is a paragraph."""

    def width(number: int) -> int:
        return len(escapedSplit(_line(state, number).strip().removeprefix("|").removesuffix("|")))

    known = len(state.tokens)
    if not rules_block.table(state, start, end, silent):
        return False
    if not silent and max(map(width, range(start, state.line))) > width(start):
        del state.tokens[known:]
        state.push("paragraph_open", "p", 1).map = [start, state.line]
        state.push("inline", "", 0).content = state.getLines(start, state.line, state.blkIndent, False)
        state.push("paragraph_close", "p", -1)
    return True


def _keep_indentation(state: StateCore) -> None:
    lines = state.src.split("\n")
    for opening, token in zip(state.tokens, state.tokens[1:], strict=False):
        if opening.type == "paragraph_open" and opening.level == 0 and opening.map:
            token.content = "\n".join(lines[slice(*opening.map)])
