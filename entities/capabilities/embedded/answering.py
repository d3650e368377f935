"""Tool calling for SmolLM3, which picks the right tool far more often than it decides to use one at all.

So every reply must be one call, and its words go through one more tool, as in the agent traces that it was trained on.
It also tries every tool and argument that it is shown, so it is not shown those that it has no use for yet.
And it writes back a file that it has just read, unless it first says what is wrong, so it is made to think.
"""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pydantic_core import from_json

from entities.base.messages import AssistantMessage, Message, ToolMessage, Usage, UserMessage
from entities.interface import Reply, Request, TextSink, ToolSpec
from entities.models.draft import as_text
from entities.models.openai import OpenAIDialect
from entities.models.openai_reply import OpenAIDraft

ANSWER = ToolSpec(
    "final_answer",
    "Reply to the user. Use it for chat, for questions that you can answer, and once a task is done.",
    {"properties": {"answer": {"type": "string"}}, "required": ["answer"]},
)
"""chat.jinja shows the model's earlier words as calls to this."""
_ONCE_NAMED = ("say", "manage_messages", "recall")
"""These are shown once a note or a result says to call them."""
_SETTINGS = ("integer", "number", "boolean")
_LINE_NUMBER = re.compile(r"^\d+\t", re.MULTILINE)
_THOUGHT = "Thought:"
_THOUGHT_TOKENS = 80


async def after_a_thought(
    complete: Callable[[Request, TextSink], Awaitable[Reply]], request: Request, sink: TextSink
) -> Reply:
    """After a result of several lines, it first writes a line that only its next call sees."""
    last = request.messages[-1]
    if not (_must_call(request) and isinstance(last, ToolMessage) and "\n" in last.text):
        return await complete(request, sink)

    def begun(text: str) -> Request:
        return replace(request, messages=[*request.messages, AssistantMessage(_THOUGHT + text)])

    thought = await complete(replace(begun(""), max_tokens=_THOUGHT_TOKENS), _StatusOnly(sink))
    reply = await complete(begun(f" {thought.message.text.removeprefix(_THOUGHT).strip()}\n"), sink)
    return replace(reply, usage=reply.usage + Usage(output_tokens=thought.usage.output_tokens))


class _StatusOnly:
    def __init__(self, sink: TextSink) -> None:
        self.status = sink.status

    def delta(self, text: str) -> None:
        pass

    def reset(self) -> None:
        pass


class AnsweringDialect(OpenAIDialect):
    def body(self, request: Request) -> bytes:
        results = "".join(
            message.text for message in request.messages if not isinstance(message, AssistantMessage)
        )
        tools = [
            _without_settings(tool, results)
            for tool in request.tools
            if tool.name not in _ONCE_NAMED or f"call {tool.name} " in results
        ]
        if not tools or (request.output and request.output.is_due):
            return super().body(replace(request, tools=()))
        thought = _thought(request)
        messages = list(_without_line_numbers(request.messages[: -1 if thought else None]))
        if thought == _THOUGHT:
            begun, options = thought, rb'{"stop":["\n","<tool_call>"],'
        else:  # `required` alone allows any text first, so the call is begun for it
            begun = thought + "<tool_call>\n" + '{"name": "final_' * _repeats_itself(request)
            options = b'{"tool_choice":"required","parallel_tool_calls":false,"stop":["</tool_call>"],'
        messages.append(AssistantMessage(begun))
        shown = replace(request, messages=messages, tools=[*tools, _answer(request)], output=None)
        return options + super().body(shown)[1:]

    def draft(self, request: Request, sink: TextSink) -> OpenAIDraft:
        return _AnswerDraft(request, sink, self._model, self._source)


def _must_call(request: Request) -> bool:
    has_tools = any(tool.name not in _ONCE_NAMED for tool in request.tools)
    return has_tools and not (request.output and request.output.is_due)


def _thought(request: Request) -> str:
    last = request.messages[-1]
    return last.text if isinstance(last, AssistantMessage) and last.text.startswith(_THOUGHT) else ""


def _answer(request: Request) -> ToolSpec:
    if request.output is None:
        return ANSWER
    schema = dict(request.output.schema)
    definitions = {key: schema.pop(key) for key in ("$defs", "definitions") if key in schema}
    return ToolSpec(
        ANSWER.name, ANSWER.description, {**ANSWER.schema, "properties": {"answer": schema}} | definitions
    )


def _without_settings(tool: ToolSpec, results: str) -> ToolSpec:
    """An optional number or flag is left out until a result names it, as in `start_line=200`."""
    properties = {
        name: part
        for name, part in tool.schema["properties"].items()
        if name in tool.schema.get("required", ())
        or part.get("type") not in _SETTINGS
        or f"{name}=" in results
    }
    return ToolSpec(tool.name, tool.description, {**tool.schema, "properties": properties})


def _without_line_numbers(messages: Sequence[Message]) -> Iterator[Message]:
    """It takes them for the file's text, and counts on when it writes the file. A read by `offset` has none."""
    numbered: dict[str, bool] = {}
    for message in messages:
        for call in getattr(message, "calls", ()):
            numbered[call.id] = call.name == "read_file" and '"offset"' not in call.arguments
        if isinstance(message, ToolMessage) and numbered.get(message.call_id):
            yield replace(message, text=_LINE_NUMBER.sub("", message.text))
        else:
            yield message


def _repeats_itself(request: Request) -> bool:
    this_turn = takewhile(lambda message: not isinstance(message, UserMessage), reversed(request.messages))
    calls = [(call.name, call.arguments) for message in this_turn for call in getattr(message, "calls", ())]
    return len(calls) > 1 and calls[0] == calls[1]


class _AnswerDraft(OpenAIDraft):
    """The argument of `final_answer` is the reply's text, and is shown as it comes."""

    _answer = ""

    def take_event(self, event: dict[str, Any]) -> None:
        super().take_event(event)
        if self._calls and self._calls[0].name == ANSWER.name:
            with suppress(ValueError):
                given = from_json("".join(self._calls[0].arguments), allow_partial="trailing-strings")
                answer = given.get("answer")
                if not isinstance(answer, str):  # data is shown once it is whole
                    answer = as_text(from_json("".join(self._calls[0].arguments)).get("answer"))
                self._text.append(answer[len(self._answer) :])
                self._answer = max(answer, self._answer, key=len)

    def _take_delta(self, delta: dict[str, Any]) -> None:
        """llama.cpp sends back the thought that the reply was begun with."""
        has_thought = len(_thought(self._request)) > len(_THOUGHT)
        super()._take_delta(delta | {"content": None} if has_thought else delta)

    def reply(self) -> Reply:
        self._calls = [call for call in self._calls if call.name != ANSWER.name]
        return super().reply()
