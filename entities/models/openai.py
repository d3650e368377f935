"""Requests to OpenAI's Chat Completions API, and to the servers that imitate it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from entities.base.messages import (
    AssistantMessage,
    ContextOverflow,
    Image,
    Message,
    Request,
    TextSink,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from entities.base.tool_schemas import is_strict
from entities.config.merging import merge
from entities.models import wire
from entities.models.failures import Failure
from entities.models.openai_reply import REASONING_FIELDS, OpenAIDraft
from entities.models.sse import EventParser

_ID = re.compile(r"[!-~]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini takes on a call that another model made."""

_REFUSED = (
    r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized|unexpected|extra.(forbidden|inputs)"
)
_QUIRKS = {
    "no_stream_options": r"stream_options|include_usage",
    "no_temperature": r"temperature",
    "no_cache_control": r"cache_control",
    "no_effort": r"reasoning_effort.*\bnone\b",
    "no_reasoning": rf"^(?=.*({_REFUSED})).*(reasoning(_content|_details)?\b|extra_content)",
    "needs_reasoning": r"^(?=.*(missing|must be passed back|required)).*reasoning_content",
    "needs_signature": r"missing.{0,20}thought.signature",
    "short_ids": r"tool call id.*length of 9",
    "alternate": r"roles must alternate|role 'user' after role 'tool'|successive user",
}
"""What a server needs, and the words by which it says so."""


def is_openais(host: str) -> bool:
    return host.endswith((".openai.com", ".openai.azure.com"))


class OpenAIDialect:
    path = "chat/completions"
    parser = EventParser

    def __init__(self, model: str, host: str, extra: Mapping[str, Any]) -> None:
        self._model, self._extra = model, extra
        self._source = self._key = f"openai/{model}"
        self._quirks: set[str] = set()
        self._is_openais = is_openais(host)
        # OpenAI's reasoning models refuse the old name, and some other servers ignore the new one.
        self._limit_name = "max_completion_tokens" if is_openais(host) else "max_tokens"

    def headers(self, api_key: str | None) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {api_key}"} if api_key else {}

    def draft(self, request: Request, sink: TextSink) -> OpenAIDraft:
        return OpenAIDraft(request, sink, self._model, self._source)

    def adapt(self, failure: Failure, request: Request) -> None:
        if failure.kind is ContextOverflow or wire.drop_refused_schema(failure.detail, request, self._source):
            return
        if failure.says(_REFUSED):
            if failure.says(r"\bmax_tokens\b.*max_completion_tokens"):
                self._limit_name = "max_completion_tokens"
            elif failure.says("max_completion_tokens"):
                self._limit_name = "max_tokens"
        found = {quirk for quirk, words in _QUIRKS.items() if failure.says(words)}
        if not found and failure.says(r"signature|encrypted.content"):
            wire.withhold_reasoning(request.messages, self._source)
            request.memo.clear()
        self._quirks |= found
        self._key = " ".join([self._source, *sorted(self._quirks)])

    def body(self, request: Request) -> bytes:
        options: dict[str, Any] = {"model": self._model, "stream": True}
        if "no_stream_options" not in self._quirks:
            options["stream_options"] = {"include_usage": True}
        if request.temperature is not None and "no_temperature" not in self._quirks:
            options["temperature"] = request.temperature
        if request.max_tokens is not None:
            options[self._limit_name] = request.max_tokens
        if effort := request.effort or ("none" if request.tools and "no_effort" in self._quirks else None):
            options["reasoning_effort"] = effort
        if self._model.lstrip("~").startswith("anthropic/") and "no_cache_control" not in self._quirks:
            options["cache_control"] = {
                "type": "ephemeral"
            }  # OpenRouter caches Claude's prompts only if asked
        if schema := wire.native_schema(request, self._source, beside_tools=self._is_openais):
            named = {"name": "reply", "schema": schema, "strict": is_strict(schema)}
            options["response_format"] = {"type": "json_schema", "json_schema": named}
            request = request if self._is_openais else replace(request, tools=())
        options = merge([options, self._extra])
        transcript = self._transcript(request)
        messages = transcript.encoded + transcript.images
        if "alternate" in self._quirks:
            messages = list(_alternating(transcript.roles + ["user"] * len(transcript.images), messages))
        # One system message: many chat templates refuse a second.
        if system := "\n\n".join(filter(None, request.system)):
            messages.insert(0, wire.encode({"role": "system", "content": system}))
        tools = b',"tools":[%b]' % b",".join(map(encoded_tool, request.tools)) if request.tools else b""
        return wire.enclose(b'%b%b,"messages":[' % (wire.encode(options)[:-1], tools), messages, b"]}")

    def _transcript(self, request: Request) -> "_Transcript":
        messages, known = list(request.messages), request.memo.get("openai")
        if known is None or known.key != self._key or known.messages != messages[: len(known.messages)]:
            ids = wire.LegalIds(_MISTRAL_ID if "short_ids" in self._quirks else _ID)
            known = request.memo["openai"] = _Transcript(self._key, ids)
        transcript: _Transcript = known
        for message in messages[len(transcript.messages) :]:
            ids_sent = transcript.ids.of(message)
            key = " ".join((self._key, *ids_sent))
            if (encoded := message.wire.get(key)) is None:
                encoded = message.wire[key] = self._encode(message, ids_sent)
            transcript.add(message, encoded)
        return transcript

    def _encode(self, message: Message, ids: tuple[str, ...]) -> bytes:
        if isinstance(message, UserMessage):
            return _user(message.text, message.images)
        if isinstance(message, ToolMessage):
            text = message.text or (
                "The result is an image, which follows." if message.images else wire.EMPTY
            )
            call_id = ids[0] if ids else message.call_id
            return wire.encode({"role": "tool", "tool_call_id": call_id, "content": text})
        return wire.encode(self._assistant(message, ids)) if message.calls or message.text.strip() else b""

    def _assistant(self, message: AssistantMessage, ids: tuple[str, ...]) -> dict[str, Any]:
        opaque = {} if "no_reasoning" in self._quirks else wire.own_reasoning(message, self._source)
        result = {"role": "assistant", "content": message.text if message.text.strip() else None}
        result |= {name: opaque[name] for name in (*REASONING_FIELDS, "extra_content") if name in opaque}
        if "needs_reasoning" in self._quirks:
            result.setdefault("reasoning_content", " ")
        calls: list[dict[str, Any]] = []
        for position, call in enumerate(message.calls):
            arguments = wire.encode(wire.legal_arguments(call.arguments)).decode()
            function = {"name": wire.legal_name(call.name), "arguments": arguments}
            calls.append({"id": ids[position] if ids else call.id, "type": "function", "function": function})
            if extra := opaque.get("call_extras", {}).get(str(position)):
                calls[-1]["extra_content"] = extra
            elif position == 0 and "needs_signature" in self._quirks:
                calls[-1]["extra_content"] = _UNSIGNED
        return {**result, "tool_calls": calls} if calls else result


