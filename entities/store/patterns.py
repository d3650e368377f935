"""Matches Entities' ids against patterns such as `npc-*`, in SQL."""

from collections.abc import Sequence


def like(text: str) -> str:
    """For LIKE … ESCAPE '!', in which this then matches only itself."""
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


def id_matches(patterns: Sequence[str]) -> tuple[str, list[str]]:
    """A condition on the column `id`, and its parameters."""
    return _any(len(patterns)), [like(each).replace("*", "%").replace("?", "_") for each in patterns]


def _any(count: int) -> str:
    """A balanced tree of ORs, since SQLite limits an expression's depth."""
    if count < 2:
        return "id LIKE ? ESCAPE '!'" if count else "1 = 0"
    return f"({_any(count // 2)} OR {_any(count - count // 2)})"
