"""What a world holds besides its things: joints, programs, the environment and the avatar."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from entities.capabilities.spatial.world import limits
from entities.capabilities.spatial.world.things import Thing
from entities.capabilities.spatial.world.values import Color, Coordinate, Data, Id, Length, Vector, WorldModel

Preset = Literal["default", "workshop", "cozy", "nature", "space", "party", "focus", "night"]
Emotion = Literal["attentive", "calm", "concerned", "curious", "excited", "happy", "thoughtful"]
Gesture = Literal[
    "wave",
    "greet",
    "nod",
    "no",
    "point",
    "shrug",
    "celebrate",
    "explain",
    "dance",
    "thinking",
    "handRaising",
    "cheering",
    "clapping",
]


class Motor(WorldModel):
    velocity: Coordinate = Field(description="Radians a second, or metres for a slider.")
    strength: float = Field(50, ge=0, le=100_000, description="0 lets it swing freely.")


class Joint(WorldModel):
    id: Id
    type: Literal["hinge", "slider", "ball", "spring", "rope"]
    a: Id
    b: Id
    anchor_a: Vector = Field([0, 0, 0], description="Where it holds a, from a's centre.")
    anchor_b: Vector = [0, 0, 0]
    axis: Vector = Field([0, 1, 0], description="Of a hinge or slider, in a's frame.")
    limits: list[Coordinate] | None = Field(
        None, min_length=2, max_length=2, description="The least and most angle or travel."
    )
    motor: Motor | None = None
    length: Length = Field(1, description="Of a rope, or of a spring at rest.")
    stiffness: float = Field(50, ge=0, le=100_000)
    damping: float = Field(1, ge=0, le=10_000)

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.a == self.b:
            raise ValueError("a and b are the same")
        if not any(self.axis):
            raise ValueError("axis has no direction")
        if (self.motor or self.limits) and self.type not in ("hinge", "slider"):
            raise ValueError("only a hinge or a slider has a motor or limits")
        if self.limits and self.limits[0] > self.limits[1]:
            raise ValueError("the lesser of the limits comes first")
        return self


class Program(WorldModel):
    id: Id
    source: str = Field(
        min_length=1, description="JavaScript that defines `tick(dt, time)` or `onEvent(event)`."
    )
    entity_ids: list[Id] = Field([], max_length=limits.ENTITIES, description="Those it may read and change.")
    params: Data = {}
    state: Data = Field({}, description="Saved as it runs.")
    status: Literal["running", "paused", "failed"] = "running"
    error: str | None = Field(None, max_length=500, description="Why it failed.")

    @field_validator("source")
    @classmethod
    def _fits(cls, source: str) -> str:
        if len(source.encode()) > limits.SOURCE_BYTES:
            raise ValueError(f"expected at most {limits.SOURCE_BYTES:,} bytes")
        return source


class Environment(WorldModel):
    """A preset, and what is to differ from it."""

    preset: Preset = "default"
    sky: Color | None = None
    ground: Color | None = None
    lighting: Color | None = Field(None, description="The color of the main light.")
    fog: float | None = Field(None, ge=0, le=1, description="Its density. 0.05 hides what is 40 m away.")
    exposure: float | None = Field(None, ge=0.1, le=4)


class Avatar(WorldModel):
    position: Vector = [0, 0, 0]
    speed: Literal["walk", "fast"] = "walk"
    look: Id = "user"
    emotion: Emotion = "calm"
    intensity: float = 0.6


class Document(WorldModel):
    """A whole world, as it is exported. On import, `revision`, `avatar` and `paused` are passed over."""

    revision: int = 0
    entities: list[Thing] = Field(max_length=limits.ENTITIES)
    joints: list[Joint] = Field([], max_length=limits.JOINTS)
    programs: list[Program] = Field([], max_length=limits.PROGRAMS)
    environment: Environment = Environment()
    avatar: Avatar = Avatar()
    paused: bool = False
