"""Matches Entities' ids against patterns such as `npc-*`, in SQL."""

from collections.abc import Sequence


def like(text: str) -> str:
    """For LIKE … ESCAPE '!', in which this then matches only itself."""
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


def is_id(pattern: str) -> bool:
    return "*" not in pattern and "?" not in pattern


def id_matches(patterns: Sequence[str]) -> tuple[str, list[str]]:
    """A condition on the column `id`, and its parameters."""
    ids = [each for each in patterns if is_id(each)]
    likes = [like(each).replace("*", "%").replace("?", "_") for each in patterns if not is_id(each)]
    among = [f"id IN ({', '.join('?' * len(ids))})"] * bool(ids)
    return _any(among + ["id LIKE ? ESCAPE '!'"] * len(likes)), ids + likes


def _any(conditions: list[str]) -> str:
    """A balanced tree of ORs, since SQLite limits an expression's depth."""
    if not (half := len(conditions) // 2):
        return conditions[0] if conditions else "1 = 0"
    return f"({_any(conditions[:half])} OR {_any(conditions[half:])})"
