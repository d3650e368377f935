"""Replies that can't be taken as they are. The model is told what was wrong, and asked again."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from secrets import token_hex

from entities.base.messages import AssistantMessage, Reply, ToolCall
from entities.models.markup import CALL_MARKS, holds_a_call, written_calls
from entities.services.progress import Progress

MAX_CORRECTIONS = 2
"""In a row."""
CUT = "[This reply was cut off at the model's output limit.]"


@dataclass(frozen=True, slots=True)
class Fault:
    correction: str
    """For the model."""
    error: str
    """For the person, if the corrections don't help."""


EMPTY = Fault("Your reply was empty. Answer the person now.", "The model's reply was empty.")
NO_ROOM = Fault(
    "Your reply was cut off at the output limit before it was usable. Think less, and work in smaller pieces.",
    "The model reached its output limit before it had an answer or a whole call. Raise cognition.max_output_tokens.",
)
WRITTEN_CALL = Fault(
    "You wrote a tool call as text, so nothing ran and nobody saw it. Make a real tool call. "
    "If you only meant to show it, say so in a sentence before it.",
    "The model kept writing a tool call as text. Check that its server has tool calling turned on.",
)


def with_written_calls(reply: Reply, progress: Progress) -> Reply:
    """Text that is only a call becomes that call, if it is marked as one or the model insists on it."""
    text = reply.message.text.lstrip()
    is_meant = text.startswith(CALL_MARKS) or WRITTEN_CALL.correction in progress.corrections
    if reply.message.calls or reply.stop != "end" or not is_meant or not (found := written_calls(text)):
        return reply
    calls = tuple(ToolCall(f"call_{token_hex(12)}", name[:256], arguments) for name, arguments in found)
    return replace(reply, message=AssistantMessage("", calls))


def find_fault(
    reply: Reply, progress: Progress, tools: Collection[str], *, may_be_silent: bool
) -> Fault | None:
    text, calls = reply.message.text.strip(), reply.message.calls
    if reply.stop == "length" and (calls or not text):
        return NO_ROOM
    if calls:
        return None
    if not text:
        return None if may_be_silent or progress.said or progress.files else EMPTY
    is_shown = (
        WRITTEN_CALL.correction in progress.corrections
        and text[0].isalpha()
        and " " in text.partition("(")[0]
    )
    return WRITTEN_CALL if holds_a_call(text, tools) and not is_shown else None
