"""The actor `surface/telegram/<variable>`."""

from surfaces.chat.bot import Bot
from surfaces.chat.link import Link, LinkSettings


class TelegramBot(Bot):
    def _link(self, token: str, terms: LinkSettings) -> Link:
        from surfaces.telegram.link import TelegramLink

        return TelegramLink(token, terms)
