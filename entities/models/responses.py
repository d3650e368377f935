"""OpenAI's Responses API, which its newer models need to reason and call tools at once. Nothing is stored there."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from entities.base.messages import (
    AssistantMessage,
    Image,
    Message,
    Request,
    TextSink,
    ToolSpec,
    Usage,
    UserMessage,
)
from entities.base.tool_schemas import is_strict
from entities.config.merging import merge
from entities.models import failures, wire
from entities.models.draft import Draft, as_count, as_text
from entities.models.failures import Failure
from entities.models.sse import EventParser

_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
MIN_OUTPUT_TOKENS = 16


class ResponsesDialect:
    path = "responses"
    parser = EventParser

    def __init__(self, model: str, extra: Mapping[str, Any]) -> None:
        self._model, self._extra = model, extra
        self._source = f"responses/{model}"
        self._refused: set[str] = set()

    def headers(self, api_key: str | None) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {api_key}"} if api_key else {}

    def draft(self, request: Request, sink: TextSink) -> "ResponsesDraft":
        return ResponsesDraft(request, sink, self._model, self._source)

    def adapt(self, failure: Failure, request: Request) -> None:
        if wire.drop_refused_schema(failure.detail, request, self._source):
            return
        if failure.says("temperature"):
            self._refused.add("temperature")
        elif failure.says(r"encrypted.content is not supported|\binclude\b"):
            self._refused.add("include")
        elif failure.says(r"encrypted.content|\brs_\w|type 'reasoning'"):
            wire.withhold_reasoning(request.messages, self._source)

    def body(self, request: Request) -> bytes:
        wanted = {
            "model": self._model,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "temperature": request.temperature,
            "max_output_tokens": request.max_tokens and max(request.max_tokens, MIN_OUTPUT_TOKENS),
            "reasoning": request.effort and {"effort": request.effort},
        }
        options = {
            key: value for key, value in wanted.items() if value is not None and key not in self._refused
        }
        if schema := wire.native_schema(request, self._source, beside_tools=True):
            named = {"name": "reply", "schema": schema, "strict": is_strict(schema)}
            options["text"] = {"format": {"type": "json_schema", **named}}
        # Not `instructions`, which newer models read after the input, where it is not cached.
        system = "\n\n".join(filter(None, request.system))
        items = [wire.encode({"role": "developer", "content": system})] * bool(system)
        legal = wire.LegalIds(_ID)
        for message in request.messages:
            ids = legal.of(message)
            key = " ".join((self._source, *ids))
            if key not in message.wire:
                message.wire[key] = wire.encode(list(self._items(message, ids)))[1:-1]
            items += [message.wire[key]] * bool(message.wire[key])
        tools = b',"tools":[%b]' % b",".join(map(_tool, request.tools)) if request.tools else b""
        opening = b'%b%b,"input":[' % (wire.encode(merge([options, self._extra]))[:-1], tools)
        return wire.enclose(opening, items, b"]}")

    def _items(self, message: Message, ids: tuple[str, ...]) -> Iterator[dict[str, Any]]:
        if isinstance(message, AssistantMessage):
            yield from self._assistant(message, ids)
            return
        text = [{"type": "input_text", "text": message.text}] * bool(message.text.strip())
        content = [*text, *map(_image, message.images)] if message.images else message.text or wire.EMPTY
        if isinstance(message, UserMessage):
            yield {"role": "user", "content": content}
        else:
            call_id = ids[0] if ids else message.call_id
            yield {"type": "function_call_output", "call_id": call_id, "output": content}

    def _assistant(self, message: AssistantMessage, ids: tuple[str, ...]) -> Iterator[dict[str, Any]]:
        """Its own items go back as they came. A call's arguments are ours, since a secret in them is sealed."""
        calls = [
            {
                "type": "function_call",
                "call_id": ids[position] if ids else call.id,
                "name": wire.legal_name(call.name),
                "arguments": wire.encode(wire.legal_arguments(call.arguments)).decode(),
            }
            for position, call in enumerate(message.calls)
        ]
        own = wire.own_reasoning(message, self._source).get("items", ())
        if (calls or message.text.strip()) and sum(item["type"] == "function_call" for item in own) == len(
            calls
        ):
            for item in own:
                yield item | calls.pop(0) if item["type"] == "function_call" else item
            if own:
                return
        yield from [{"role": "assistant", "content": message.text}] * bool(message.text.strip())
        yield from calls


def _image(image: Image) -> dict[str, Any]:
    if image.media_type not in wire.IMAGE_TYPES:
        return {"type": "input_text", "text": wire.unreadable(image)}
    return {
        "type": "input_image",
        "image_url": f"data:{image.media_type};base64,{image.data}",
        "detail": "auto",
    }


def _tool(tool: ToolSpec) -> bytes:
    if "responses" not in tool.wire:
        # Left to itself, the API makes a schema strict, and so every argument required.
        fields = {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.schema,
            "strict": False,
        }
        tool.wire["responses"] = wire.encode({"type": "function", **fields})
    return tool.wire["responses"]


class ResponsesDraft(Draft):
    def __init__(self, request: Request, sink: TextSink, model: str, source: str) -> None:
        super().__init__(request, sink, model, source)
        self._items: list[dict[str, Any]] = []
        self._streamed = False
        """Whether the text of the message under way has come in deltas."""

    def take_whole(self, document: dict[str, Any]) -> None:
        for item in document["output"]:
            self._take_item(item)
        self._end(document)

    def take_event(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._write(as_text(event["delta"]))
            case "response.output_item.done":
                self._take_item(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["response"])
            case "error":
                raise failures.from_event(event | {"type": None})

    def _write(self, text: str) -> None:
        if not self._streamed and any(item["type"] == "message" for item in self._items):
            self._text.append("\n\n")
        self._text.append(text)
        self._streamed = True

    def _take_item(self, item: dict[str, Any]) -> None:
        if item["type"] == "function_call":
            call = self._new_call()
            call.id, call.name = as_text(item.get("call_id")), as_text(item.get("name"))
            call.arguments.append(as_text(item.get("arguments")))
            self._items.append({key: item[key] for key in ("type", "id") if key in item})
        elif item["type"] == "message":
            parts = item.get("content") or ()
            if not self._streamed:
                self._write("".join(as_text(part.get("text")) for part in parts))
            if refusal := "".join(as_text(part.get("refusal")) for part in parts):
                self._stop, self._refusal = "refusal", refusal
            self._items.append(item)
            self._streamed = False
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            self._items.append({key: value for key, value in item.items() if key != "status"})

    def _end(self, response: dict[str, Any]) -> None:
        if response.get("error") or response.get("status") == "failed":
            raise failures.from_event({"error": response.get("error") or "the response failed"})
        self.complete = self.closed = True
        self._name_model(response.get("model"))
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self._usage = Usage(
            *(as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens"))),
            *(as_count(details.get("cached_tokens")), as_count(details.get("cache_write_tokens"))),
        )
        if response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self._stop = "refusal" if reason == "content_filter" else "length"

    def _opaque(self) -> dict[str, Any]:
        worth_keeping = any(item["type"] == "reasoning" or item.get("phase") for item in self._items)
        return {"items": self._items} if worth_keeping else {}
