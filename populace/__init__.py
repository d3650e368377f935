"""populace hosts persistent AI Entities on Ray. This package is its whole public Python API."""

from entities.cli import shapes
from entities.cli.client import AsyncClient, Client, PopulaceError, Reply
from entities.cli.functions import Caller, caller
from populace.decorator import tool

__all__ = ["AsyncClient", "Caller", "Client", "PopulaceError", "Reply", "caller", "shapes", "tool"]
