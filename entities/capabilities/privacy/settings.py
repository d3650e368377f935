"""The `retention` block."""

from pydantic import Field

from entities.config.section import Section


class Retention(Section):
    path = "retention"

    conversation_days: int = Field(
        0,
        ge=0,
        le=36_500,
        description="Older turns, with their files, and ended goals are erased. 0 keeps them.",
    )
    memory_days: int = Field(
        0, ge=0, le=36_500, description="Older memories and journal entries are erased. 0 keeps them."
    )
