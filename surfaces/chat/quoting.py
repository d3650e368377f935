"""What the model reads of other people's words around a message. All of it is marked as theirs."""

from collections.abc import Sequence

from entities.base.output import cap, mark_untrusted
from surfaces.chat.bot_health import one_line
from surfaces.chat.link import MAX_EARLIER, Earlier, Incoming, OfferedFile, Quote

MAX_QUOTED_CHARS = 8000
MAX_EARLIER_CHARS = 1000
MAX_QUOTES = 10


def text(incoming: Incoming) -> str:
    """What is forwarded is the message itself, and often all of it."""
    forwards = [f"[Forwarded]\n{_marked([quote])}" for quote in incoming.forwards[:MAX_QUOTES]]
    return "\n\n".join(filter(None, [incoming.text, *forwards]))


def context(incoming: Incoming, earlier: Sequence[Earlier]) -> list[str]:
    talk = [one.quote for one in earlier if not one.starts_thread][-MAX_EARLIER:]
    parts = [
        ("This thread began with", [one.quote for one in earlier if one.starts_thread], MAX_QUOTED_CHARS),
        ("Said here just before, and not to you", talk, MAX_EARLIER_CHARS),
        ("It is a reply to", [incoming.replies_to] if incoming.replies_to else [], MAX_QUOTED_CHARS),
        ("Its links show", list(incoming.previews[:MAX_QUOTES]), MAX_EARLIER_CHARS),
    ]
    return [f"{title}:\n{_marked(quotes, limit)}" for title, quotes, limit in parts if quotes]


def files(incoming: Incoming, earlier: Sequence[Earlier]) -> list[OfferedFile]:
    """Its own, then those of the messages that it is about."""
    about = [*incoming.forwards, incoming.replies_to, *(one.quote for one in earlier if one.starts_thread)]
    return [*incoming.files, *(file for quote in about if quote for file in quote.files)]


def _marked(quotes: Sequence[Quote], limit: int = MAX_QUOTED_CHARS) -> str:
    """A quote's further lines are indented, so none can pass for another person's."""

    def shown(quote: Quote) -> str:
        words = " ".join([cap(quote.text, limit), *(f"[file: {file.name}]" for file in quote.files)]).strip()
        return f"{one_line(quote.author, 100) or 'Someone'}: " + "\n  ".join(words.splitlines())

    return mark_untrusted("\n".join(map(shown, quotes)))
