"""The things in a world. Tools and routes call them entities, in lower case."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from entities.capabilities.spatial.world import limits
from entities.capabilities.spatial.world.values import (
    Color,
    Coordinate,
    Extent,
    Id,
    Label,
    Share,
    Vector,
    WorldModel,
)
from entities.interface import explain

PICTURE = re.compile(r"data:image/(png|jpeg|gif|webp|svg\+xml);base64,[A-Za-z0-9+/]+=*")
PanelType = Literal["markdown", "card", "code", "image", "chart"]
Number = Annotated[float, Field(ge=-1e15, le=1e15)]


class Transform(WorldModel):
    position: Vector = Field([0, 0, 0], description="Of its centre, from its parent. The floor is y = 0.")
    rotation: Vector = Field([0, 0, 0], description="Euler angles, in XYZ order.")
    scale: Extent = [1, 1, 1]


class Geometry(WorldModel):
    shape: Literal["box", "sphere", "cylinder", "cone", "torus", "mesh", "line"] = "box"
    size: Extent = Field([0.3, 0.3, 0.3], description="Width, height and depth, or one number for all.")
    vertices: list[Coordinate] | None = Field(
        None, max_length=3 * limits.VERTICES, description="For a mesh or line: x, y, z, x, y, z…"
    )
    indices: list[Annotated[int, Field(ge=0)]] | None = Field(
        None, max_length=6 * limits.VERTICES, description="Three for each triangle of a mesh."
    )
    instances: list[Transform] | None = Field(
        None, min_length=1, max_length=limits.INSTANCES, description="Draws a copy at each. Without physics."
    )

    @model_validator(mode="before")
    @classmethod
    def _flattened(cls, given: Any) -> Any:
        points = given.get("vertices") if isinstance(given, dict) else None
        if isinstance(points, list) and all(isinstance(point, list) and len(point) == 3 for point in points):
            return given | {"vertices": [number for point in points for number in point]}
        return given

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        points, odd = divmod(len(self.vertices or ()), 3)
        least = {"mesh": 3, "line": 2}.get(self.shape)
        if least is None and (self.vertices or self.indices):
            raise ValueError("only a mesh or a line has vertices and indices")
        if least and (odd or points < least):
            raise ValueError(f"a {self.shape} needs {least} or more vertices, of three numbers each")
        if self.shape == "mesh" and (len(self.indices) if self.indices else points) % 3:
            raise ValueError("a mesh needs three indices, or else three vertices, for each triangle")
        if self.indices and max(self.indices) >= points:
            raise ValueError(f"an index is past the last of the {points} vertices")
        if self.shape == "line" and (self.instances or self.indices):
            raise ValueError("a line has no instances or indices")
        return self


class Material(WorldModel):
    color: Color = "#8f96f2"
    roughness: Share = 0.5
    metalness: Share = 0
    opacity: Share = 1
    emissive: Color | None = Field(None, description="Default: its color.")
    glow: float = Field(0, ge=0, le=10, description="How brightly it emits.")
    pattern: Literal["stripes", "pips"] | None = Field(None, description="As on a beach ball, or a die.")


class Physics(WorldModel):
    mode: Literal["dynamic", "fixed", "kinematic"] = Field(
        "dynamic", description="A kinematic body goes where it is put, and pushes others."
    )
    mass: float = Field(1, ge=0.001, le=10_000, description="Kilograms.")
    restitution: Share = 0.2
    friction: float = Field(0.6, ge=0, le=10)
    damping: float = Field(0.1, ge=0, le=100)
    gravity: float = Field(1, ge=-10, le=10, description="A multiple of Earth's.")


class Control(WorldModel):
    type: Literal["button", "toggle", "slider"] = "button"
    label: Label = ""
    value: Number = Field(0, description="For a toggle, 0 or 1.")
    min: Number = 0
    max: Number = 1
    step: float = Field(0.01, gt=0)

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if self.min >= self.max or not self.min <= self.value <= self.max:
            raise ValueError("min must be below max, and value between them")
        return self


class Asset(WorldModel):
    url: str = Field(
        max_length=400,
        pattern=r"^(/[A-Za-z0-9_-][A-Za-z0-9_.-]*)+\.glb(\?[A-Za-z0-9_=&-]*)?$",
        description="A path on the bridge, as `ar_blender` publishes. A new one replaces the model.",
    )
    format: Literal["glb"] = "glb"
    fit: float | None = Field(
        None,
        gt=0,
        le=limits.METRES,
        description="Scales its longest side to this, and stands it on its position.",
    )


class Light(WorldModel):
    color: Color = "#ffffff"
    intensity: float = Field(8, ge=0, le=1000, description="Candela.")


class Text(WorldModel):
    content: str = Field(max_length=500)
    height: float = Field(0.12, gt=0, le=10, description="Of one line. It always faces the viewer.")
    color: Color = "#ffffff"
    pin: bool = Field(False, description="Points at its position from above.")


class Series(WorldModel):
    name: Label = ""
    values: list[Number] = Field(min_length=1, max_length=200)


class Chart(WorldModel):
    """The `content` of a chart panel, as JSON."""

    type: Literal["bar", "line"] = "bar"
    labels: list[Label] = Field(min_length=1, max_length=200)
    series: list[Series] = Field(min_length=1, max_length=6)

    @model_validator(mode="after")
    def _lines_up(self) -> Self:
        if any(len(series.values) != len(self.labels) for series in self.series):
            raise ValueError("each series needs one value for each label")
        return self


class Panel(WorldModel):
    type: PanelType = "markdown"
    title: Label = ""
    content: str = Field(description="Text; for a chart, its JSON; for an image, a Base64 `data:` URL.")
    width: float = Field(1.7, ge=0.2, le=20)

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        room = limits.IMAGE_BYTES * 4 // 3 + 40 if self.type == "image" else limits.PANEL_CHARS
        if len(self.content) > room:
            raise ValueError(f"the content may have {room:,} characters at most")
        if self.type == "image" and not PICTURE.fullmatch(self.content):
            raise ValueError("an image is a Base64 data: URL of a PNG, JPEG, GIF, WebP or SVG")
        if self.type == "chart":
            try:
                Chart.model_validate_json(self.content, strict=True)
            except ValidationError as error:
                example = '{"type": "bar", "labels": ["a", "b"], "series": [{"name": "n", "values": [1, 2]}]}'
                raise ValueError(f"a chart is JSON such as {example} ({explain(error)})") from None
        return self


_DETAILS = {"shape": "geometry"} | {kind: kind for kind in ("light", "control", "asset", "panel", "text")}
_HAVE_DEFAULTS = ("shape", "light", "control")


class Thing(WorldModel):
    id: Id
    kind: Literal["shape", "group", "light", "control", "asset", "panel", "text"] = "shape"
    name: Label | None = None
    label: Label | None = Field(None, description="Shown above it.")
    parent: Id | None = None
    tags: list[Label] = Field([], max_length=16)
    transform: Transform = Transform()
    geometry: Geometry | None = None
    material: Material = Material()
    physics: Physics | None = Field(None, description="Makes one body of it and the shapes beneath it.")
    control: Control | None = None
    asset: Asset | None = None
    light: Light | None = None
    panel: Panel | None = None
    text: Text | None = None
    grabbable: bool = Field(False, description="People can move it.")
    notify: bool = Field(
        True, description="Using or moving it sends you a message. It is an event either way."
    )
    visible: bool = True

    @model_validator(mode="before")
    @classmethod
    def _with_details(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        implied = next((kind for kind, key in _DETAILS.items() if given.get(key) is not None), "shape")
        kind = given.get("kind", implied)
        is_bare = kind in _HAVE_DEFAULTS and given.get(_DETAILS[kind]) is None
        return given | {"kind": kind} | ({_DETAILS[kind]: {}} if is_bare else {})

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for kind, key in _DETAILS.items():
            if (getattr(self, key) is None) == (kind == self.kind):
                raise ValueError(f"a {self.kind} {'needs' if kind == self.kind else 'has no'} `{key}`")
        is_airy = self.geometry and (self.geometry.shape == "line" or self.geometry.instances)
        if self.physics and (is_airy or self.kind not in ("shape", "group", "asset")):
            raise ValueError("only a solid shape, a group or an asset has `physics`")
        return self
