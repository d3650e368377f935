"""Reads a reply of Anthropic's Messages API."""

from typing import Any

from entities.base.messages import Request, TextSink, Usage
from entities.models.draft import Draft, DraftCall, as_count, as_text


class AnthropicDraft(Draft):
    def __init__(
        self, request: Request, sink: TextSink, model: str, source: str, *, thinking_is_spoken: bool
    ) -> None:
        """With `thinking_is_spoken`, the thinking that has text is a note for the person, and is shown."""
        super().__init__(request, sink, model, source)
        self._thinking_is_spoken = thinking_is_spoken
        self._written: list[str] = []
        """The text of the text blocks."""
        self._speaking: dict[str, Any] | None = None
        """The thinking block that was shown last, or {} if that was text."""
        self._call_at: dict[int, DraftCall] = {}
        self._thinking_at: dict[int, dict[str, Any]] = {}
        self._thinking: list[tuple[int, dict[str, Any]]] = []
        """Each block with its place in the message, to which it must return unchanged."""
        self._counts: dict[str, int] = {}

    def take_whole(self, document: dict[str, Any]) -> None:
        self._name_model(document.get("model"))
        for index, block in enumerate(document["content"]):
            self._start(index, block)
        self._end(document, document.get("usage"))
        self.complete = True

    def take_event(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                self._name_model(event["message"].get("model"))
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._end(event["delta"], event.get("usage"))
            case "message_stop":
                self.complete = self.closed = True

    def _start(self, index: int, block: dict[str, Any]) -> None:
        match block["type"]:
            case "text":
                self._speak(as_text(block.get("text")), {})
            case "tool_use":
                call = self._call_at[index] = self._new_call()
                call.id, call.name = as_text(block.get("id")), as_text(block.get("name"))
                call.arguments.append(as_text(block.get("input") or None))
            case "thinking" | "redacted_thinking":
                position = len(self._thinking) + len(self._calls) + any(map(str.strip, self._written))
                self._thinking_at[index] = block
                self._thinking.append((position, block))
                self._speak(as_text(block.get("thinking")), block)

    def _extend(self, index: int, delta: dict[str, Any]) -> None:
        match delta["type"]:
            case "text_delta":
                self._speak(as_text(delta["text"]), {})
            case "input_json_delta" if index in self._call_at:
                self._call_at[index].arguments.append(as_text(delta["partial_json"]))
            case "thinking_delta" | "signature_delta":
                block, field = self._thinking_at[index], delta["type"].removesuffix("_delta")
                block[field] = as_text(block.get(field)) + delta[field]
                self._speak(delta.get("thinking", ""), block)

    def _speak(self, text: str, thinking: dict[str, Any]) -> None:
        if not text or (thinking and not self._thinking_is_spoken):
            return
        if self._speaking is not None and self._speaking is not thinking and (self._speaking or thinking):
            self._text.append("\n\n")
        self._speaking = thinking
        self._text.append(text)
        if not thinking:
            self._written.append(text)

    def _end(self, ending: dict[str, Any], usage: dict[str, Any] | None) -> None:
        reason = ending.get("stop_reason")
        self._count(usage)
        self.complete |= reason is not None
        if reason in ("max_tokens", "model_context_window_exceeded"):
            self._stop = "length"
        elif reason == "refusal":
            details = ending.get("stop_details") or {}
            self._stop, self._refusal = (
                "refusal",
                as_text(details.get("explanation") or details.get("category")),
            )

    def _count(self, usage: dict[str, Any] | None) -> None:
        """Counts are running totals, and `input_tokens` leaves out what the cache read or wrote."""
        self._counts |= {name: count for name, value in (usage or {}).items() if (count := as_count(value))}
        fresh, output, read, written = (
            self._counts.get(f"{name}_tokens", 0)
            for name in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        self._usage = Usage(fresh + read + written, output, read, written)

    def _opaque(self) -> dict[str, Any]:
        if not self._thinking:
            return {}
        spoke = self._thinking_is_spoken and any(block.get("thinking") for _, block in self._thinking)
        text = {"text": "".join(self._written)} if spoke else {}
        return {"thinking": [list(placed) for placed in self._thinking], **text}
