"""The few places where metrics and traces look in. This class sees nothing; `actors.telemetry` has others."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from entities.base.events import Event
from entities.base.messages import Model, ToolCall
from entities.config.declaration import ModelServer
from entities.store.inbox import Item
from entities.store.log import Entry


class Instrumentation:
    def accepting(self, actor: str, traceparent: str | None) -> AbstractContextManager[Mapping[str, str]]:
        """Surrounds a surface's storing of a message. It gives what to store with the message's body."""
        return nullcontext({})

    def woke(self, item: Item, at: float) -> None:
        """A worker that woke at that time takes up its first item."""

    def start(self, actor: str, item: Item, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """Make the task in which a worker takes up an item."""
        return asyncio.create_task(work)

    def saw(self, item: Item, event: Event, entry: Entry) -> None:
        """One of the writer's observers."""

    def model(self, model: Model, inference: ModelServer) -> Model:
        return model

    def calling(self, call: ToolCall) -> AbstractContextManager[object]:
        """Surrounds a call's way through the tool runner."""
        return nullcontext()

    def traceparent(self) -> str | None:
        """What to hand to another actor, for its `relaying`."""
        return None

    def relaying(self, actor: str, tool: str, traceparent: str | None) -> AbstractContextManager[object]:
        """Surrounds an MCP actor's call to its server."""
        return nullcontext()
