"""Splits a long list over several statements."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

BATCH = 1000
"""Few enough for SQLite's limit on parameters, and for PostgreSQL to see the transaction at work."""


def batches(values: Sequence[T], mark: str = "?") -> Iterator[tuple[str, Sequence[T]]]:
    """Each batch, after its marks as SQL lists them."""
    for start in range(0, len(values), BATCH):
        some = values[start : start + BATCH]
        yield ", ".join([mark] * len(some)), some
