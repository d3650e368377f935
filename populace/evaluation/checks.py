"""Compares what an Entity did in one step with what was expected."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from entities.base.messages import ToolCall
from entities.base.times import spell
from entities.capabilities.time import reminders
from entities.models.wire import legal_arguments
from populace.evaluation.cases import Call, Expectation, Reminder

MAX_SHOWN_CHARS = 300


@dataclass(frozen=True, slots=True)
class Observed:
    reply: str
    tools: Sequence[str]
    calls: Sequence[ToolCall]
    memories: Sequence[str]
    """Those that the speaker may recall."""
    reminders: Sequence[reminders.Reminder]
    files: Mapping[str, str | None]
    """Each that the expectation names. None if there is no such file."""
    seconds: float
    """Since the case began. A reminder "in 20 minutes" is due so much later, if the model is slow."""
    zone: tzinfo


def misses(expect: Expectation, seen: Observed) -> Iterator[str]:
    """One sentence for each expectation that does not hold."""
    yield from _calls(expect, seen.calls)
    for unwanted in expect.no_call:
        if not any(re.fullmatch(unwanted.tool, name, re.IGNORECASE) for name in seen.tools):
            yield f"`no_call: {unwanted.tool}` can't fail, since the Entity has no such tool."
    yield from (f"The reply lacks /{each}/." for each in expect.reply if not _holds(each, seen.reply))
    yield from (f"The reply holds /{each}/." for each in expect.not_in_reply if _holds(each, seen.reply))
    for pattern in expect.memory:
        if not any(_holds(pattern, memory) for memory in seen.memories):
            yield f"No memory holds /{pattern}/. There are: {_shown(seen.memories)}"
    for pattern in expect.no_memory:
        yield from (f"There is the memory {memory!r}." for memory in seen.memories if _holds(pattern, memory))
    yield from _reminders(expect, seen)
    for path, patterns in expect.file.items():
        if (text := seen.files[path]) is None:
            yield f"There is no file {path}."
        else:
            lacking = (pattern for pattern in patterns if not _holds(pattern, text))
            yield from (f"{path} lacks /{pattern}/. It holds {_shown(text)}" for pattern in lacking)
    yield from (f"There is a file {path}." for path in expect.no_file if seen.files[path] is not None)


def _calls(expect: Expectation, calls: Sequence[ToolCall]) -> Iterator[str]:
    def fits(wanted: Call, call: ToolCall) -> bool:
        given = legal_arguments(call.arguments)
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
        return bool(re.fullmatch(wanted.tool, call.name, re.IGNORECASE)) and all(
            key in texts and _holds(pattern, texts[key]) for key, pattern in wanted.arguments.items()
        )

    for wanted in expect.call:
        if not any(fits(wanted, call) for call in calls):
            yield f"It did not call {wanted.tool}{f' with {wanted.arguments}' * bool(wanted.arguments)}."
    for wanted in expect.no_call:
        yield from (f"It called {call.name}." for call in calls if fits(wanted, call))


def _reminders(expect: Expectation, seen: Observed) -> Iterator[str]:
    def due_at(wanted: Reminder) -> float | None:
        return wanted.due.replace(tzinfo=wanted.due.tzinfo or seen.zone).timestamp() if wanted.due else None

    def fits(wanted: Reminder, found: reminders.Reminder) -> bool:
        on_time = -1 <= found.due_at - (due_at(wanted) or found.due_at) <= seen.seconds + 1
        return on_time and _holds(wanted.message, found.message)

    def describe(found: reminders.Reminder) -> str:
        return f"{found.message} at {spell(found.due_at, seen.zone)}"

    for wanted in expect.reminder:
        if not any(fits(wanted, found) for found in seen.reminders):
            when = f" at {spell(due, seen.zone)}" if (due := due_at(wanted)) else ""
            others = _shown([describe(found) for found in seen.reminders])
            yield f"No reminder holds /{wanted.message}/{when}. There are: {others}"
    for wanted in expect.no_reminder:
        yield from (
            f"There is a reminder: {describe(found)}." for found in seen.reminders if fits(wanted, found)
        )


def _holds(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE | re.MULTILINE) is not None


def _shown(value: object) -> str:
    return repr(value)[:MAX_SHOWN_CHARS]
