"""What the model is shown of an edit: the changed lines, a syntax error that it made, or what it nearly matched."""

import ast
import json
import tomllib
import warnings
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest
from pathlib import PurePosixPath

import yaml

from entities.capabilities.execution.line_diff import hunks

MAX_REVIEWED_BYTES = 2**20
MAX_PARSED_BYTES = 2**18
"""Python's syntax tree can take 600 times the size of its source."""
MAX_YAML_DEPTH = 50
MAX_SHOWN_LINES = 40
_MAX_COMPARED_CHARS = 2000
_MAX_COMPARED_LINES = 200
_MAX_LINE_CHARS = 200


def numbered(lines: Iterable[str], first: int) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))


def changed_lines(old: bytes, new: bytes, redact: Callable[[str], str]) -> str:
    if max(len(old), len(new)) > MAX_REVIEWED_BYTES:
        return ""
    lines = list(hunks(_lines(old), _lines(new), 2))
    shown = [redact(line)[:_MAX_LINE_CHARS] for line in lines[:MAX_SHOWN_LINES]]
    more = [f"[{len(lines) - len(shown)} more lines]"] if len(lines) > len(shown) else []
    return "\n".join([*shown, *more])


def nearest(data: bytes, wanted: str) -> str:
    """The lines that are most like `wanted`, numbered. Empty if none are."""
    lines, sought = _lines(data[:MAX_REVIEWED_BYTES]), _lines(wanted.encode())[:MAX_SHOWN_LINES]
    bare = [line.strip()[:_MAX_LINE_CHARS] for line in lines]
    at, anchor = max(
        enumerate(line.strip() for line in sought), key=lambda pair: len(pair[1]), default=(0, "")
    )
    wanted_triples = _triples(anchor := anchor[:_MAX_LINE_CHARS])
    likely = nlargest(
        _MAX_COMPARED_LINES, dict.fromkeys(bare), lambda line: len(wanted_triples & _triples(line))
    )
    alike = get_close_matches(anchor, likely, n=3, cutoff=0.5)
    starts = [max(number - at, 0) for number, line in enumerate(bare) if line in alike][:20]

    def likeness(start: int) -> float:
        there = "\n".join(lines[start : start + len(sought)])
        return SequenceMatcher(None, there[:_MAX_COMPARED_CHARS], wanted[:_MAX_COMPARED_CHARS]).ratio()

    if not (anchor and starts):
        return ""
    best = max(starts, key=likeness)
    return numbered(lines[best : best + len(sought)], best + 1)


def _triples(line: str) -> set[str]:
    return {line[at : at + 3] for at in range(len(line) - 2)}


def new_syntax_error(path: str, old: bytes | None, new: bytes) -> str:
    """Nothing for a file that did not parse before either, which may be in a newer or looser dialect."""
    error = _syntax_error(path, new)
    if not error or (old and _syntax_error(path, old)):
        return ""
    return f"The file now has a syntax error. Fix it: {error}"


def _syntax_error(path: str, data: bytes) -> str:
    parse = _PARSERS.get(PurePosixPath(path).suffix)
    if parse is None or len(data) > MAX_PARSED_BYTES:
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(data)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}\n{error.text or ''}".rstrip()
    except (ValueError, yaml.YAMLError) as error:
        return str(error)
    except (RecursionError, MemoryError):
        return ""
    return ""


def _parse_yaml(data: bytes) -> None:
    """It gives up on deep nesting, which takes PyYAML minutes."""
    depth = 0
    for event in yaml.parse(data, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_YAML_DEPTH:
            return


_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": ast.parse,
    ".json": json.loads,
    ".toml": lambda data: tomllib.loads(data.decode("utf-8-sig")),
    **dict.fromkeys((".yaml", ".yml"), _parse_yaml),
}


def _lines(data: bytes) -> list[str]:
    return [
        line.removesuffix("\r") for line in data.decode("utf-8-sig", "replace").removesuffix("\n").split("\n")
    ]
