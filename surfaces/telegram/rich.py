"""Reads the blocks of a rich message, which the library does not know yet and hands on as JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

_MEDIA = ("photo", "video", "animation", "audio", "voice_note", "document")


def text_of(blocks: list[Any]) -> str:
    return "\n".join(filter(None, map(_block, blocks)))


def media_in(blocks: list[Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each file's kind, and what Telegram says of it."""
    for block in blocks:
        if (kind := block.get("type")) in _MEDIA and (media := block.get(kind)):
            yield kind, media[-1] if kind == "photo" else media
        yield from media_in([*block.get("blocks", ()), *block.get("items", ())])


def _block(block: Mapping[str, Any]) -> str:
    """A kind that is not known here still gives its words."""
    parts = [_words(block.get(key)) for key in ("summary", "text", "expression")]
    parts += [text_of(block.get("blocks", [])), *map(_item, block.get("items", ()))]
    parts += [" | ".join(map(_words, row)) for row in block.get("cells", ())]
    parts += [_words(block.get(key)) for key in ("caption", "credit")]
    if place := block.get("location"):
        parts.append(f"[A location: {place['latitude']}, {place['longitude']}]")
    text = "\n".join(filter(None, parts))
    match block.get("type"):
        case "heading":
            return f"{'#' * block.get('size', 1)} {text}"
        case "pre":
            return f"```{block.get('language', '')}\n{text}\n```"
        case "blockquote" | "expandable_blockquote" | "pullquote":
            return "> " + text.replace("\n", "\n> ")
        case "divider":
            return "---"
    return text


def _item(item: Mapping[str, Any]) -> str:
    box = ("[x] " if item.get("is_checked") else "[ ] ") * bool(item.get("has_checkbox"))
    return f"{item.get('label') or '-'} {box}" + text_of(item.get("blocks", [])).replace("\n", "\n  ")


def _words(text: Any) -> str:
    if isinstance(text, list):
        return "".join(map(_words, text))
    if not isinstance(text, dict):
        return str(text or "")
    words = _words(text.get("text") or text.get("expression") or text.get("alternative_text"))
    return f"{words} ({url})" if (url := text.get("url")) and url != words else words
