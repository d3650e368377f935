"""Tries an Entity's models in order until one answers."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from entities.base.messages import (
    ContextOverflow,
    Model,
    ModelError,
    Reply,
    Request,
    RequestRejected,
    TextSink,
    Unavailable,
)
from entities.config.declaration import ModelServer

log = logging.getLogger(__name__)

TRIED_LAST_SECONDS = 60
"""A server that was down goes to the end of the list for this long."""


@dataclass(slots=True)
class Fallbacks:
    """A `Model`. Each server is opened when it is first needed, so one that is set up wrongly stops no other."""

    servers: Sequence[ModelServer]
    open: Callable[[ModelServer], Awaitable[Model]]
    down_at: dict[ModelServer, float]
    """When each was last found down. An actor's turns share it."""
    clock: Callable[[], float]
    _opened: dict[ModelServer, Model] = field(default_factory=dict)

    async def complete(self, request: Request, sink: TextSink) -> Reply:
        recently = self.clock() - TRIED_LAST_SECONDS
        order = sorted(self.servers, key=lambda server: self.down_at.get(server, recently) > recently)
        errors: list[ModelError] = []
        for server in order:
            try:
                model = self._opened[server] = self._opened.get(server) or await self.open(server)
                is_last = len(errors) + 1 == len(order)
                return await model.complete(request if is_last else replace(request, has_fallback=True), sink)
            except (ContextOverflow, RequestRejected):
                raise  # the turn can mend these
            except ModelError as error:
                if len(order) == 1:
                    raise
                if isinstance(error, Unavailable):
                    self.down_at[server] = self.clock()
                log.warning("model %d of %d failed: %s", self.servers.index(server) + 1, len(order), error)
                errors.append(error)
        reasons = " ".join(dict.fromkeys(map(str, errors)))
        if waits := [error.retry_after for error in errors if isinstance(error, Unavailable)]:
            raise Unavailable(reasons, min(waits))
        raise ModelError(reasons)
