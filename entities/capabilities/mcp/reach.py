"""How an Entity or the bridge calls a connection's actor."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from entities.capabilities.mcp.connection import Connection
from entities.capabilities.mcp.questions import Asker
from entities.capabilities.mcp.results import Outcome
from entities.interface import ToolError, Unreachable
from entities.services.site import Fleet

T = TypeVar("T")

_PAUSES_SECONDS = (0, 0.2, 0.5, 1, 3)


async def ask(fleet: Fleet, connection: str, request: Callable[[Connection], Awaitable[T]]) -> T:
    """For a request that is safe to repeat. It outlasts an actor that is leaving or has just died."""
    for pause in _PAUSES_SECONDS:
        await asyncio.sleep(pause)
        with suppress(Unreachable):
            return await request(fleet.actor(connection, Connection))
    raise ToolError("Its actor could not be started.")


async def call_tool(
    fleet: Fleet,
    connection: str,
    tool: str,
    arguments: dict[str, Any],
    traceparent: str | None = None,
    caller: Mapping[str, str] | None = None,
    asker: Asker | None = None,
) -> Outcome:
    """Sent at most once. Connecting is a step of its own, so that an error can say whether the tool may have run."""
    try:
        await ask(fleet, connection, lambda actor: actor.connect())
    except ToolError as error:
        raise ToolError(f"It can't be reached, so the call was not made. {error}") from None
    return await once(
        fleet, connection, lambda actor: actor.call(tool, arguments, traceparent, caller, asker)
    )


async def once(fleet: Fleet, connection: str, request: Callable[[Connection], Awaitable[T]]) -> T:
    try:
        return await request(fleet.actor(connection, Connection))
    except Unreachable:
        raise ToolError("The connection was lost during the call. The outcome is unknown.") from None
