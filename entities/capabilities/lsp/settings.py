"""The `lsp` block."""

from typing import Annotated, ClassVar

from pydantic import Field

from entities.capabilities.lsp.languages import LanguageName
from entities.config.section import Switch


class LspSettings(Switch):
    path: ClassVar[str] = "lsp"

    enabled: bool = False
    auto_diagnostics: bool = Field(
        False, description="Add a file's errors and warnings to each edit's result."
    )
    timeout: float = Field(120, gt=0, description="Seconds for one call, a server's start included.")
    auto_timeout: float = Field(20, gt=0, description="Seconds for which an edit waits for its diagnostics.")
    idle_seconds: float = Field(600, gt=0, description="A server that is unused for this long stops.")
    max_servers: int = Field(4, ge=1, description="Past this, the one that was used longest ago stops.")
    servers: dict[LanguageName, Annotated[list[str], Field(min_length=1)]] = Field(
        {}, description="A language's command line, in place of the usual one."
    )
