"""Bounds the number of values in JSON before it is parsed. Each may cost an object and a validation error."""

import re

from entities.base.errors import TooLarge

MAX_VALUES = 20_000
_UP_TO_A_VALUE = re.compile(rb'(?:"(?:[^"\\]++|\\.)*+"|[^",\[{]++)*+[,\[{]', re.DOTALL)


def check_values(text: bytes, most: int = MAX_VALUES) -> None:
    if sum(map(text.count, (b",", b"[", b"{"))) <= most:
        return
    at = 0
    for _ in range(most + 1):
        if (found := _UP_TO_A_VALUE.match(text, at)) is None:
            return
        at = found.end()
    raise TooLarge(f"This JSON may hold {most:,} values at most.")
