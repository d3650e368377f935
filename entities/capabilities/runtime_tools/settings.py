"""The `runtime_tools` block."""

from typing import ClassVar

from pydantic import Field

from entities.config.section import Switch


class RuntimeToolsSettings(Switch):
    path: ClassVar[str] = "runtime_tools"

    enabled: bool = False
    allow_create: bool = Field(False, description="Allow `create` and `fetch`, each with approval.")
    allow_install: bool = Field(False, description="Allow `add` and `reload`, each with approval.")
    sandbox_timeout: float = Field(30, gt=0, description="Seconds for a trial in the sandbox.")
    timeout: float = Field(120, gt=0, description="Seconds for a call of a loaded tool.")
    files: list[str] = Field([], max_length=32, description="Python files of tools that need no approval.")
