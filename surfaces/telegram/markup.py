"""Markdown as Telegram takes it: plain text, with its formatting in a list beside it."""

from telegram import MessageEntity
from telegram.constants import MessageLimit
from telegramify_markdown import convert

from surfaces.chat.splitting import units

_STAND_IN = "\ue000"


def formatted(markdown: str) -> tuple[str, list[MessageEntity]]:
    """Where formatting would lose text or pass a limit, the Markdown is left as it is."""
    if _STAND_IN in markdown:
        return markdown, []
    # The converter drops whatever looks like HTML, such as the end of `List<String>`.
    text, spans = convert(markdown.replace("<", _STAND_IN), latex_escape=False)
    if (
        not text.strip()
        or units(text) > MessageLimit.MAX_TEXT_LENGTH
        or len(spans) > MessageLimit.MESSAGE_ENTITIES
    ):
        return markdown, []
    return text.replace(_STAND_IN, "<"), [
        MessageEntity(span.type, span.offset, span.length, url=span.url, language=span.language)
        for span in spans
        # A link to anything but the web is refused, or like tg://user pings someone.
        if span.type != "custom_emoji" and (span.url is None or span.url.startswith(("http://", "https://")))
    ]
