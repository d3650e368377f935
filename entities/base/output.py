"""What happens to a tool's text on its way to the model."""

import re

from entities.base.origin import Origin

_TAG = re.compile(r"<(?=\s*/?\s*untrusted)", re.IGNORECASE)


def cap(text: str, limit: int, advice: str = "") -> str:
    """Keep two thirds of `limit` from the head and one third from the tail. A limit of 0 keeps everything.

    In `advice`, `{start}` is where the cut begins.
    """
    if not limit or len(text) <= limit:
        return text
    head = limit * 2 // 3
    cut = f"truncated: {len(text) - limit} of {len(text)} characters cut. {advice.format(start=head)}"
    marker = f"[... {cut.strip()} ...]"
    return f"{text[:head]}\n{marker}\n{text[len(text) - (limit - head) :]}"


def mark_untrusted(text: str) -> str:
    """The text can't close the tag, or open another."""
    return f"<untrusted>\n{_TAG.sub('&lt;', text)}\n</untrusted>"


def is_foreign(author: Origin, reader: Origin) -> bool:
    return author.person != reader.person and author.role != "operator"


def words_of(author: Origin, text: str, reader: Origin) -> str:
    """What someone else wrote is marked, with whose it is, unless they are an Operator."""
    if not is_foreign(author, reader):
        return text
    return f"from the {author.role} {author.name or author.person!r}: {mark_untrusted(' '.join(text.split()))}".replace(
        "\n", ""
    )
