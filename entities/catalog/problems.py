"""Mistakes in a document, each told with its file, line and key."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from entities.base.errors import ConfigError

KeyPath = tuple[str | int, ...]

MAX_PROBLEMS = 20


@dataclass(frozen=True, slots=True)
class Document:
    body: dict[str, Any]
    source: str
    """A file's path, or words such as "the stored template guard"."""
    lines: dict[KeyPath, int] = field(default_factory=dict)
    stored: bool = False
    """It passed its checks when it was applied, so what it names may since have gone."""

    def holds(self, path: KeyPath) -> bool:
        return find(self.body, path) is not None

    def problem(self, path: KeyPath, message: str) -> str:
        known = (self.lines.get(path[:length]) for length in range(len(path), -1, -1))
        line = next(filter(None, known), None)
        place = f"{self.source}:{line}" if line else self.source
        return ": ".join(filter(None, [place, dotted(path), message]))


class Problems:
    """Gathers mistakes, so that one run reports several. They are raised together as the block ends."""

    def __init__(self) -> None:
        self._found: dict[str, None] = {}

    def __enter__(self) -> "Problems":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._found:
            raise ConfigError("\n".join(self._found))

    def add(self, message: str) -> None:
        self._found[message] = None
        if len(self._found) >= MAX_PROBLEMS:
            raise ConfigError("\n".join(self._found))

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Note what the block raises, and go on after it."""
        try:
            yield
        except ConfigError as error:
            for message in str(error).splitlines():
                self.add(message)


def find(value: Any, path: Iterable[str | int]) -> Any:
    for key in path:
        if isinstance(value, Mapping):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{shown(key)}" for key in path).removeprefix(".")


def shown(text: str) -> str:
    """A user's word, fit for one line of a message."""
    word = text if text.isprintable() else ascii(text[:80])[1:-1]
    return word if len(word) <= 80 else word[:79] + "…"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(word[:80].lower(), list(known), n=1)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""


def listed(words: Iterable[str], limit: int = 8) -> str:
    words = list(words)
    more = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more
