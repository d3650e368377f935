"""Requests to Anthropic's Messages API, with prompt caching."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from entities.base.messages import AssistantMessage, Image, Message, Request, TextSink, ToolSpec, UserMessage
from entities.config.merging import merge
from entities.models import wire
from entities.models.anthropic_reply import AnthropicDraft
from entities.models.failures import Failure
from entities.models.sse import EventParser

API_VERSION = "2023-06-01"
DEFAULT_MAX_TOKENS = 32_000
"""The API requires a limit, and thinking counts toward it."""

_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_OUTPUT_LIMIT = re.compile(r"max_tokens: \d+ > (\d{1,9})")
_THINKS_UNASKED = re.compile(r"claude-(fable|mythos|[a-z]+-(5-[5-9]|[6-9]))(?!\d)")
"""These write their notes before a call as thinking, which is empty unless it is asked for."""
_THINKING = {
    "display": ("updates", "thinking-display-updates-2026-08-18"),
    "block_binding": ({"prefix_mismatch_behavior": "drop_block"}, "thinking-binding-controls-2026-08-01"),
}
"""Keys of `thinking`, each with its value and its beta. With the second, a changed prompt is no error."""


class AnthropicDialect:
    parser = EventParser

    def __init__(self, model: str, base_path: str, extra: Mapping[str, Any]) -> None:
        self.path = "messages" if base_path.rstrip("/").endswith("/v1") else "v1/messages"
        self._model, self._extra = model, extra
        own_type = "thinking" in extra and extra["thinking"].get("type", "adaptive") != "adaptive"
        self._thinking = dict(_THINKING) if _THINKS_UNASKED.search(model) and not own_type else {}
        self._adaptive = not own_type
        self._source = f"anthropic/{model}"
        self._takes_temperature = True
        self._output_limit: int | None = None

    def headers(self, api_key: str | None) -> Mapping[str, str]:
        betas = ",".join(beta for _, beta in self._thinking.values())
        headers = {"anthropic-version": API_VERSION, "anthropic-beta": betas, "x-api-key": api_key}
        return {name: value for name, value in headers.items() if value}

    def draft(self, request: Request, sink: TextSink) -> AnthropicDraft:
        updates = self._options(request).get("thinking", {}).get("display") == "updates"
        return AnthropicDraft(request, sink, self._model, self._source, thinking_is_spoken=updates)

    def adapt(self, failure: Failure, request: Request) -> None:
        if wire.drop_refused_schema(failure.detail, request, self._source):
            return
        if failure.says("temperature"):
            self._takes_temperature = False
        elif limit := _OUTPUT_LIMIT.search(failure.detail):
            self._output_limit = int(limit[1])
        elif refused := [
            key for key, (_, beta) in self._thinking.items() if failure.says(f"{key}[^ ]*:|{beta}")
        ]:
            self._thinking = {key: value for key, value in self._thinking.items() if key not in refused}
        elif failure.says("adaptive"):
            self._thinking, self._adaptive = {}, False
        elif failure.says(
            "thinking|signature"
        ):  # a signature may hold only for the prompt that it was made for
            wire.withhold_reasoning(request.messages, self._source)

    def body(self, request: Request) -> bytes:
        """Uses the four cache breakpoints: the first and last layer, and the last two turns of the user."""
        tools = [_tool(tool) for tool in request.tools]
        system = [wire.encode(block) for layer in request.system for block in _text(layer)]
        if stable := system or tools:  # tools come first in the prompt, so a layer's breakpoint covers them
            for position in {0 if system else len(stable) - 1, len(stable) - 1}:
                stable[position] = _cached(stable[position])
        turns = self._turns(request.messages)
        # The earlier one is where the last request ended: the API looks back only 20 blocks by itself.
        for blocks in turns[-1:-4:-2]:
            blocks[-1] = _cached(blocks[-1])
        messages = [
            b'{"role":"%b","content":[%b]}' % (b"assistant" if position % 2 else b"user", b",".join(blocks))
            for position, blocks in enumerate(turns)
        ]
        lists = ((b"tools", tools), (b"system", system), (b"messages", messages))
        fields = [b'"%b":[%b]' % (name, b",".join(items)) for name, items in lists if items]
        return b"%b,%b}" % (wire.encode(self._options(request))[:-1], b",".join(fields))

    def _options(self, request: Request) -> dict[str, Any]:
        wanted = request.max_tokens or DEFAULT_MAX_TOKENS
        options: dict[str, Any] = {
            "model": self._model,
            "stream": True,
            "max_tokens": min(wanted, self._output_limit or wanted),
        }
        if request.temperature is not None and self._takes_temperature:
            options["temperature"] = min(request.temperature, 1)
        if self._thinking or (self._adaptive and request.effort not in (None, "none")):
            options["thinking"] = {"type": "adaptive"} | {
                key: value for key, (value, _) in self._thinking.items()
            }
        if request.effort and (request.effort != "none" or self._thinking):
            options["output_config"] = {
                "effort": "low" if request.effort in ("none", "minimal") else request.effort
            }
        if schema := wire.native_schema(request, self._source, beside_tools=True):
            options.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
        return merge([options, self._extra])

    def _turns(self, messages: Sequence[Message]) -> list[list[bytes]]:
        """The blocks of each turn. They alternate, and the first and last are the user's."""
        turns: list[list[bytes]] = [[]]
        legal = wire.LegalIds(_ID)
        for message in messages:
            ids = legal.of(message)
            key = " ".join((self._source, *ids)) if ids else self._source
            if (encoded := message.wire.get(key)) is None:
                encoded = message.wire[key] = wire.encode(self._blocks(message, ids))[1:-1]
            if encoded:
                if isinstance(message, AssistantMessage) == (len(turns) % 2 == 1):
                    turns.append([])
                turns[-1].append(encoded)
        if len(turns) % 2 == 0:  # a last turn of the assistant's is a prefill, which newer models refuse
            turns.append([wire.encode(_text(wire.GO_ON)[0])])
        return turns

    def _blocks(self, message: Message, ids: tuple[str, ...]) -> list[dict[str, Any]]:
        if isinstance(message, AssistantMessage):
            return self._assistant(message, ids)
        content = [*_text(message.text), *map(_image, message.images)] or _text(wire.EMPTY)
        if isinstance(message, UserMessage):
            return content
        result = {
            "type": "tool_result",
            "tool_use_id": ids[0] if ids else message.call_id,
            "content": content,
        }
        if message.is_error:  # an error may hold text only
            return [{**result, "content": _text(message.text) or _text(wire.EMPTY), "is_error": True}]
        return [result]

    def _assistant(self, message: AssistantMessage, ids: tuple[str, ...]) -> list[dict[str, Any]]:
        own = wire.own_reasoning(message, self._source)
        blocks = _text(own.get("text", message.text))
        for position, call in enumerate(message.calls):
            name, arguments = wire.legal_name(call.name), wire.legal_arguments(call.arguments)
            call_id = ids[position] if ids else call.id
            blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
        if not blocks:
            return _text(message.text)
        for position, block in own.get("thinking", ()):
            if position < len(blocks):  # a turn may not end with thinking
                blocks.insert(position, block)
        return blocks


def _cached(encoded: bytes) -> bytes:
    return encoded[:-1] + b',"cache_control":{"type":"ephemeral"}}'


def _text(text: str) -> list[dict[str, Any]]:
    """No block for blank text, which the API refuses."""
    return [{"type": "text", "text": text}] if text.replace("\0", "").strip() else []


def _image(image: Image) -> dict[str, Any]:
    if image.media_type not in wire.IMAGE_TYPES:
        return _text(wire.unreadable(image))[0]
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def _tool(tool: ToolSpec) -> bytes:
    if "anthropic" not in tool.wire:
        tool.wire["anthropic"] = wire.encode(
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        )
    return tool.wire["anthropic"]
