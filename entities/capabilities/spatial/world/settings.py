from pydantic import Field

from entities.config.section import Switch


class SpatialSettings(Switch):
    path = "tools.spatial"

    show_seconds: float = Field(
        3, ge=0, le=120, description="How long a tool waits for an open viewer to draw its change."
    )
    consent_seconds: float = Field(60, gt=0, le=600, description="How long a capture waits for an answer.")
    shared: bool = Field(False, description="Everyone who reaches the Entity sees all that is in its world.")
    notify: bool = Field(True, description="Using a control or moving an object starts a turn.")
