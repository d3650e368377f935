"""Reads a Chat Completions reply, as the many servers that speak that API really send it."""

import json
from typing import Any

from entities.base.messages import Request, TextSink, Usage
from entities.models import failures
from entities.models.draft import Draft, DraftCall, as_count, as_text

_REASONING_TEXTS = ("reasoning_content", "reasoning")
REASONING_FIELDS = (*_REASONING_TEXTS, "reasoning_details")
_TEXT_OF_DETAIL = {"reasoning.text": "text", "reasoning.summary": "summary"}


class OpenAIDraft(Draft):
    def __init__(self, request: Request, sink: TextSink, model: str, source: str) -> None:
        super().__init__(request, sink, model, source)
        self._by_index: dict[Any, DraftCall] = {}
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []
        self._extra: Any = None

    def take_whole(self, document: dict[str, Any]) -> None:
        choice = document["choices"][0]
        message = choice["message"]
        calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self.take_event({**document, "choices": [{**choice, "delta": {**message, "tool_calls": calls}}]})
        self.complete = True

    def take_event(self, event: dict[str, Any]) -> None:
        if usage := event.get("usage"):
            self._usage = _usage(usage)
        if (progress := event.get("prompt_progress")) and progress["total"] > progress["cache"]:  # llama.cpp
            share = (progress["processed"] - progress["cache"]) / (progress["total"] - progress["cache"])
            self._sink.status(f"Reading the conversation: {share:.0%}" if share < 1 else "Writing")
        if not (choices := event.get("choices")):
            return
        choice = choices[0]
        if delta := choice.get("delta") or choice.get("message"):
            self._take_delta(delta)
        if reason := choice.get("finish_reason"):
            if reason in ("error", "abort", "insufficient_system_resource") or choice.get("error"):
                raise failures.from_event(
                    {"error": choice.get("error") or f"the reply ended with {reason!r}"}
                )
            if "MALFORMED" in f"{reason} {choice.get('native_finish_reason')}".upper():  # Gemini
                raise failures.Failure(None, "the model wrote a malformed function call")
            self.complete = True
            self._name_model(event.get("model"))
            if reason.lower() in ("length", "max_tokens", "model_length"):
                self._stop = "length"
            elif reason.lower().startswith(("content_filter", "refusal", "safety")):
                self._stop = "refusal"

    def _take_delta(self, delta: dict[str, Any]) -> None:
        if content := delta.get("content"):
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part.get("type") == "text")
            self._text.append(as_text(content))
            if len(delta) == 1:
                return
        if refusal := delta.get("refusal"):
            self._refusal += as_text(refusal)
            self._stop = "refusal"
        for name in _REASONING_TEXTS:
            if isinstance(text := delta.get(name), str) and text:
                self._reasoning.setdefault(name, []).append(text)
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        for part in delta.get("tool_calls") or ():
            self._take_call(part)
        self._extra = delta.get("extra_content") or self._extra

    def _take_detail(self, detail: dict[str, Any]) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        field = _TEXT_OF_DETAIL.get(detail.get("type", ""))
        if (
            field
            and not last.get("signature")
            and all(last.get(k) == detail.get(k) for k in ("type", "index"))
        ):
            text = as_text(last.get(field)) + as_text(detail.get(field))
            last |= {key: value for key, value in detail.items() if value} | {field: text}
        else:
            self._details.append(detail)

    def _take_call(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        call_id, name = as_text(part.get("id")), as_text(function.get("name"))
        arguments, index = as_text(function.get("arguments")), part.get("index")
        if not (call_id or name or arguments or part.get("extra_content")):
            return
        last = self._calls[-1] if self._calls else None
        call = last if index is None else self._by_index.get(index)
        if call is None and last and not (call_id or name or _is_whole(last)):
            call = last  # each piece has another index
        if call and call_id and not name and call.id != call_id:  # interleaved, and told apart by id alone
            call = next((earlier for earlier in self._calls if earlier.id == call_id), call)
        if call is None or self._starts_another(call, call_id, name, arguments):
            call = self._new_call()
        self._by_index[index] = call
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if arguments:
            if call.arguments == ["{}"] and arguments.startswith("{"):  # a placeholder, then the real ones
                call.arguments.clear()
            call.arguments.append(arguments)
        call.extra = part.get("extra_content") or call.extra

    def _starts_another(self, call: DraftCall, call_id: str, name: str, arguments: str) -> bool:
        """Whether a piece with this call's index is a new call. Servers reuse indexes, and repeat or omit ids."""
        other_id = bool(call_id and call.id and call_id != call.id)
        if not name:
            return other_id and bool(arguments.strip()) and _is_whole(call)
        if other_id:
            return True
        if name == call.name:
            return (arguments.lstrip().startswith("{") or not (call_id or arguments)) and _is_whole(call)
        if not call.name:
            return _is_whole(call) and bool(arguments)
        rest_of_name = any(tool.name.startswith(call.name + name) for tool in self._request.tools)
        return bool(call.arguments) or not rest_of_name

    def _opaque(self) -> dict[str, Any]:
        opaque: dict[str, Any] = {name: "".join(parts) for name, parts in self._reasoning.items()}
        opaque["reasoning_details"] = self._details
        opaque["extra_content"] = self._extra
        opaque["call_extras"] = {str(at): call.extra for at, call in enumerate(self._calls) if call.extra}
        return {name: value for name, value in opaque.items() if value}


def _is_whole(call: DraftCall) -> bool:
    if not call.arguments or not call.arguments[-1].rstrip().endswith(("}", "]")):
        return False
    try:
        json.loads("".join(call.arguments))
    except ValueError:
        return False
    return True


def _usage(usage: dict[str, Any]) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    prompt = as_count(usage.get("prompt_tokens"))
    # Gemini counts its thinking in the total only.
    output = max(as_count(usage.get("completion_tokens")), as_count(usage.get("total_tokens")) - prompt)
    cached = as_count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
    return Usage(prompt, output, cached, as_count(details.get("cache_write_tokens")))
