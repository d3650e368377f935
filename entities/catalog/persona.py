"""Keeps track of the words in a persona that a Player wrote. The model can't be told to doubt its own persona."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from entities.catalog.rows import encode
from entities.config.declaration import PERSONA

_FREE_KEYS = ("core_traits", "behavioral_patterns")


def persona_texts(declaration: Mapping[str, Any]) -> set[str]:
    return {text for key in PERSONA for text in _texts(declaration.get(key)) if text.strip()}


def still_in(words: Iterable[str], declaration: Mapping[str, Any]) -> str:
    """For the column `players_words`. Adding to a Player's text does not make it an Operator's."""
    texts = persona_texts(declaration) if words else ()
    return encode(sorted({word for word in words if any(word in text for text in texts)}))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from inner.keys() if key in _FREE_KEYS else ()
            yield from _texts(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner)
