"""The rules of a valid history that all providers share, applied on the way out. What is stored stays raw."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from entities.base.messages import AssistantMessage, Image, Message, Request, ToolMessage
from entities.base.tool_schemas import closed

EMPTY = "(empty)"
GO_ON = "Continue."
UNSEEN = "[There is a picture here that you can't see. Say so if it matters.]"
IMAGE_TYPES = frozenset({"image/jpeg", "image/png", "image/gif", "image/webp"})
MAX_DEPTH = 64

_ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_REASONING_REFUSED = "reasoning refused"
_ABOUT_SCHEMAS = re.compile(r"format\b|schema|grammar|structured.output|output_config", re.IGNORECASE)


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


def without_images(messages: Sequence[Message], refused: Collection[Image]) -> list[Message]:
    """With a note in the place of each of these images."""

    def stripped(message: Message) -> Message:
        if isinstance(message, AssistantMessage) or not any(image in refused for image in message.images):
            return message
        kept = tuple(image for image in message.images if image not in refused)
        return replace(message, text=f"{message.text}\n{UNSEEN}".strip(), images=kept)

    return list(map(stripped, messages))


def unreadable(image: Image) -> str:
    return f"[An image of type {image.media_type}, which the model can't read.]"


class LegalIds:
    """Is shown each message in order. It gives the ids to send in place of its own, or none if those will do.

    A replacement depends only on what came before it, so a growing history keeps its cached prefix.
    """

    def __init__(self, legal: re.Pattern[str]) -> None:
        self._legal = legal
        self._seen: set[str] = set()
        self._unanswered: list[tuple[str, str]] = []

    def of(self, message: Message) -> tuple[str, ...]:
        if isinstance(message, AssistantMessage):
            pairs = [(call.id, self._fresh(call.id)) for call in message.calls]
            self._unanswered = pairs if any(own != sent for own, sent in pairs) else []
            return tuple(sent for _, sent in self._unanswered)
        if self._unanswered and isinstance(message, ToolMessage):
            pair = next(
                (pair for pair in self._unanswered if pair[0] == message.call_id), self._unanswered[0]
            )
            self._unanswered.remove(pair)
            return (pair[1],)
        return ()

    def _fresh(self, id: str) -> str:
        while id in self._seen or not self._legal.fullmatch(id):
            id = sha256(f"{len(self._seen)} {id!a}".encode()).hexdigest()[:9]
        self._seen.add(id)
        return id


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


def native_schema(request: Request, source: str, *, beside_tools: bool) -> dict[str, Any] | None:
    """What the server's own structured output is to hold the reply to. Unless `beside_tools`, send no tools with it."""
    output = request.output
    if output and source not in output.refused_by and (beside_tools or output.is_due or not request.tools):
        return closed(output.schema)
    return None


def drop_refused_schema(refusal: str, request: Request, source: str) -> bool:
    """A refusal may be of this schema alone, so it holds only for the turn."""
    if request.output and source not in request.output.refused_by and _ABOUT_SCHEMAS.search(refusal):
        request.output.refused_by.add(source)
        return True
    return False


def enclose(opening: bytes, items: list[bytes], closing: bytes) -> bytes:
    """The items, with commas between them, in one copy: a history may be megabytes long. It uses up the list."""
    items[:1] = [opening + b"".join(items[:1])]
    items[-1] += closing
    return b",".join(items)
