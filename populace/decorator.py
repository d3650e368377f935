"""The mark that makes a function an Entity's tool."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def tool(function: F) -> F:
    """Mark a typed, documented function at the top level of a file as a tool. See docs/tools/runtime-tools.md.

    The mark is read from the file's text, so the function is returned as it is, to be called and tested as usual.
    """
    return function
