"""populace hosts persistent AI Entities on Ray. This package is its whole public Python API."""

from entities.cli.client import Client, PopulaceError, Reply
from populace.decorator import tool

__all__ = ["Client", "PopulaceError", "Reply", "tool"]