@dataclass(slots=True)
class _Transcript:
    """The messages that have been encoded so far."""

    key: str
    ids: wire.LegalIds
    messages: list[Message] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    encoded: list[bytes] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)
    """A tool's message holds text only, so its images wait to follow the last result as the user's."""

    def add(self, message: Message, encoded: bytes) -> None:
        self.messages.append(message)
        if isinstance(message, ToolMessage):
            role = "tool"
            if message.images:
                self.images.append(_images_of(message))
        else:
            role = "user" if isinstance(message, UserMessage) else "assistant"
            self.roles += ["user"] * len(self.images)
            self.encoded += self.images
            self.images.clear()
        if encoded:
            self.roles.append(role)
            self.encoded.append(encoded)


def _alternating(roles: list[str], messages: list[bytes]) -> Iterator[bytes]:
    last = ""
    for role, encoded in zip(roles, messages, strict=True):
        if role == "user" and last in ("user", "tool"):
            yield b'{"role":"assistant","content":"Noted."}'
        elif role == last == "assistant":
            yield _user(wire.GO_ON, ())
        yield encoded
        last = role


def _user(text: str, images: Sequence[Image]) -> bytes:
    if not images:
        return wire.encode({"role": "user", "content": text if text.strip() else wire.EMPTY})
    parts: list[dict[str, Any]] = [{"type": "text", "text": text}] if text.strip() else []
    for image in images:
        if image.media_type in wire.IMAGE_TYPES:
            url = f"data:{image.media_type};base64,{image.data}"
            parts.append({"type": "image_url", "image_url": {"url": url}})
        else:
            parts.append({"type": "text", "text": wire.unreadable(image)})
    return wire.encode({"role": "user", "content": parts})


def _images_of(result: ToolMessage) -> bytes:
    if "openai images" not in result.wire:
        caption = f"From the tool {wire.legal_name(result.name)}, not from the user:"
        result.wire["openai images"] = _user(caption, result.images)
    return result.wire["openai images"]


def encoded_tool(tool: ToolSpec) -> bytes:
    if "openai" not in tool.wire:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        tool.wire["openai"] = wire.encode({"type": "function", "function": function})
    return tool.wire["openai"]
