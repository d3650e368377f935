"""The settings of `ar_blender`."""

from typing import ClassVar

from pydantic import Field

from entities.config.section import Section


class BlenderSettings(Section):
    path: ClassVar[str] = "tools.blender"

    enabled: bool = Field(True, description="False keeps the world, and refuses every `ar_blender` call.")
    executable: str = Field(
        "blender", min_length=1, description="A name on PATH or a path, where the Entity's commands run."
    )
    timeout: float = Field(1800, gt=0, description="Seconds, for a call that names none.")
    max_running: int = Field(2, ge=1, description="Projects that may be working at one time.")
    max_projects: int = Field(32, ge=1, le=1000)
    keep_revisions: int = Field(100, ge=1, le=10_000, description="Of each project. The oldest make room.")
    keep_mb: int = Field(1000, ge=1, description="Of each project's revisions. The oldest make room.")
