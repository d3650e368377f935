"""The difference that applying files makes. It names keys and never values, which may be secrets."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from entities.catalog.problems import KeyPath, dotted, listed

MAX_LINES = 200

_SIGNS = {"added": "+", "changed": "~", "removed": "-"}

Action = Literal["added", "changed", "removed"]


class Change(BaseModel):
    action: Action
    kind: str
    """defaults, template, skill, server or entity."""
    name: str
    details: list[str] = []
    """The keys that differ, and the grants that come (+) and go (-)."""

    def line(self) -> str:
        what = "default.yaml" if self.kind == "defaults" else f"{self.kind} {self.name}"
        return f"{_SIGNS[self.action]} {what}" + (f": {listed(self.details, 12)}" if self.details else "")


class Changes(BaseModel):
    changes: list[Change] = []
    unchanged: int = 0
    """Entities in the files that stay as they are."""
    warnings: list[str] = []
    dry_run: bool = False

    def entities(self, action: Action) -> list[str]:
        return [change.name for change in self.changes if (change.kind, change.action) == ("entity", action)]

    def lines(self) -> list[str]:
        lines = [f"warning: {warning}" for warning in self.warnings]
        lines += [change.line() for change in self.changes[:MAX_LINES]]
        if len(self.changes) > MAX_LINES:
            lines.append(f"… and {len(self.changes) - MAX_LINES:,} more")
        counts = Counter(change.action for change in self.changes if change.kind == "entity")
        parts = [
            f"{counts[action]:,} {action}" for action in ("added", "changed", "removed") if counts[action]
        ]
        parts += [f"{self.unchanged:,} unchanged"] if self.unchanged or not parts else []
        summary = f"Entities: {', '.join(parts)}." if self.changes else "No changes."
        return [*lines, summary + (" Dry run: nothing was applied." if self.dry_run else "")]


def differing_keys(old: Any, new: Any, path: KeyPath = ()) -> Iterator[str]:
    if isinstance(old or new, dict) and isinstance(new or old, dict) and (old or new):
        old, new = old or {}, new or {}
        for key in {**old, **new}:
            yield from differing_keys(old.get(key), new.get(key), (*path, key))
    elif old != new:
        yield dotted(path)
