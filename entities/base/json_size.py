"""Measures JSON, and bounds its values before it is parsed. Each may cost an object and a validation error."""

import json
import re
from typing import Any

from entities.base.errors import TooLarge

MAX_VALUES = 20_000
_UP_TO_A_VALUE = re.compile(rb'(?:"(?:[^"\\]++|\\.)*+"|[^",\[{]++)*+[,\[{]', re.DOTALL)


def json_chars(value: Any) -> int:
    """A letter of any alphabet counts as one, not as the six of its escape."""
    return len(json.dumps(value, ensure_ascii=False))


def check_values(text: bytes, most: int = MAX_VALUES) -> None:
    if sum(map(text.count, (b",", b"[", b"{"))) <= most:
        return
    at = 0
    for _ in range(most + 1):
        if (found := _UP_TO_A_VALUE.match(text, at)) is None:
            return
        at = found.end()
    raise TooLarge(f"This JSON may hold {most:,} values at most.")
