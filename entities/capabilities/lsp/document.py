"""A source file. People count lines and characters from 1; the protocol counts from 0, in UTF-16 units."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, unquote, urlsplit

from entities.capabilities.execution.interface import Execution
from entities.interface import ToolError

MAX_SOURCE_BYTES = 2 * 2**20

_LINE_END = re.compile(r"\r\n|\r|\n")
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_WORD = re.compile(r"[\w$]+")


@dataclass(frozen=True)
class Document:
    path: str
    """From the workspace."""
    uri: str
    text: str
    _pairs: dict[int, list[int]] = field(default_factory=dict, init=False, compare=False)
    """By line, the unit at which each character of two units starts. A minified file has all its places on one."""

    @cached_property
    def lines(self) -> list[str]:
        return _LINE_END.split(self.text)

    def line(self, index: int) -> str:
        return self.lines[index] if 0 <= index < len(self.lines) else ""

    def position(self, line: int, character: int) -> dict[str, int]:
        if line > len(self.lines):
            raise ToolError(f"{self.path} has no line {line}.")
        text = self.lines[line - 1]
        if character > len(text) + 1:
            raise ToolError(f"Line {line} of {self.path} has only {len(text)} characters.")
        return {"line": line - 1, "character": len(text[: character - 1].encode("utf-16-le")) // 2}

    def place(self, position: Mapping[str, int]) -> tuple[int, int]:
        """The inverse of `position`."""
        index, units = position["line"], position["character"]
        line = self.line(index)
        if index not in self._pairs:
            self._pairs[index] = [
                each.start() + count for count, each in enumerate(_TWO_UNITS.finditer(line))
            ]
        return index + 1, min(units - bisect_left(self._pairs[index], units), len(line)) + 1

    def word_at(self, line: int, character: int) -> str | None:
        words = _WORD.finditer(self.line(line - 1))
        return next((word[0] for word in words if word.start() <= character - 1 <= word.end()), None)


@dataclass(frozen=True, slots=True)
class Sources:
    """The workspace, whose files a server knows by their URIs."""

    execution: Execution
    root: str

    def relative(self, path: str) -> str:
        """What lies outside the workspace stays absolute."""
        whole = posixpath.normpath(posixpath.join(self.root, path))
        return "." if whole == self.root else whole.removeprefix(f"{self.root}/")

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.root, path))

    def uri(self, path: str) -> str:
        return "file://" + quote(self.absolute(path))

    def path(self, uri: str) -> str:
        """Servers differ in what they escape, so URIs are compared as paths."""
        parts = urlsplit(uri)
        return self.relative(unquote(parts.path)) if parts.scheme == "file" else uri

    async def read(self, path: str) -> Document:
        data = await self.execution.read(path, MAX_SOURCE_BYTES)
        if b"\0" in data:
            raise ToolError(f"{path} is not UTF-8 text.")
        return Document(self.relative(path), self.uri(path), data.decode("utf-8-sig", "replace"))
