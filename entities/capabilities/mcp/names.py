"""What the model calls each server's tools."""

import hashlib
import re
from collections.abc import Container, Iterable
from itertools import count

MAX_NAME_CHARS = 64
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_TAG_CHARS = 8


def is_safe(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME_CHARS and not _UNSAFE.search(name)


def tagged(name: str, identity: object) -> str:
    """A safe spelling of `name`, which ends in a hash of `identity`."""
    tag = hashlib.sha256(ascii(identity).encode()).hexdigest()[:_TAG_CHARS]
    return f"{_UNSAFE.sub('_', name)[: MAX_NAME_CHARS - _TAG_CHARS - 1]}_{tag}"


def beside(name: str, taken: Container[str]) -> str:
    """A name for a tool that populace adds to a server's own, which keep theirs."""
    while name in taken:
        name += "_"
    return name


def model_names(tools: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """A distinct name for each server and tool: `mcp_<server>_<tool>` where providers take that, else a tagged one.

    A name depends on no other tool, unless two would share it, as `a` with `b_c` and `a_b` with `c` would.
    Then the earlier keeps it.
    """
    names: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for server, tool in dict.fromkeys(tools):
        name = plain = f"mcp_{server}_{tool}"
        attempts = count()
        while name in taken or not is_safe(name):
            name = tagged(plain, (server, tool, next(attempts)))
        names[server, tool] = name
        taken.add(name)
    return names
