"""The settings that the `files`, `shell` and `code` families share."""

from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field

from entities.config.section import Block, Section


class Trusted(Block):
    network: bool = Field(False, description="Share the machine's network, private addresses included.")
    disk_mb: int = Field(256, ge=1)
    memory_mb: int = Field(512, ge=64, description="For all of its commands together, and for /tmp.")
    max_processes: int = Field(128, ge=16, description="Threads count too.")
    max_timeout: float = Field(600, gt=0, description="Seconds for any command, in the background too.")


class ExecutionSettings(Section):
    path: ClassVar[str] = "tools.execution"
    model_config = ConfigDict(coerce_numbers_to_str=True)

    base_url: str | None = Field(None, description="Where `populace executor` listens. It comes first.")
    rpc_path: str = Field("/rpc", pattern="^/")
    token_env: str = Field("EXECUTOR_TOKEN", description="The name of the variable that holds its token.")
    timeout: float = Field(45, gt=0, description="Seconds for which a silent executor is tried again.")
    allow_local: bool = Field(False, description="Run commands on this machine, unconfined.")
    workspace_dir: str | None = Field(None, description="Default: `workspace` in the Entity's folder.")
    env: dict[Annotated[str, Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$")], str] = Field(
        {}, description="Variables that commands get."
    )
    network: bool = Field(False, description="Sandbox only. Share the machine's network.")
    mounts: list[str] = Field([], description="Sandbox only. Paths that commands may read.")
    memory_mb: int = Field(4096, ge=32, description="Sandbox only. For each process, and for /tmp.")
    max_timeout: float = Field(3600, gt=0, description="The most seconds that a call may ask for.")
    trusted: Trusted = Field(
        Trusted(), description="For each workspace that `approval.trusted` gives a person."
    )
    max_output_bytes: int = Field(
        100_000, ge=100, le=10_000_000, description="Kept of each stream: its head and its tail."
    )
