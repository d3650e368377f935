"""How far a turn has come, derived from its events. A successor resumes from exactly this."""

import json
from dataclasses import dataclass, field
from hashlib import sha256

from entities.base.attachments import Attachment
from entities.base.events import (
    ApprovalAsked,
    ApprovalDecided,
    Briefed,
    CallerCall,
    Compacted,
    Delayed,
    Event,
    Received,
    Replied,
    Said,
    ToolFinished,
    ToolsRequested,
    ToolStarted,
)
from entities.base.messages import ToolCall, Usage

CORRECTION = "Problem"
"""The title of a note that says what was wrong with a reply."""


@dataclass(slots=True)
class CallState:
    call: ToolCall
    key: str
    """Unique in the actor's log, where the model's own id need not be."""
    public_id: str
    """For whoever runs the tool. No other call has it, in any fleet."""
    streak: int
    """1, or more if the calls just before it were identical."""
    asked: ApprovalAsked | None = None
    decided: ApprovalDecided | None = None
    started: bool = False
    to_request: CallerCall | None = None
    """Set once a call of the caller's own tool has passed the gates. No event holds this yet."""
    requested: bool = False
    result: ToolFinished | None = None
    unstored: tuple[Replied, ...] = ()
    """The reply that made this call, if that is to be stored with the call's first event."""


@dataclass(slots=True)
class Progress:
    received: Received
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    said: list[str] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)
    """Those handed to the person."""
    calls: dict[str, CallState] = field(default_factory=dict)
    """Those of the latest reply, by id."""
    tools_used: list[str] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    """Those since the last reply that could be used."""
    delayed: Delayed | None = None
    """Set while no model answers."""
    has_requested: bool = False
    """Whether the caller has been asked to run a tool."""
    _last_call: ToolCall | None = None
    _streak: int = 0

    @property
    def open_calls(self) -> list[CallState]:
        return [state for state in self.calls.values() if state.result is None]

    def apply(self, event: Event) -> None:
        match event:
            case Replied():
                self.steps += 1
                self.delayed = None
                if event.calls:
                    self.corrections.clear()
                self.usage += event.usage
                self._note(event.text)
                self.calls = {
                    call.id: CallState(
                        call, f"{event.seq}.{index}", _public_id(event, index), self._count(call)
                    )
                    for index, call in enumerate(event.calls)
                }
            case Briefed() if CORRECTION in event.notes:
                self.corrections.append(event.notes[CORRECTION])
            case Delayed():
                self.delayed = event
            case Said():
                self.files += event.files
                self._note(event.text)
            case Compacted():
                self.usage += event.usage
            case ApprovalAsked():
                self.calls[event.call_id].asked = event
            case ApprovalDecided():
                self.calls[event.call_id].decided = event
            case ToolsRequested():
                self.has_requested = True
                for state in self.calls.values():
                    state.requested |= any(call.id == state.public_id for call in event.calls)
            case ToolStarted():
                self.calls[event.call_id].started = True
            case ToolFinished():
                self.calls[event.call_id].result = event
                self.tools_used.append(event.tool)

    def _note(self, text: str) -> None:
        if text.strip():
            self.said.append(text)

    def before_storing(self, reply: Replied) -> CallState:
        """The state of its only call, which has no keys yet."""
        (call,) = reply.calls
        return CallState(call, "", "", self._streak_of(call), unstored=(reply,))

    def _streak_of(self, call: ToolCall) -> int:
        return self._streak + 1 if self._last_call and _is_same(call, self._last_call) else 1

    def _count(self, call: ToolCall) -> int:
        self._streak, self._last_call = self._streak_of(call), call
        return self._streak


def _is_same(one: ToolCall, other: ToolCall) -> bool:
    return one.name == other.name and _canonical(one.arguments) == _canonical(other.arguments)


def _public_id(reply: Replied, index: int) -> str:
    unique = f"{reply.at:.6f} {reply.seq} {index} {reply.turn} {reply.calls[index].id}"
    return f"call_{sha256(unique.encode(errors='replace')).hexdigest()[:24]}"


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments.strip() or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments
