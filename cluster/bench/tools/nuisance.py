# mypy: ignore-errors
"""A bad neighbour's runtime tools. An Entity runs this file; nothing imports it."""

import time

from populace import tool


@tool
def burn() -> str:
    """Keep one core busy for two seconds."""
    end = time.monotonic() + 2
    while time.monotonic() < end:
        pass
    return "burnt out"


@tool
def flood() -> str:
    """Return 50 MB."""
    return "water " * (50_000_000 // 6)
