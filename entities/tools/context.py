"""What a tool is given besides its arguments."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from entities.config.declaration import Declaration
from entities.gates.redaction import Redactor
from entities.models.messages import Message
from entities.origin import Origin
from entities.site import Site
from entities.tools.tool import Tool


class Resource(Protocol):
    @property
    def busy(self) -> bool:
        """True while it has work of its own, such as a live child process. That keeps the actor awake."""

    async def close(self) -> None: ...


R = TypeVar("R", bound=Resource)


class Resources:
    """What tools keep between calls. It lasts until the actor sleeps."""

    def __init__(self) -> None:
        self._held: dict[object, Resource] = {}

    def get(self, key: object, make: Callable[[], R]) -> R:
        if key not in self._held:
            self._held[key] = make()
        return cast(R, self._held[key])

    @property
    def busy(self) -> bool:
        return any(resource.busy for resource in self._held.values())

    async def close(self) -> None:
        held, self._held = self._held, {}
        await asyncio.gather(*(resource.close() for resource in held.values()))


@dataclass(frozen=True, slots=True)
class Context:
    site: Site
    entity: Declaration
    origin: Origin
    actor: str
    epoch: int
    resources: Resources = field(default_factory=Resources)
    redactor: Redactor = field(default_factory=Redactor)
    tools: Sequence[Tool[Any]] = ()
    """Every tool that the caller may use."""
    messages: Sequence[Message] = ()
    """The conversation as the model last saw it."""
    message: str | None = None
    """The text that this turn answers. None if there is no model to tell anything."""
    background: bool = False
    doubt: str | None = None
    """Whose unmarked words the model reads, if they are from a lower role. Then host tools ask first."""
    call_key: str = ""
    """Unique to this call in this fleet, and the same when the call is repeated after a crash."""

    @property
    def folder(self) -> Path:
        return self.site.home.folder(self.entity.id)
