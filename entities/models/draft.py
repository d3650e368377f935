"""A reply while it arrives: what is common to the providers' readers."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, Literal

from entities.base.messages import AssistantMessage, Reply, Request, TextSink, ToolCall, Usage
from entities.models.markup import LiveText, after_unopened_reasoning
from entities.models.wire import clean, storable

MAX_CALLS = 512
_CHARS_PER_TOKEN = 4
_USABLE_ID = re.compile(r"[!-~]{1,128}")


class Oversized(Exception):
    """The reply passed a limit. Asking again would only cost as much again."""


@dataclass(slots=True)
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None


def as_text(value: Any) -> str:
    """A field that should be a string, from a server that may send null or parsed JSON."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def as_count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0


class Draft(ABC):
    def __init__(self, request: Request, sink: TextSink, model: str, source: str) -> None:
        self.complete = False
        """The server has said why the reply ends, so a stream that stops here is whole."""
        self.closed = False
        """Nothing more is to come, not even usage."""
        self._request = request
        self._sink = sink
        self._model = model
        self._source = source
        self._text: list[str] = []
        """What came since the last `show`."""
        self._live = LiveText(may_call=bool(request.tools))
        self._shown: list[str] = []
        self._half_pair = ""
        self._calls: list[DraftCall] = []
        self._usage = Usage()
        self._stop: Literal["end", "length", "refusal"] = "end"
        self._refusal = ""

    @abstractmethod
    def take_event(self, event: dict[str, Any]) -> None: ...

    @abstractmethod
    def take_whole(self, document: dict[str, Any]) -> None:
        """The answer of a server that does not stream."""

    @abstractmethod
    def _opaque(self) -> dict[str, Any]: ...

    def show(self) -> None:
        """Pass on the text that came since the last time, as one delta."""
        if self._text:
            text, self._text = self._half_pair + "".join(self._text), []
            self._half_pair = text[-1] if "\ud800" <= text[-1:] <= "\udbff" else ""
            if text := self._live.feed(clean(text.removesuffix(self._half_pair))):
                self._shown.append(text)
                self._sink.delta(text)

    def discard(self) -> None:
        if self._shown:
            self._sink.reset()

    def reply(self) -> Reply:
        self.show()
        opaque = storable(self._opaque())
        text = after_unopened_reasoning("".join(self._shown) + self._live.rest())
        message = AssistantMessage(
            text, self._finish_calls(), {"source": self._source, **opaque} if opaque else {}
        )
        usage = self._usage if self._usage != Usage() else self._estimate(message)
        return Reply(message, usage, self._model, self._stop, clean(self._refusal))

    def _name_model(self, name: Any) -> None:
        if name and isinstance(name, str):
            self._model = clean(name[:200])

    def _new_call(self) -> DraftCall:
        if len(self._calls) == MAX_CALLS:
            raise Oversized(f"more than {MAX_CALLS} tool calls")
        self._calls.append(DraftCall())
        return self._calls[-1]

    def _finish_calls(self) -> tuple[ToolCall, ...]:
        if not self._calls:
            return ()
        taken = {c.id for m in self._request.messages if isinstance(m, AssistantMessage) for c in m.calls}
        for call in self._calls:
            if call.id in taken or not _USABLE_ID.fullmatch(call.id):
                call.id = f"call_{token_hex(12)}"
            taken.add(call.id)
        return tuple(ToolCall(c.id, clean(c.name[:256]), clean("".join(c.arguments))) for c in self._calls)

    def _estimate(self, message: AssistantMessage) -> Usage:
        """For a server that reports no usage, since budgets and compaction count on it."""
        request = self._request
        read = sum(map(len, request.system)) + sum(len(m.text) for m in request.messages)
        read += sum(tool.tokens * _CHARS_PER_TOKEN for tool in request.tools)
        written = len(message.text) + sum(len(call.name) + len(call.arguments) for call in message.calls)
        return Usage(-(-read // _CHARS_PER_TOKEN), -(-written // _CHARS_PER_TOKEN))
