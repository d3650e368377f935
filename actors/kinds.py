"""Which class stands behind each actor's name."""

from importlib import import_module
from typing import Any

KINDS = {
    "supervisor": "entities.supervisor:Supervisor",
    "entity/": "entities.entity:Entity",
    "coder/": "entities.goals.coder:Coder",
    "mover/": "entities.archive.mover:Mover",
    "mcp/": "entities.mcp.connection:Connection",
    "model/embedded": "entities.models.embedded.actor:EmbeddedModel",
    "model/voice": "entities.voice.actor:VoiceModels",
    "surface/bridge/": "surfaces.bridge.app:Bridge",
    "surface/telegram/": "surfaces.telegram.bot:TelegramBot",
    "surface/discord/": "surfaces.discord.bot:DiscordBot",
}


def actor_class(name: str) -> type[Any]:
    for prefix, place in KINDS.items():
        if name.startswith(prefix):
            module, _, attribute = place.partition(":")
            found: type[Any] = getattr(import_module(module), attribute)
            return found
    raise LookupError(f"no kind of actor is named {name}")
