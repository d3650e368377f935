"""The base of every block of settings."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Block(BaseModel):
    """A mapping in a YAML file. Field descriptions go into the published JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Section(Block):
    """A block that a tool family owns. It is found with `Declaration.section`."""

    path: ClassVar[str]
    """Where it stands in a file, such as `tools.shell`."""


class Switch(Section):
    """The section that turns a family on and off. `enabled: true` in an Entity's file also grants it."""

    enabled: bool = True
