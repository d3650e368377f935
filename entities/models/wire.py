"""The rules of a valid history that all providers share, applied on the way out. What is stored stays raw."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

from entities.models.messages import AssistantMessage, Image, Message, ToolMessage

EMPTY = "(empty)"
GO_ON = "Continue."
IMAGE_TYPES = frozenset({"image/jpeg", "image/png", "image/gif", "image/webp"})
MAX_DEPTH = 64

_ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_REASONING_REFUSED = "reasoning refused"


def clean(text: str) -> str:
    """Text that any store and server takes: surrogates paired or replaced, and no NUL."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "")


def storable(value: Any, levels: int = MAX_DEPTH) -> Any:
    """A server's JSON without what Python's parser takes and others refuse."""
    if isinstance(value, dict):
        return {clean(key): storable(item, levels - 1) for key, item in value.items()} if levels else None
    if isinstance(value, list):
        return [storable(item, levels - 1) for item in value] if levels else None
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return clean(value) if isinstance(value, str) else value


def encode(value: Any) -> bytes:
    return clean(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def legal_name(name: str) -> str:
    return _ILLEGAL_IN_NAME.sub("_", name[:64]) or "unnamed"


def legal_arguments(arguments: str) -> dict[str, Any]:
    """An object, whatever the model wrote. Junk is kept as text, so that the model can see its mistake."""
    try:
        value = json.loads(arguments.strip() or "{}")
        if isinstance(value, dict):
            return dict(storable(value))
    except (ValueError, RecursionError):
        pass
    return {"invalid_arguments": arguments[:2000]}


def unreadable(image: Image) -> str:
    return f"[An image of type {image.media_type}, which the model can't read.]"


def with_legal_ids(
    messages: Sequence[Message], legal: re.Pattern[str]
) -> Iterator[tuple[Message, tuple[str, ...]]]:
    """Each message, with the ids to send in place of its own, or none if its own will do.

    A replacement depends only on what came before it, so a growing history keeps its cached prefix.
    """
    seen: set[str] = set()
    unanswered: list[tuple[str, str]] = []
    for message in messages:
        ids: tuple[str, ...] = ()
        if isinstance(message, AssistantMessage):
            unanswered, changed = [], False
            for call in message.calls:
                sent = call.id
                while sent in seen or not legal.fullmatch(sent):
                    sent, changed = sha256(f"{len(seen)} {sent!a}".encode()).hexdigest()[:9], True
                seen.add(sent)
                unanswered.append((call.id, sent))
            if changed:
                ids = tuple(sent for _, sent in unanswered)
            else:
                unanswered = []
        elif unanswered and isinstance(message, ToolMessage):
            pair = next((pair for pair in unanswered if pair[0] == message.call_id), unanswered[0])
            unanswered.remove(pair)
            ids = (pair[1],)
        yield message, ids


def own_reasoning(message: AssistantMessage, source: str) -> Mapping[str, Any]:
    """The message's opaque part, if this model wrote it. Another would refuse its fields or signatures."""
    usable = message.opaque.get("source") == source and _REASONING_REFUSED not in message.wire
    return message.opaque if usable else {}


def withhold_reasoning(messages: Sequence[Message], source: str) -> bool:
    """Stop sending the reasoning of these messages, but not of later ones. False if there was none."""
    signed = [m for m in messages if isinstance(m, AssistantMessage) and own_reasoning(m, source)]
    for message in signed:
        message.wire.clear()
        message.wire[_REASONING_REFUSED] = b""
    return bool(signed)
