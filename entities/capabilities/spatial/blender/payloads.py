"""What each command of `ar_blender` takes."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from entities.capabilities.spatial.world.values import Vector, WorldModel

PROJECT_ID = "[a-z0-9][a-z0-9_-]{0,47}"
MAX_SOURCE_CHARS = 1_000_000

Number = Annotated[int, Field(ge=1, lt=2**31)]
View = Literal["perspective", "front", "back", "left", "right", "top", "bottom", "camera"]


class Payload(WorldModel):
    """Unlike the world's, these keys are in snake case."""

    model_config = ConfigDict(alias_generator=None)


class Shot(Payload):
    views: list[View] = Field(
        ["perspective"], min_length=1, max_length=4, description="`camera` is the scene's; the rest frame it."
    )
    position: Vector | None = Field(None, description="The eye, in Blender's axes. It replaces `views`.")
    look_at: Vector | None = Field(None, validation_alias=AliasChoices("look_at", "lookAt"))
    objects: list[str] = Field([], max_length=100, description="Names to frame. Default: all.")
    size: int = Field(512, ge=32, le=1024, description="Pixels a side.")
    samples: int = Field(24, ge=1, le=1024)
    frame: int | None = Field(None, ge=0, le=1_000_000)


class Named(Payload):
    project_id: str = Field(pattern=f"^{PROJECT_ID}$")


class Create(Payload):
    name: str = Field(min_length=1, max_length=80, pattern=r"^[^\x00-\x1f]+$")
    project_id: str | None = Field(None, pattern=f"^{PROJECT_ID}$", description="Default: made from `name`.")
    blend_file: str | None = Field(None, min_length=1, max_length=4096, description="In the workspace.")


class OnRevision(Named):
    revision: Number | None = Field(None, description="Default: the newest.")


class Show(OnRevision):
    position: Vector | None = Field(None, description="In the world, where Y is up.")


class Execute(Show):
    source: str = Field(min_length=1, max_length=MAX_SOURCE_CHARS)
    publish: bool = Field(True, description="False saves a draft, and leaves the world as it is.")
    timeout: float | None = Field(None, gt=0, description="Seconds.")
    wait: float | None = Field(None, ge=0, description="Return after these seconds, and let it work on.")
    request_id: str | None = Field(
        None,
        pattern=r"^[^\x00-\x1f]{1,200}$",
        description="A script that succeeded under it is not run again.",
    )

    @model_validator(mode="before")
    @classmethod
    def _names_no_program(cls, given: object) -> object:
        if isinstance(given, dict) and "executable" in given:
            raise ValueError("leave out `executable`, which is the setting tools.blender.executable")
        return given


class Render(OnRevision):
    options: Shot = Field(default_factory=Shot)


class Status(Payload):
    project_id: str | None = Field(None, pattern=f"^{PROJECT_ID}$", description="Default: list them all.")
    wait: float = Field(0, ge=0, description="Seconds to wait for its work to end.")

    @model_validator(mode="after")
    def _waits_for_one(self) -> Self:
        if self.wait and not self.project_id:
            raise ValueError("wait needs project_id")
        return self
