"""Styled text as Telegram takes it: plain text, with its formatting in a list beside it."""

from telegram import MessageEntity

from surfaces.chat.styling import Styled, units

_TYPES = {
    "bold": MessageEntity.BOLD,
    "italic": MessageEntity.ITALIC,
    "strike": MessageEntity.STRIKETHROUGH,
    "code": MessageEntity.CODE,
    "block": MessageEntity.PRE,
    "link": MessageEntity.TEXT_LINK,
}


def spans(text: Styled) -> list[MessageEntity]:
    found, at = [], 0
    for run in text:
        for kind, value in run.styles:
            if kind in _TYPES:
                url, language = (value, None) if kind == "link" else (None, value or None)
                found.append(MessageEntity(_TYPES[kind], at, units(run.text), url=url, language=language))
        at += units(run.text)
    return found


def unformatted(text: Styled) -> str:
    """For when Telegram refuses the formatting. Each link keeps its address."""
    return "".join(
        run.text
        + "".join(f" ({value})" for kind, value in run.styles if kind == "link" and value != run.text)
        for run in text
    )
