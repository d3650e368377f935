"""Shipped defaults and example Entities."""

from pathlib import Path


def folder() -> Path:
    return Path(__file__).parent
