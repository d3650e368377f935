"""Merges a file with what was saved through the bridge since the file was last applied."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from entities.catalog.problems import KeyPath, dotted

Body = Mapping[str, Any]


@dataclass(slots=True)
class Merged:
    declaration: dict[str, Any] = field(default_factory=dict)
    applied: dict[str, Any] = field(default_factory=dict)
    """The file, but for what a conflict held back. That is then a conflict the next time too."""
    conflicts: list[str] = field(default_factory=list)


def three_way(applied: Body | None, stored: Body, file: Body, *, force: bool, path: KeyPath = ()) -> Merged:
    """Key by key; a list is one value. With no record of what was `applied`, only what the file adds is safe."""
    merged = Merged()
    for key in {**file, **stored}:
        base, ours, theirs = (applied or {}).get(key), stored.get(key), file.get(key)
        taken = noted = theirs
        if ours == theirs or (ours == base and (applied is not None or ours is None)):
            pass
        elif theirs == base and applied is not None:
            taken = ours
        elif all(isinstance(value or {}, dict) for value in (base, ours, theirs)) and _has_keys(ours, theirs):
            known = None if applied is None else base or {}
            inner = three_way(known, ours or {}, theirs or {}, force=force, path=(*path, key))
            taken, noted = inner.declaration or None, inner.applied or None
            merged.conflicts += inner.conflicts
        elif not force:
            taken, noted = ours, base
            merged.conflicts.append(dotted((*path, key)))
        merged.declaration |= {} if taken is None else {key: taken}
        merged.applied |= {} if noted is None else {key: noted}
    return merged


def _has_keys(*values: Any) -> bool:
    return any(isinstance(value, dict) for value in values)
