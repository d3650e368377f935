"""The actor `surface/slack/<variable>`."""

from surfaces.chat.bot import Bot
from surfaces.chat.link import Link, LinkSettings


class SlackBot(Bot):
    def _link(self, token: str, terms: LinkSettings) -> Link:
        from surfaces.slack.link import SlackLink

        return SlackLink(token, terms)
