"""The `ambient` block."""

from pydantic import Field

from entities.config.section import Switch


class Ambient(Switch):
    path = "ambient"

    enabled: bool = False
    auto_start: bool = Field(False, description="Start unasked, and again when a turn leaves new tasks.")
    idle_threshold_seconds: float = Field(30, ge=0, description="How long nobody must have spoken.")
    cooldown_seconds: float = Field(60, ge=0, description="Before each iteration.")
    max_iterations: int = Field(15, ge=1)
    autonomous_cooldown_seconds: float = Field(10, ge=0)
    autonomous_max_iterations: int = Field(100, ge=1)
    completion_signal: str = Field("[AMBIENT_DONE]", min_length=1, max_length=200)

    def cooldown(self, autonomous: bool) -> float:
        return self.autonomous_cooldown_seconds if autonomous else self.cooldown_seconds

    def cap(self, autonomous: bool) -> int:
        return self.autonomous_max_iterations if autonomous else self.max_iterations
