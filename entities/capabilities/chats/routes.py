"""The health of each bot."""

from dataclasses import dataclass

from entities.capabilities.chats import health
from entities.interface.routes import Call, route


@dataclass(frozen=True, slots=True)
class Bots:
    bots: list[health.Health]


@route("GET", "/api/bots")
async def list_bots(call: Call) -> Bots:
    """A bot is healthy while its platform answers its polls or heartbeats."""
    return Bots(await call.site.store.read(health.of_bots, call.site.clock()))
