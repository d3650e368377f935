"""`session_recorder`."""

from typing import Annotated

from pydantic import Field

from entities.config.section import Section


class Recorder(Section):
    path = "session_recorder"

    enabled: bool = Field(False, description="Keep recordings, and save each as a ZIP when the fleet stops.")
    max_events: int = Field(10_000, ge=1, le=100_000, description="A ZIP holds this many, the latest.")
    max_sessions_kept: int = Field(20, ge=1, le=1000, description="Ended recordings. The oldest go first.")
    redact_patterns: list[Annotated[str, Field(min_length=1, max_length=64)]] = Field(
        ["KEY", "SECRET", "TOKEN", "PASSWORD", "CREDENTIAL", "AUTH"],
        max_length=100,
        description="A value is masked if its name holds one of these, in any letter case.",
    )
