"""Ollama's own chat API. Its imitation of OpenAI's can't set the window, and drops old messages in silence."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from entities.base.messages import AssistantMessage, Message, Request, TextSink, ToolMessage, Usage
from entities.config.merging import merge
from entities.models import wire
from entities.models.draft import Draft, as_count, as_text
from entities.models.failures import Failure
from entities.models.openai import encoded_tool
from entities.models.sse import LineParser

_LEVELS = {"minimal": "low", "xhigh": "high", "max": "high"}


class OllamaDialect:
    path = "api/chat"
    parser = LineParser

    def __init__(self, model: str, extra: Mapping[str, Any], window: int) -> None:
        self._model, self._extra, self._window = model, extra, window
        self._source = f"ollama/{model}"
        self._thinks = self._has_levels = True

    def headers(self, api_key: str | None) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {api_key}"} if api_key else {}

    def draft(self, request: Request, sink: TextSink) -> "OllamaDraft":
        return OllamaDraft(request, sink, self._model, self._source)

    def adapt(self, failure: Failure, request: Request) -> None:
        if wire.drop_refused_schema(failure.detail, request, self._source):
            return
        if failure.says("does not support thinking"):
            self._thinks = False
        elif failure.says("think value"):
            self._has_levels = False

    def body(self, request: Request) -> bytes:
        sampling = {
            "num_ctx": self._window,
            "temperature": request.temperature,
            "num_predict": request.max_tokens,
        }
        options: dict[str, Any] = {
            "model": self._model,
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": {name: value for name, value in sampling.items() if value is not None},
        }
        if request.effort and self._thinks:
            level = _LEVELS.get(request.effort, request.effort)
            options["think"] = level != "none" and (level if self._has_levels else True)
        if schema := wire.native_schema(request, self._source, beside_tools=False):
            options["format"], request = schema, replace(request, tools=())
        system = "\n\n".join(filter(None, request.system))
        messages = [wire.encode({"role": "system", "content": system})] * bool(system)
        messages += filter(None, map(self._encoded, request.messages))
        tools = b',"tools":[%b]' % b",".join(map(encoded_tool, request.tools)) if request.tools else b""
        opening = b'%b%b,"messages":[' % (wire.encode(merge([options, self._extra]))[:-1], tools)
        return wire.enclose(opening, messages, b"]}")

    def _encoded(self, message: Message) -> bytes:
        if self._source not in message.wire:
            fields = self._fields(message)
            message.wire[self._source] = wire.encode(fields) if fields else b""
        return message.wire[self._source]

    def _fields(self, message: Message) -> dict[str, Any]:
        if isinstance(message, AssistantMessage):
            calls = [
                {
                    "function": {
                        "name": wire.legal_name(c.name),
                        "arguments": wire.legal_arguments(c.arguments),
                    }
                }
                for c in message.calls
            ]
            thinking = wire.own_reasoning(message, self._source).get("thinking", "")
            spoken = {"role": "assistant", "content": message.text, "thinking": thinking, "tool_calls": calls}
            return spoken if calls or message.text.strip() else {}
        notes = [
            wire.unreadable(image) for image in message.images if image.media_type not in wire.IMAGE_TYPES
        ]
        fields: dict[str, Any] = {"role": "user", "content": "\n".join([message.text, *notes]) or wire.EMPTY}
        if images := [image.data for image in message.images if image.media_type in wire.IMAGE_TYPES]:
            fields["images"] = images
        if isinstance(message, ToolMessage):
            fields |= {"role": "tool", "tool_name": wire.legal_name(message.name)}
        return fields


class OllamaDraft(Draft):
    def __init__(self, request: Request, sink: TextSink, model: str, source: str) -> None:
        super().__init__(request, sink, model, source)
        self._thinking: list[str] = []

    def take_whole(self, document: dict[str, Any]) -> None:
        self.take_event(document)

    def take_event(self, event: dict[str, Any]) -> None:
        message = event.get("message") or {}
        self._text.append(as_text(message.get("content")))
        self._thinking.append(as_text(message.get("thinking")))
        for part in message.get("tool_calls") or ():
            call, function = self._new_call(), part["function"]
            call.id, call.name = as_text(part.get("id")), as_text(function.get("name"))
            call.arguments.append(as_text(function.get("arguments")))
        if event["done"]:
            self.complete = self.closed = True
            self._name_model(event.get("model"))
            self._usage = Usage(as_count(event.get("prompt_eval_count")), as_count(event.get("eval_count")))
            if event.get("done_reason") == "length":
                self._stop = "length"

    def _opaque(self) -> dict[str, Any]:
        return {"thinking": thinking} if (thinking := "".join(self._thinking)) else {}
