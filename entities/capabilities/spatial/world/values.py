"""The small values that a world is made of. Lengths are metres, angles are radians, and Y is up."""

import json
import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
)
from pydantic.alias_generators import to_camel

from entities.capabilities.spatial.world import limits

Json = dict[str, Any]

COLORS = {
    "black": "#1c1d24",
    "blue": "#3d7bf2",
    "brown": "#8a5a3b",
    "cyan": "#35c9dd",
    "gold": "#e3b23c",
    "gray": "#8d909c",
    "green": "#3fb56b",
    "grey": "#8d909c",
    "magenta": "#d946c4",
    "orange": "#f28c33",
    "pink": "#f58fb5",
    "purple": "#8b5cf6",
    "red": "#e5484d",
    "silver": "#c4c8d0",
    "teal": "#1fa79a",
    "white": "#ffffff",
    "yellow": "#f7d348",
}


class WorldModel(BaseModel):
    """Keys are in camel case, and an unknown one is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, alias_generator=to_camel, defer_build=True
    )

    def stored(self) -> Json:
        """With every default filled in, so that the viewer needs to know none."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def brief(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def _listed(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() <= set("xyz"):
        return [value.get(axis, 0) for axis in "xyz"]
    return value


def _spread(value: Any) -> Any:
    return [value] * 3 if isinstance(value, int | float) else _listed(value)


def _color(text: str) -> str:
    text = text.strip().lower()
    if not re.fullmatch(r"#([0-9a-f]{3}){1,2}", text := COLORS.get(text, text)):
        raise ValueError(f"expected #rrggbb, or one of {', '.join(COLORS)}")
    return text


def _small(value: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(value, allow_nan=False, separators=(",", ":"))) > limits.STATE_BYTES:
        raise ValueError(f"expected at most {limits.STATE_BYTES:,} bytes of JSON")
    return value


_THREE = Field(min_length=3, max_length=3)
Coordinate = Annotated[float, Field(ge=-limits.METRES, le=limits.METRES)]
Length = Annotated[float, Field(gt=0, le=limits.METRES)]
Share = Annotated[float, Field(ge=0, le=1)]
Vector = Annotated[list[Coordinate], _THREE, BeforeValidator(_listed)]
Extent = Annotated[list[Length], _THREE, BeforeValidator(_spread)]
Color = Annotated[str, AfterValidator(_color)]
Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,95}$")]
Label = Annotated[str, StringConstraints(max_length=120)]
Data = Annotated[dict[str, JsonValue], AfterValidator(_small)]
