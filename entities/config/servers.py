"""How to reach an MCP server."""

from typing import Literal

from pydantic import Field

from entities.config.section import Block


class McpServer(Block):
    transport: Literal["stdio", "http", "sse"]
    url: str | None = Field(None, description="For http and sse.")
    headers: dict[str, str] = Field({}, description="For http and sse. Write secrets as ${NAME}.")
    command: str | None = Field(None, description="For stdio.")
    args: list[str] = []
    env: dict[str, str] = Field({}, description="Added to the child's minimal environment.")
    inherit_env: list[str] = Field([], description="Names of variables passed on to the child.")
    cwd: str | None = Field(None, description="Where the child runs. Default: where the file was applied.")
    timeout: float = Field(120, gt=0, description="Seconds allowed for one call.")
