"""What every actor is given: its surroundings, and a way to reach the other actors."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from entities.base.home import Home
from entities.base.secrets import Secrets
from entities.services.instrumentation import Instrumentation
from entities.store.database import Database
from entities.store.outages import PatientReads

T = TypeVar("T")

SUPERVISOR = "supervisor"
"""The name of the one actor that Ray itself restarts."""


class Unreachable(Exception):
    """The actor could not be started, or it died. The call may or may not have run."""


class Absent(Unreachable):
    """The Entity is no longer where the call went, and the call had no effect."""


class Fleet(Protocol):
    def actor(self, name: str, interface: Callable[..., T]) -> T:
        """A stand-in whose async methods run in the named actor, which is started if need be.

        Arguments and results must be picklable and hold no secret. What the method raises is raised here.
        """

    def peek(self, name: str, interface: Callable[..., T]) -> T:
        """Like `actor`, but calls raise `Unreachable` rather than start it."""

    def nudge(self, name: str, *, asleep: bool = True) -> None:
        """Say that this actor's inbox has work. Nothing waits on it: the supervisor's sweep is the backstop."""

    async def until_live(self, name: str, timeout: float) -> bool:
        """Wait for the actor without starting it."""

    async def restart_supervisor(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Services:
    home: Home
    store: Database
    secrets: Secrets
    fleet: Fleet
    environ: Mapping[str, str]
    """This node's environment, with the user's own HOME."""
    clock: Callable[[], float] = time.time
    node_ip: str = "127.0.0.1"
    instrumentation: Instrumentation = field(default_factory=Instrumentation)
    host: str | None = None
    """The shared host that this runs in, if any."""

    def patient(self) -> "Services":
        """For an actor that should wait out a restart of the store, where a surface would answer "later"."""
        return replace(self, store=PatientReads(self.store))
