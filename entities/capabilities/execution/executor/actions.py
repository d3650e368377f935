"""The payload of each request, and what it does."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt

from entities.capabilities.execution.executor.leases import Leases
from entities.capabilities.execution.interface import Command
from entities.capabilities.execution.local import CommandSettings, LocalExecution, Machine
from entities.capabilities.execution.personal import FOLDER, remove
from entities.capabilities.execution.survey import Query
from entities.capabilities.execution.wire import BYTES_AS_BASE64, Action, Request
from entities.interface import Refused


@dataclass(frozen=True, slots=True)
class Scope:
    """All that a request can reach: its own Entity's workspace and processes."""

    request: Request
    machine: Machine
    root: Path
    leases: Leases

    @property
    def folder(self) -> Path:
        entity, personal = self.request.entity, self.request.personal
        return self.root / f".{FOLDER}" / entity / personal.name if personal else self.root / entity

    def host(self, terms: CommandSettings | None = None) -> LocalExecution:
        machine = replace(self.machine, personal=self.request.personal)
        return LocalExecution(machine, self.folder, lambda: terms or CommandSettings())


class Payload(BaseModel, ABC):
    model_config = ConfigDict(**BYTES_AS_BASE64, extra="forbid", allow_inf_nan=False)

    once: ClassVar[bool] = False
    """It has an effect that a retry must not repeat."""

    @abstractmethod
    async def perform(self, scope: Scope) -> Any: ...


class Root(Payload):
    async def perform(self, scope: Scope) -> Any:
        return await scope.host().root()


class Read(Payload):
    path: str
    offset: NonNegativeInt
    limit: NonNegativeInt

    async def perform(self, scope: Scope) -> Any:
        return await scope.host().read_chunk(self.path, self.offset, self.limit)


class Write(Payload):
    once = True
    path: str
    data: bytes | None
    expect: str | None = None

    async def perform(self, scope: Scope) -> Any:
        return await scope.host().write(self.path, self.data, self.expect)


class Append(Payload):
    once = True
    path: str
    data: bytes

    async def perform(self, scope: Scope) -> Any:
        await scope.host().append(self.path, self.data)


class Entries(Payload):
    path: str

    async def perform(self, scope: Scope) -> Any:
        return await scope.host().entries(self.path)


class Survey(Payload):
    query: Query

    async def perform(self, scope: Scope) -> Any:
        return await scope.host().survey(self.query)


class Start(Payload):
    once = True
    command: Command
    terms: CommandSettings | None = None

    async def perform(self, scope: Scope) -> Any:
        for mount in self.terms.reach.mounts if self.terms else ():
            if Path(mount).resolve().is_relative_to(scope.root.resolve()):
                raise Refused(f"tools.execution.mounts names {mount}, where the executor keeps workspaces.")
        scope.leases.check_room(scope.request.entity)
        scope.leases.add(scope.request, await scope.host(self.terms).start(self.command))


class Wait(Payload):
    process: str
    seconds: NonNegativeFloat

    async def perform(self, scope: Scope) -> Any:
        return await scope.leases.find(scope.request, self.process).wait(self.seconds)


class Kill(Payload):
    process: str

    async def perform(self, scope: Scope) -> Any:
        await scope.leases.find(scope.request, self.process).child.kill()


class Send(Payload):
    once = True
    process: str
    data: bytes

    async def perform(self, scope: Scope) -> Any:
        await scope.leases.find(scope.request, self.process).child.send(self.data)


class Receive(Payload):
    process: str
    offset: NonNegativeInt

    async def perform(self, scope: Scope) -> Any:
        return await scope.leases.find(scope.request, self.process).receive(self.offset)


class Erase(Payload):
    async def perform(self, scope: Scope) -> Any:
        if not scope.request.personal:
            raise Refused("Only a person's own workspace can be erased.")
        await asyncio.to_thread(remove, scope.folder)


PAYLOADS: dict[Action, type[Payload]] = {
    "root": Root,
    "read": Read,
    "write": Write,
    "append": Append,
    "entries": Entries,
    "survey": Survey,
    "start": Start,
    "wait": Wait,
    "kill": Kill,
    "send": Send,
    "receive": Receive,
    "erase": Erase,
}
