"""Turns YAML text into JSON values, and remembers the line of each key.

YAML 1.1 guesses types from spelling, so that `no` is false and `1.10` is 1.1. Here a bare scalar becomes a
number or a flag only if JSON would spell that value the same way. All else stays text, and the setting's own
type then decides. Nothing that was typed is lost.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from entities.base.errors import ConfigError
from entities.catalog.problems import Document, KeyPath, shown

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""In one document, with its aliases written out."""
MAX_ALIASED_CHARS = 16 * 2**20
"""What the aliases of one file may stand for."""

_VALUE_CHARS = 16  # what a value costs besides its text, so that empty ones count too
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,17})?")
_STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")
}
_NO_BREAK = "This file holds no-break spaces, as text copied from a web page does. Use plain spaces."
_SLASHES = "A comment starts with #, not //."
_HINTS = {
    "cannot start any token": "Indent with spaces, not tabs, and put quotes around text that starts with a symbol.",
    "tab character": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation, and put quotes around text that holds `: `.",
    "expected ',' or": "Inside [ ] and { }, put quotes around ${NAME} and around text that holds a symbol.",
    "Unicode character escape": "Type the character itself, in place of a pair of \\u escapes.",
    "escape": "Put single quotes around text that holds a backslash.",
}


def parse(text: str, source: str) -> Iterator[Document]:
    """Each document of a file, but for the empty ones."""
    try:
        yield from _Reader(text, source).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = error.context_mark.line + 1 if error.context_mark else line
        context = f" ({error.context} from line {began})" if began != line else ""
        hint = next((hint for sign, hint in _HINTS.items() if sign in str(error.problem)), "")
        if text.startswith("```"):
            hint = "Remove the ``` lines around it."
        elif re.search(r"(?m)^[ \t]*//", text):
            hint = _SLASHES
        elif re.search(r"(?m)^[ -]*(\w+:)?\xa0", text):
            hint = _NO_BREAK
        raise ConfigError(
            f"{source}:{line}: not valid YAML: {error.problem}{context}. {hint}".strip()
        ) from None
    except (yaml.YAMLError, UnicodeEncodeError):
        odd = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, odd.start() if odd else 0) + 1
        raise ConfigError(
            f"{source}:{line}: this line holds a control character. Save it as plain UTF-8."
        ) from None


@dataclass(frozen=True, slots=True)
class _Anchor:
    value: Any
    values: int
    chars: int


class _Reader:
    def __init__(self, text: str, source: str) -> None:
        self._next = _LOADER(text).get_event
        self._source = source
        self._anchors: dict[str, _Anchor] = {}
        self._lines: dict[KeyPath, int] = {}
        self._values = self._chars = self._aliased_chars = 0

    def documents(self) -> Iterator[Document]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                first = self._next()
                self._anchors, self._lines, self._values = {}, {(): _line(first)}, 0
                body = self._value(first, ())
                if isinstance(body, dict):
                    yield Document(body, self._source, self._lines)
                elif body is not None:
                    hint = _NO_BREAK if "\xa0" in str(body) else "Put --- between Entities."
                    hint = _SLASHES if str(body).startswith("//") else hint
                    raise self._error(first, f"expected keys, such as `name: Ada`. {hint}")

    def _value(self, event: Any, path: KeyPath) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag and event.tag not in _STANDARD_TAGS:
            raise self._error(
                event, f"the tag {shown(event.tag)} means nothing here. If it is text, quote it."
            )
        if len(path) > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep")
        values, chars = self._values, self._chars
        value: Any
        if kind is yaml.ScalarEvent:
            self._count(event, 1, len(event.value))
            value = _bare(event.value) if event.implicit[0] else event.value
        else:
            self._count(event, 1, 0)
            value = self._mapping(path) if kind is yaml.MappingStartEvent else self._list(path)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, self._values - values, self._chars - chars)
        return value

    def _list(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            here = (*path, len(items))
            self._lines[here] = _line(event)
            items.append(self._value(event, here))
        return items

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(
                    event, "a key must be plain text. Put quotes around text that starts with {."
                )
            key, here = event.value, (*path, event.value)
            if key.startswith("\xa0"):
                raise self._error(event, _NO_BREAK)
            if key in mapping:
                raise self._error(event, f"`{shown(key)}` is given twice; first on line {self._lines[here]}")
            self._lines[here] = _line(event)
            self._chars += len(key)
            mapping[key] = self._value(self._next(), here)
        if "<<" in mapping:
            merged = mapping.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise ConfigError(f"{self._source}:{self._lines[*path, '<<']}: `<<` takes mappings only")
                mapping.update({key: value for key, value in other.items() if key not in mapping})
        return mapping

    def _alias(self, event: Any) -> Any:
        if (anchor := self._anchors.get(event.anchor)) is None:
            name = shown(event.anchor)
            raise self._error(
                event, f"*{name} follows no finished &{name}. If it is text, put quotes around it."
            )
        self._aliased_chars += anchor.chars + anchor.values * _VALUE_CHARS
        if self._aliased_chars > MAX_ALIASED_CHARS:
            raise self._error(event, "the aliases in this file expand to more than 16 MiB. Use a template.")
        self._count(event, anchor.values, anchor.chars)
        return anchor.value

    def _count(self, event: Any, values: int, chars: int) -> None:
        self._values += values
        self._chars += chars
        if self._values > MAX_VALUES:
            raise self._error(event, f"this document holds more than {MAX_VALUES:,} values, aliases expanded")

    def _error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self._source}:{_line(event)}: {message}")


def _bare(text: str) -> Any:
    if _NUMBER.fullmatch(text) and repr(number := json.loads(text)) == text:
        return number
    return _WORDS.get(text, text)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
