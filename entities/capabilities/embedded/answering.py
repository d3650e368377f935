"""Tool calling for SmolLM3, which picks the right tool far more often than it decides to use one at all.

So every reply must be one call, and its words go through one more tool, as in the agent traces that it was trained on.
It also tries every tool and argument that it is shown, so it is not shown those that it has no use for yet.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pydantic_core import from_json

from entities.base.messages import AssistantMessage, UserMessage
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
        # `required` alone allows any text first, so the call is begun for it.
        begun = "<tool_call>\n" + '{"name": "final_' * _repeats_itself(request)
        messages = [*request.messages, AssistantMessage(begun)]
        body = super().body(
            replace(request, messages=messages, tools=[*tools, _answer(request)], output=None)
        )
        return b'{"tool_choice":"required","parallel_tool_calls":false,"stop":["</tool_call>"],' + body[1:]

    def draft(self, request: Request, sink: TextSink) -> OpenAIDraft:
        return _AnswerDraft(request, sink, self._model, self._source)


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

    def reply(self) -> Reply:
        self._calls = [call for call in self._calls if call.name != ANSWER.name]
        return super().reply()
