"""Who sees what of a world. A part belongs to the person or room whose conversation made it, until it is shared."""

from dataclasses import dataclass
from typing import Any

from entities.capabilities.spatial.world.settings import SpatialSettings
from entities.interface import Declaration, Origin

EVERYONE = ""
STAGE = ("environment", "avatar", "paused")
"""The parts that hold no words, and are always everyone's."""
_HANDLING = {"transform", "material", "visible", "physics", "grabbable", "status", "error", "entityIds"}
"""The keys that whoever sees a part may change."""


@dataclass(frozen=True, slots=True)
class View:
    entity: str
    owner: str = EVERYONE
    sees_all: bool = False
    shares: bool = False
    """What is made is for everyone."""
    restores: bool = False
    """The edit puts back what was there, so it tells nobody anything new."""

    @classmethod
    def of(cls, entity: Declaration, origin: Origin) -> "View":
        is_open = entity.section(SpatialSettings).shared
        return cls(
            entity.id, origin.owner, is_open or (origin.role == "operator" and not origin.room), is_open
        )

    @property
    def maker(self) -> str:
        return EVERYONE if self.shares else self.owner

    def sees(self, owner: str) -> bool:
        return self.sees_all or owner in (EVERYONE, self.owner)


def says_the_same(old: Any, new: Any) -> bool:
    def words(part: Any) -> dict[str, Any]:
        kept = {key: value for key, value in part.items() if key not in _HANDLING}
        return kept | {"control": part.get("control", {}) | {"value": 0}}

    return words(old) == words(new)
