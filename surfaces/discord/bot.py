"""The actor `surface/discord/<variable>`."""

from surfaces.chat.bot import Bot
from surfaces.chat.link import Link, LinkSettings


class DiscordBot(Bot):
    def _link(self, token: str, terms: LinkSettings) -> Link:
        from surfaces.discord.link import DiscordLink

        return DiscordLink(token, terms)
