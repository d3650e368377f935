"""Tasks that nobody awaits. The event loop holds a task only weakly, so their owner must keep them."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


class Tasks(set["asyncio.Task[Any]"]):
    def start(self, work: Coroutine[Any, Any, T], context: Context | None = None) -> "asyncio.Task[T]":
        task = asyncio.create_task(work, context=context)
        self.add(task)
        task.add_done_callback(self.discard)
        return task

    async def close(self) -> None:
        for task in self:
            task.cancel()
        await asyncio.gather(*self, return_exceptions=True)
