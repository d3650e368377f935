"""What some servers leave in a reply's text: the model's reasoning, and calls that were written out."""

import json
import re
from collections.abc import Collection
from typing import Any

REASONING_MARKS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
"""What opens reasoning at the start of a reply, and what closes it."""
CALL_MARKS = ("<tool_call>", "[TOOL_CALLS]", "<|python_tag|>", "<function=")

_CLOSED_ONLY = re.compile(r"(?<![ `'\"(])</think>\s*")
_JSON_STARTS = ("{", "<tools>", "[{", "```json", "```\n{")
_CALL_KEY = re.compile(r'"(name|function|arguments)"')
_UNDECIDED_CHARS = 48
_WRAPPING = re.compile(r"(?:\s|,|</?tool_call>|</?tools>|\[TOOL_CALLS\]|<\|python_tag\|>|```(?:json)?)*")


class LiveText:
    """Is fed a reply in pieces. It drops leading reasoning, and holds back what may be a call."""

    def __init__(self, *, may_call: bool) -> None:
        self._may_call = may_call
        self._held = ""
        self._closer: str | None = None
        self._after_reasoning = self._passing = False
        self._call: list[str] = []

    def feed(self, text: str) -> str:
        """What may be shown now."""
        if self._passing:
            return text
        if self._call:
            self._call.append(text)
            return ""
        self._held += text
        while True:
            if self._closer:
                _, found, rest = self._held.partition(self._closer)
                if not found:
                    self._held = self._held[-len(self._closer) :]
                    return ""
                self._held, self._closer, self._after_reasoning = rest, None, True
            start = self._held.lstrip()
            if (opener := next(filter(start.startswith, REASONING_MARKS), None)) is None:
                return self._decide(start)
            self._held, self._closer = start.removeprefix(opener), REASONING_MARKS[opener]

    def rest(self) -> str:
        """What is held back at the reply's end, unless it is reasoning."""
        return "" if self._closer else "".join(self._call) or self._held

    def _decide(self, start: str) -> str:
        if self._after_reasoning:
            self._held = start
        starts = (*REASONING_MARKS, *(CALL_MARKS + _JSON_STARTS if self._may_call else ()))
        if any(mark.startswith(start) for mark in starts):
            return ""
        if self._may_call and start.startswith(CALL_MARKS + _JSON_STARTS):
            if start.startswith(CALL_MARKS) or _CALL_KEY.search(start[:_UNDECIDED_CHARS]):
                self._call = [self._held]
            if self._call or len(start) < _UNDECIDED_CHARS:
                return ""
        shown, self._held, self._passing = self._held, "", True
        return shown


def after_unopened_reasoning(text: str) -> str:
    """A chat template may open the reasoning itself, so that the reply only closes it."""
    closer = _CLOSED_ONLY.search(text)
    return text[closer.end() :] if closer and "<think>" not in text[: closer.start()] else text


def written_calls(text: str) -> list[tuple[str, str]]:
    """The name and arguments of each call, if the text holds nothing else."""
    values: list[Any] = []
    decoder, at = json.JSONDecoder(strict=False), 0
    try:
        while (at := _skip_wrapping(text, at)) < len(text):
            value, at = decoder.raw_decode(text, at)
            values += value if isinstance(value, list) else [value]
        return [_as_call(value) for value in values]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return []


def holds_a_call(text: str, tools: Collection[str]) -> bool:
    """Whether a call to one of these tools is written out anywhere in the text."""
    if not tools or not any(sign in text for sign in ('"name"', "'name'", "(", *CALL_MARKS)):
        return False
    named = re.findall(r"""["']name["']\s*:\s*["']([\w-]{1,64})["']""", text)
    as_code = re.match(r"[\s`\[]*([\w-]{1,64})\(", text)
    return (
        text.lstrip().startswith(CALL_MARKS)
        or bool(written_calls(text))
        or bool(re.search(r"<tool_call>\s*[{<]", text))
        or (
            any(name in tools for name in named) and bool(re.search(r"(arguments|parameters)[\"']\s*:", text))
        )
        or bool(as_code and as_code[1] in tools and text.rstrip(" \n`]").endswith(")"))
    )


def _skip_wrapping(text: str, at: int) -> int:
    match = _WRAPPING.match(text, at)
    return match.end() if match else at


def _as_call(value: Any) -> tuple[str, str]:
    call = value.get("function", value)
    arguments = call["arguments"] if "arguments" in call else call["parameters"]
    if not isinstance(call["name"], str):
        raise TypeError
    return call["name"], arguments if isinstance(arguments, str) else json.dumps(
        arguments, ensure_ascii=False
    )
