"""The routines that an Entity's file declares."""

from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints

from entities.capabilities.time.editing import Remark, Task
from entities.capabilities.time.routines import Priority
from entities.interface import Block, Section


class DeclaredRoutine(Block):
    description: Task = Field(description="What to do each time.")
    schedule: str = Field(description="Cron, or English such as `every weekday at 9am`.")
    priority: Priority = Field("normal", description="After downtime, `high` always catches up; `low` never.")
    context: Remark = ""
    conversation: Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]{1,200}$")] = Field(
        "main", description="Where its results go."
    )
    enabled: bool = True


class DeclaredRoutines(Section):
    """By name. They run with an Operator's rights, and need no grant."""

    path = "routines"
    model_config = ConfigDict(extra="allow")

    __pydantic_extra__: dict[str, DeclaredRoutine]

    @property
    def by_name(self) -> dict[str, DeclaredRoutine]:
        return self.__pydantic_extra__
