"""The error for a server that is gone. It stands alone so that catching it does not load pygls."""

from entities.capabilities.execution.interface import Outcome
from entities.interface import ToolError


class Ended(ToolError):
    def __init__(self, message: str, outcome: Outcome | None = None) -> None:
        super().__init__(message)
        self.outcome = outcome
